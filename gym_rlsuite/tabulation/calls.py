"""One call of `reset` or `step` from a snapshot, checked not to depend on what that leaves out."""

import itertools
import math
import re
import traceback
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from gym_rlsuite.tabulation.budget import budgeted
from gym_rlsuite.tabulation.constants import Constants
from gym_rlsuite.tabulation.errors import Failure, Refusal, Restart
from gym_rlsuite.tabulation.patches import Sandbox
from gym_rlsuite.tabulation.snapshots import MISSING, Node
from gym_rlsuite.tabulation.source import at_line
from gym_rlsuite.tabulation.state import Attribute, Findings, Moment, StateFreezer, StateThawer
from gym_rlsuite.tabulation.views import View, coder_for, detached
from gym_rlsuite.tabulation.workspace import Workspace
from gym_rlsuite.twins.inspection import has_own_masks

Snapshot = tuple[Hashable, ...]
_MOST_VARIANTS = 64  # of one call, by the answers to its tests of unread values
_READ_ONLY = ("read-only", "readonly", "writable", "writeable")  # in the errors of array writes


class Seen(NamedTuple):
    """What the agent sees of one call of `reset` or `step`."""

    view: View
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    success: bool | None = None

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated

    @property
    def without_ending(self) -> tuple[Hashable, float, bool]:
        """The observation, reward and success: all that a time limit must leave as it is."""
        return self.view[0], self.reward, bool(self.success)


Result = tuple[Seen, Snapshot]


class StepLimit(NamedTuple):
    """A time limit that the env keeps itself, by counting steps."""

    steps: int
    terminates: bool


class Player:
    """Resets and steps the env in its present state, and checks the form of what it returns."""

    def __init__(self, workspace: Workspace, findings: Findings) -> None:
        self.env: Any = workspace.env
        self.findings, self.coder = findings, coder_for(self.env.observation_space)
        actions: Any = self.env.action_space
        self.n_actions, self.first_action = int(actions.n), int(actions.start)
        self._masker: Any = next(filter(has_own_masks, workspace.layers), None)
        self.observations: dict[Hashable, Any] = {}  # by key, as the env first gave each

    def play(self, action: int | None) -> Seen:
        """`reset`, or `step` with an action that counts from 0."""
        if action is None:
            observation, info = self._checked("reset", self.env.reset(), 2)
            return Seen(self._view(observation, info, False))
        given = self.env.step(self.findings.action_type(action + self.first_action))
        observation, reward, terminated, truncated, info = self._checked("step", given, 5)
        if type(reward) is np.ndarray:
            if reward.size != 1:
                self.findings.call.refuse("its reward is a vector. Wrap it to make that a number")
            reward = reward.item()
        if (success := info.get("is_success")) is not None:
            success = bool(success)
        terminated = bool(terminated)
        truncated = bool(truncated) and not terminated
        view = self._view(observation, info, terminated or truncated)
        return Seen(view, float(reward), terminated, truncated, success)

    def _checked(self, method: str, given: Any, count: int) -> Any:
        if (
            type(given) not in (tuple, list)
            or len(given) != count
            or not isinstance(given[-1], dict)
        ):
            self.findings.call.refuse(
                f"in Gymnasium {method}() returns {count} values, of which the last is a dict, "
                f"but this one returns {given!r:.80}"
            )
        return given

    def _view(self, observation: Any, info: dict[str, Any], ended: bool) -> View:
        try:
            key = self.coder.key(observation)
        except (ValueError, TypeError, LookupError) as error:
            space = self.env.observation_space
            self.findings.call.refuse(
                f"its observation {observation!r} does not fit {space}: {error}"
            )
        if key not in self.observations:
            self.observations[key] = detached(observation)
        if ended or ((mask := info.get("action_mask")) is None and self._masker is None):
            return key, None
        mask = np.asarray(True if mask is None else mask, bool)
        if self._masker is not None:
            mask = mask & np.asarray(self._masker.action_masks(), bool)
        if mask.shape != (self.n_actions,):
            self.findings.call.refuse(f"its action mask has the shape {mask.shape}")
        return key, mask.tobytes()


class Caller:
    """Calls an env from any state. It raises `Restart` when `findings` have to change."""

    def __init__(self, workspace: Workspace, sandbox: Sandbox, findings: Findings, budget: float):
        self.workspace, self.sandbox, self.findings = workspace, sandbox, findings
        self.call, self.chooser = findings.call, findings.chooser
        self.own_limit: StepLimit | None = None
        self.cut_short: set[Snapshot] = set()
        """The states in which `own_limit` has ended an episode. A reset must work from each."""
        self._knows_limit = False
        self._once = budgeted(self._call_once, budget)

    @property
    def time_limit(self) -> int | None:
        """The shorter of the wrappers' time limit and the env's own, as far as that is known."""
        limits = self.workspace.time_limit, self.own_limit and self.own_limit.steps
        return min(filter(None, limits), default=None)

    def begin(self) -> Snapshot:
        """Fill the workspace afresh, and return the state in which the env was given."""
        workspace, findings, generators = self.workspace, self.findings, self.sandbox.generators
        self.call.begin()
        self.own_limit, self._knows_limit, self.cut_short = None, False, set()
        constants = Constants(workspace.kept, generators, self.call, workspace.survey.has_heaps)
        workspace.fill_watched(findings.changing, constants, findings.compares_arrays)
        self.player = Player(workspace, findings)
        self._places = [workspace.places[label] for label in findings.changing]
        self._freezer = StateFreezer(constants.ids, workspace.survey.functions, findings)
        self._thawer = StateThawer(constants.objects, generators, findings)
        return self._freezer.snapshot([place.read() for place in self._places], "any")

    def run(self, snapshot: Snapshot, action: int | None, script: Sequence[int]) -> Result:
        """The call's result, which is the same for all unread values and at every time step."""
        result = self._once(snapshot, action, script)
        limit = None
        if self.call.asked or self.call.next_change < math.inf:
            limit = self._vary_time(snapshot, action, result)
        if action is not None and limit != self.own_limit and not result[0].ended:
            if self._knows_limit:
                self._count_matters()
            self.own_limit = limit
        self._knows_limit |= action is not None and not result[0].ended
        return result

    def _vary_time(
        self, snapshot: Snapshot, action: int | None, result: Result
    ) -> StepLimit | None:
        """Repeat the call at each time at which a test of a step count comes out otherwise.

        If all that this changes is that the episode ends, that time is the env's own limit.
        """
        seen, script, options = result[0], self.chooser.choices, self.chooser.options
        while (time := self._vary_guesses(snapshot, action, result)) < math.inf:
            if seen.ended and self.own_limit and time >= self.own_limit.steps:
                break
            clock, before = self.call.clock, result
            result = later, cut_short = self._once(snapshot, action, script, (), int(time))
            only_ends = later.ended and later.without_ending == seen.without_ending
            if self.chooser.options != options or not (result == before or only_ends):
                self.call.clock = clock
                self._count_matters()
            if later.ended and not seen.ended:
                self._vary_guesses(snapshot, action, result)
                self.cut_short.add(cut_short)
                self.call.clock = clock
                return StepLimit(int(time) + 1, later.terminated)
        return None

    def _vary_guesses(self, snapshot: Snapshot, action: int | None, result: Result) -> float:
        """Repeat the last call with every other answer to its tests of unread values.

        Returns the first later time at which a test of a step count would come out otherwise.
        """
        call, script, options = self.call, self.chooser.choices, self.chooser.options
        guesses: tuple[bool, ...] = ()
        next_change, pending = call.next_change, []
        for runs in itertools.count():
            for count in range(len(guesses), len(call.asked)):
                others = (*guesses, *[False] * (count - len(guesses)), True)
                pending.append((others, call.asked[count]))
            if not pending:
                break
            guesses, (origin, lines) = pending.pop(0)
            try:
                is_same = self._once(snapshot, action, script, guesses, call.time) == result
            except Failure:
                is_same = False
            if not is_same or self.chooser.options != options or runs == _MOST_VARIANTS:
                origin.on_read(at_line(lines), is_test=True)
            next_change = min(next_change, call.next_change)
        return next_change

    def _count_matters(self) -> NoReturn:
        """The step count that was tested last is more than a time limit, so it joins the state."""
        origin, lines = self.call.clock
        origin.on_read(at_line(lines))

    def _call_once(
        self,
        snapshot: Snapshot,
        action: int | None,
        script: Sequence[int],
        guesses: Sequence[bool] = (),
        time: int = 0,
    ) -> Result:
        try:
            seen = self._play(snapshot, action, script, guesses, time)
        except Exception as error:
            self._explain(error, snapshot, action)
        self._notice_changes()
        moment: Moment = "start" if action is None else "end" if seen.ended else "step"
        return seen, self._freezer.snapshot([place.read() for place in self._places], moment)

    def _play(
        self,
        snapshot: Snapshot,
        action: int | None,
        script: Sequence[int],
        guesses: Sequence[bool],
        time: int,
    ) -> Seen:
        self.call.begin(guesses, time)
        self.chooser.begin(script)
        self.sandbox.seeded.clear()
        thawer = self._thawer
        thawer.made, thawer.is_for_step = [], action is not None
        for place, frozen in zip(self._places, snapshot, strict=True):
            value = thawer.thaw(frozen) if type(frozen) is Node else frozen
            if type(place.owner) is dict and value is not MISSING:
                place.owner[place.name] = value
            else:
                place.write(value)
        return self.player.play(action)

    def _notice_changes(self) -> None:
        if self.call.interruption is not None:
            raise self.call.interruption
        self.on_changed(self.workspace.changed())

    def on_changed(self, labels: set[str]) -> None:
        if labels:
            self.findings.changing += sorted(labels)
            self.findings.compares_arrays = False
            raise Restart

    def _explain(self, error: Exception, snapshot: Snapshot, action: int | None) -> NoReturn:
        """Raise `Failure` if the error is the env's own, and `Restart` if a stand-in caused it."""
        findings, call = self.findings, self.call
        self._notice_changes()
        if not findings.compares_arrays and any(word in str(error) for word in _READ_ONLY):
            findings.compares_arrays = True
            raise Restart
        line = at_line(reversed(list(traceback.walk_tb(error.__traceback__))))
        arguments = snapshot, action, self.chooser.choices, call.guesses, call.time

        def fails_alike(unread: Attribute | None) -> bool:
            """Whether the error stays when all attributes but `unread` have real values."""
            for attribute in findings.values():
                attribute.shows_sample = attribute is not unread and not attribute.is_count
            try:
                self._play(*arguments)
            except Exception as other:
                return type(other) is type(error)
            finally:
                for attribute in findings.values():
                    attribute.shows_sample = False
            return False

        unread = [each for each in findings.values() if not each.is_read]
        if unread and not fails_alike(None):
            next(filter(fails_alike, unread), unread[0]).on_read(line)
        for attribute in unread:
            if attribute.is_count and (re.search("Count|Trail", str(error)) or call.time):
                attribute.on_read(line)
        if action is not None and findings.action_type is int:
            findings.action_type = np.int64  # which is what SB3 passes
            if not fails_alike(None):
                raise Restart
            findings.action_type = int
        self._notice_changes()
        if re.search(r"\bDraw\b", str(error)):
            raise Refusal(f"a continuous random number is used as a value{line}")
        if isinstance(error, TypeError) and call.has_continuous_draw:  # C takes no stand-in
            line += ". If the env runs by itself, it uses a continuous random number as a value"
        raise Failure(f"{type(error).__name__}: {error}{line}") from error
