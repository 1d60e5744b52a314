"""The search through every state that an env can reach."""

import contextlib
import functools
import itertools
import math
from array import array
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from gym_rlsuite.rows import is_numbered
from gym_rlsuite.tabulation.branches import TAIL, Branch, Branches, Script
from gym_rlsuite.tabulation.calls import Caller, Result, Seen, Snapshot, StepLimit
from gym_rlsuite.tabulation.errors import Failure, OverBudget, Refusal, Restart
from gym_rlsuite.tabulation.views import View

_MOST_EPISODES = 3  # after which a reset must have stopped giving new states
_SPARE_STATES = 1000
GOES_ON, TERMINATED, TRUNCATED = range(3)


@dataclass
class Graph:
    """A node is a snapshot with the observation and mask that came with it.

    Nodes that behave alike are not yet merged. The outcomes of action `a` at node `n` are
    `offsets[k]:offsets[k + 1]`, for `k = n * n_actions + a`. There are none for a masked action
    that raises an error, nor at a node that is only reached when the time is up.
    """

    n_actions: int
    views: dict[View, int] = field(default_factory=dict)
    starts: list[tuple[int, float, Script]] = field(default_factory=list)
    own_limit: StepLimit | None = None
    is_layered: bool = True
    """Whether every node is reached after one number of steps only."""
    restarts: dict[tuple[int, int], str] = field(default_factory=dict)
    """Pairs of nodes that the same reset gave in different episodes, and how they differ."""

    # By node.
    view: array = field(default_factory=lambda: array("q"))
    depth: array = field(default_factory=lambda: array("q"))
    parent: array = field(default_factory=lambda: array("q"))  # the outcome that found it, or -1
    snapshots: list[Snapshot] = field(default_factory=list)

    # By outcome.
    offsets: array = field(default_factory=lambda: array("q", [0]))
    probability: array = field(default_factory=lambda: array("d"))
    target: array = field(default_factory=lambda: array("q"))  # a node; if it ends, a view
    reward: array = field(default_factory=lambda: array("d"))
    kind: array = field(default_factory=lambda: array("b"))
    success: array = field(default_factory=lambda: array("b"))  # -1 where the env does not say
    scripts: list[Script] = field(default_factory=list)

    def outcomes(self, node: int, action: int) -> range:
        pair = node * self.n_actions + action
        return range(self.offsets[pair], self.offsets[pair + 1])

    def sources(self) -> tuple[np.ndarray, np.ndarray]:
        """By outcome, its node and its action."""
        pair = np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))
        return np.divmod(pair, self.n_actions)


class Search:
    """One breadth-first search, which a `Restart` may cut short.

    :param progress: is told the number of nodes that are done, and of those that are known.
    """

    def __init__(self, caller: Caller, max_states: int, progress: Callable[[int, int], None]):
        self.caller, self.max_states, self.progress = caller, max_states, progress
        self.given = caller.begin()
        self.graph = Graph(caller.player.n_actions)
        self._branches: Branches[Result] = Branches(caller.chooser)
        self._nodes: dict[tuple[Snapshot, View], int] = {}
        self._views: list[View] = []
        self._episodes = array("b")  # by node: the episodes before the one that found it
        self._scripts: dict[Script, Script] = {}
        self._was_reset: set[Snapshot] = set()
        self._n_in_time = 0

    def run(self) -> None:
        graph = self.graph
        with _refusing_failure("reset()"):
            self.first = self._branches.of(functools.partial(self.caller.run, self.given, None))
        self._turns = itertools.cycle(self.first)
        for branch in self.first:
            seen, snapshot = branch.result
            node = self._node(snapshot, seen.view, 0, 0, -1)
            graph.starts.append((node, branch.probability, branch.script))
        node, findings = 0, self.caller.findings
        while node < len(graph.view):
            is_late = graph.depth[node] >= (self.caller.time_limit or math.inf)
            if is_late and findings.stops_at_limit:
                graph.offsets.extend([len(graph.target)] * graph.n_actions)
            elif is_late:
                self._expand_past_limit(node)
            else:
                self._expand(node)
            node += 1
            self.progress(node, len(graph.view))
        graph.own_limit = self.caller.own_limit

    def _expand_past_limit(self, node: int) -> None:
        """Go on past the time limit, unless the states there seem endless or are refused."""
        self._n_in_time = self._n_in_time or node
        try:
            if node < 3 * self._n_in_time + _SPARE_STATES:
                return self._expand(node)
        except OverBudget:
            raise
        except Refusal:
            pass
        self.caller.findings.stops_at_limit = True
        raise Restart

    def _expand(self, node: int) -> None:
        graph, snapshot = self.graph, self.graph.snapshots[node]
        depth, episodes = graph.depth[node] + 1, self._episodes[node]
        observation, mask = self._views[graph.view[node]]
        if mask is not None and not any(mask):
            raise Refusal(f"its action mask allows no action at {self._shown(observation)}")
        stops = [snapshot]
        for action in range(graph.n_actions):
            try:
                branches = self._branches.of(functools.partial(self.caller.run, snapshot, action))
            except Failure as failure:
                if mask is None or mask[action]:
                    call = f"step({action + self.caller.player.first_action})"
                    cause = f"{call} at {self._shown(observation)} raises {failure}"
                    raise Refusal(cause) from failure.__cause__
                branches = []
            if mask is not None and not mask[action] and not all(map(self._fits_space, branches)):
                branches = []  # the env trusts its mask
            if len(branches) > 2 and _tail_matters(branches):
                raise Refusal(
                    f"at {self._shown(observation)} ever rarer rewards grow so fast that the list "
                    "of outcomes cannot be cut. Cap the reward"
                )
            listed: dict[Hashable, int] = {}
            for branch in branches:
                seen, after = branch.result
                kind = TERMINATED if seen.terminated else TRUNCATED if seen.truncated else GOES_ON
                if kind:
                    target = self._view(seen.view)
                    stops.append(after)
                else:
                    target = self._node(after, seen.view, depth, episodes, len(graph.target))
                key = target, seen.reward, kind, seen.success
                if (outcome := listed.setdefault(key, len(graph.target))) < len(graph.target):
                    graph.probability[outcome] += branch.probability
                else:
                    self._add(branch.probability, target, seen, kind, branch.script)
            graph.offsets.append(len(graph.target))
        while self.caller.cut_short:
            stops.append(self.caller.cut_short.pop())
        for stop in stops:
            if stop not in self._was_reset:
                self._reset_from(stop, episodes + 1)

    def _fits_space(self, branch: Branch[Result]) -> bool:
        view, player = branch.result[0].view, self.caller.player
        if view in self.graph.views or not is_numbered(space := player.env.observation_space):
            return True
        return space.contains(player.coder.observation(view[0]))

    def _add(self, probability: float, target: int, seen: Seen, kind: int, script: Script) -> None:
        graph = self.graph
        graph.probability.append(probability)
        graph.target.append(target)
        graph.reward.append(seen.reward)
        graph.kind.append(kind)
        graph.success.append(-1 if seen.success is None else seen.success)
        graph.scripts.append(self._scripts.setdefault(script, script))

    def _node(self, snapshot: Snapshot, view: View, depth: int, episodes: int, parent: int) -> int:
        graph = self.graph
        node = self._nodes.setdefault((snapshot, view), len(graph.view))
        if node < len(graph.view):
            graph.is_layered &= graph.depth[node] == depth
            return node
        if node == self.max_states:
            raise Refusal(f"it has over {node:,} states (max_states){self.largest_part()}")
        graph.view.append(self._view(view))
        graph.depth.append(depth)
        graph.parent.append(parent)
        graph.snapshots.append(snapshot)
        self._episodes.append(episodes)
        return node

    def _view(self, view: View) -> int:
        if (number := self.graph.views.setdefault(view, len(self._views))) == len(self._views):
            self._views.append(view)
        return number

    def _reset_from(self, snapshot: Snapshot, episodes: int) -> None:
        """An episode may stop anywhere, and the next must begin as the first did."""
        self._was_reset.add(snapshot)
        branch = next(self._turns)
        with _refusing_failure("a second reset()"):
            seen, after = self.caller.run(snapshot, None, branch.script)
        first_seen, first = branch.result
        if self.caller.chooser.options != branch.options or seen != first_seen:
            refuse_history(self.differences([(first, after), (self.given, snapshot)]))
        if after != first:
            carried = self.differences([(first, after)])
            if episodes > _MOST_EPISODES and (after, seen.view) not in self._nodes:
                refuse_history(carried)
            pair = [self._node(each, seen.view, 0, episodes, -1) for each in (first, after)]
            self.graph.restarts[pair[0], pair[1]] = carried

    def differences(self, pairs: list[tuple[Snapshot, Snapshot]]) -> str:
        """For messages: the attributes that differ, in the first pair of snapshots where any do."""
        findings = self.caller.findings
        for one, other in pairs:
            differing = zip(findings.changing, one, other, strict=True)
            if labels := [label for label, this, that in differing if this != that]:
                return ", ".join(map(findings.describe, labels[:3]))
        return "state that is kept outside Python's reach"

    def largest_part(self) -> str:
        """To append to a sentence: the attribute that has taken the most values, if any has."""
        columns = zip(*self.graph.snapshots[-20_000:], strict=True)
        counts = dict(zip(self.caller.findings.changing, map(len, map(set, columns)), strict=False))
        if not counts:
            return ""
        label = max(counts, key=counts.__getitem__)
        return f". The most varied part of its state is {self.caller.findings.describe(label)}"

    def _shown(self, key: Hashable) -> str:
        return f"the observation {self.caller.player.coder.observation(key)}"


def _tail_matters(branches: list[Branch[Result]]) -> bool:
    """Whether several of the rarest outcomes pay enough that those beyond `TAIL` would count."""
    if not (rare := [each for each in branches if each.probability < 1000 * TAIL]):
        return False
    usual = max(sum(each.probability * abs(each.result[0].reward) for each in branches), 1)
    sizes = {(abs(each.result[0].reward) / usual, each.probability) for each in rare}
    return len({size for size, share in sizes if size > 1e4 and size * share > 1e-8}) > 1


@contextlib.contextmanager
def _refusing_failure(call: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Refusal(f"{call} raises {failure}") from failure.__cause__


def refuse_history(carried: str) -> NoReturn:
    raise Refusal(
        f"its rules depend on earlier episodes, through {carried}. Have reset() start every "
        "episode alike, and make one env for each stage of a curriculum"
    )
