"""Running one call of an env down every branch of its random draws."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Generic, TypeVar

from gym_rlsuite.tabulation.errors import Failure, Refusal
from gym_rlsuite.tabulation.source import at_line, calling_lines
from gym_rlsuite.tabulation.unread import Call

TAIL = 1e-12
"""An endless list of outcomes is cut where less probability than this is left."""
MOST_BRANCHES = 1_000_000
TOO_MANY = f"one call's random draws have over {MOST_BRANCHES:,} outcomes"
_MOST_DRAWS = 100_000
_FEW_DRAWS = 8
_COUNTED_ROUNDS = 32

Options = int | tuple[float, ...]
"""The outcomes of one draw: their number if all are equally likely, or else their probabilities."""
Script = tuple[int, ...]
"""The outcome of each draw of a call, in order."""
Result = TypeVar("Result", bound=Hashable)


class Chooser:
    """Decides an env's random draws by a script, and notes the outcomes that each could have.

    :param cached: the code of functions under `functools.cache`, in which a draw is refused.
    """

    def __init__(self, call: Call, cached: Container[CodeType] = ()) -> None:
        self.call, self._cached, self._random = call, cached, random.Random(0)
        self.line = ""
        self.begin(())

    def begin(self, script: Sequence[int]) -> None:
        self.script = script
        self.choices: list[int] = []
        self.options: list[Options] = []

    def on_draw(self) -> None:
        if self._cached and any(frame.f_code in self._cached for frame, _ in calling_lines()):
            self.call.refuse("it draws in a cached function, so later episodes repeat the first")

    def pick(self, options: Options) -> int:
        self.on_draw()
        count = options if isinstance(options, int) else len(options)
        if count == 1:
            return 0
        if (at := len(self.choices)) < len(self.script):
            choice = min(self.script[at], count - 1)
        elif at < _FEW_DRAWS:
            choice = 0
        elif at < _MOST_DRAWS:  # at random, so that a rejection-sampling loop ends
            weights = None if isinstance(options, int) else options
            [choice] = self._random.choices(range(count), weights)
            self.line = at_line(calling_lines()) if at == _FEW_DRAWS else self.line
        else:
            self.call.refuse(TOO_MANY)
        self.choices.append(choice)
        self.options.append(options)
        return choice

    def pick_weighted(self, weights: Sequence[float]) -> int:
        possible = [index for index, weight in enumerate(weights) if weight > 0]
        total = math.fsum(weights)
        return possible[self.pick(tuple([weights[index] / total for index in possible]))]


@dataclass(slots=True)
class Branch(Generic[Result]):
    probability: float
    script: Script
    options: list[Options]
    result: Result


class Branches(Generic[Result]):
    """Lists the branches of calls.

    Rejection sampling, which draws again until a draw is accepted, has infinitely many. A round of
    such a loop is idle if it changes nothing that follows. Its probability is shared out among the
    other branches.
    """

    def __init__(self, chooser: Chooser) -> None:
        self.chooser = chooser
        # By kind of draw, how often it has been taken for a loop in vain. It saves trying again.
        self._misses: Counter[tuple[Options, int]] = Counter()

    def of(self, run: Callable[[Sequence[int]], Result]) -> list[Branch[Result]]:
        """All branches of the call that `run(script)` makes, always from the same state."""
        self._run = run
        self._no_loops: set[Script] = set()
        while True:
            leaves, loops = self._search()
            if not loops or self._close_loops(leaves, loops):
                break
        if abs((total := sum([leaf.probability for leaf in leaves])) - 1) > 1e-9:
            raise Refusal(f"{TOO_MANY}, or it is random in a way that cannot be listed")
        if abs(total - 1) > 1e-14:
            for leaf in leaves:
                leaf.probability /= total
        return leaves

    def _search(self) -> tuple[list[Branch[Result]], dict[Script, list[Branch[Result]]]]:
        """The branches that end, and by the script at which a loop begins, its idle rounds."""
        leaves: list[Branch[Result]] = []
        loops: dict[Script, list[Branch[Result]]] = {}
        pending: list[tuple[Script, float]] = [((), 1.0)]
        runs, alike, last = 0, 0, None
        while pending:
            script, probability = pending.pop()
            result = self._run(script)
            choices, options = tuple(self.chooser.choices), self.chooser.options
            runs, alike, last = runs + 1, alike + 1 if options == last else 0, options
            if runs > MOST_BRANCHES or (alike == 32 and not loops and _is_vast(options)):
                raise Refusal(TOO_MANY + self.chooser.line)
            for at in range(len(script), len(choices)):
                if at >= _FEW_DRAWS and probability < TAIL / 10:
                    break
                if at and (start := self._loop_start(choices, options, at, result)) is not None:
                    idle = Branch(probability, choices[:at], options[:at], result)
                    loops.setdefault(choices[:start], []).append(idle)
                    break
                weights = options[at]
                weights = (1 / weights,) * weights if isinstance(weights, int) else weights
                for other, weight in enumerate(weights):
                    if other != choices[at]:
                        pending.append(((*choices[:at], other), probability * weight))
                probability *= weights[choices[at]]
            else:
                leaves.append(Branch(probability, choices, options, result))
        return leaves, loops

    def _loop_start(
        self, choices: Script, options: list[Options], at: int, result: Result
    ) -> int | None:
        """An earlier draw that this one seems to repeat, as if nothing had happened between."""
        for start in range(at - 1, max(at - 2 * _FEW_DRAWS, -1), -1):
            if options[start] != options[at] or choices[:start] in self._no_loops:
                continue
            kind = options[at], at - start
            if self._misses[kind] > 100 and at < 2 * _FEW_DRAWS:  # dice, most likely
                continue
            shorter = options[:start] + options[at:]
            if self._gives(choices[:start] + choices[at:], shorter, result):
                self._misses[kind] -= 100
                return start
            self._misses[kind] += 1
        return None

    def _close_loops(
        self, leaves: list[Branch[Result]], loops: dict[Script, list[Branch[Result]]]
    ) -> bool:
        """Share out the idle rounds' probability. False if some turn out not to be idle."""
        ends: dict[Script, list[Branch[Result]]] = {start: [] for start in loops}
        within: dict[Script, list[Branch[Result]]] = {start: [] for start in loops}
        lengths = {len(start) for start in loops}
        for position, branch in enumerate(itertools.chain(leaves, *loops.values())):
            for start in {branch.script[:length] for length in lengths} & loops.keys():
                within[start].append(branch)
                ends[start] += [branch] * (position < len(leaves))
        known = len(self._no_loops)
        for start in sorted(loops, key=len, reverse=True):
            total = sum(branch.probability for branch in within[start])
            share = sum(branch.probability for branch in loops[start]) / total
            if not self._are_idle(len(start), loops[start], ends[start], share):
                self._no_loops.add(start)
                continue
            for branch in within[start]:
                branch.probability /= 1 - share
            for branch in loops[start]:
                branch.probability = 0.0
        return len(self._no_loops) == known

    def _are_idle(
        self, at: int, rounds: list[Branch[Result]], ends: list[Branch[Result]], share: float
    ) -> bool:
        """Whether the branches that leave the loop give the same after any number of rounds."""
        if not ends or share >= 1:
            return False
        many = math.ceil(math.log(100 * TAIL) / math.log(max(share, TAIL)))
        run = list(itertools.islice(itertools.cycle(rounds), many))
        counts = [*range(2, min(many, _COUNTED_ROUNDS)), many]
        trials = [(run[:count], ends[count % len(ends)]) for count in counts]
        if len(rounds) * len(ends) <= 100:
            trials += [([each], end) for each in rounds for end in ends]
        else:
            count = max(len(rounds), len(ends))
            trials += [([rounds[k % len(rounds)]], ends[k % len(ends)]) for k in range(count)]
        for before, end in trials:
            script = [choice for each in before for choice in each.script[at:]]
            options = [option for each in before for option in each.options[at:]]
            script = [*end.script[:at], *script, *end.script[at:]]
            if not self._gives(script, end.options[:at] + options + end.options[at:], end.result):
                return False
        return True

    def _gives(self, script: Sequence[int], options: list[Options], result: Result) -> bool:
        try:
            return self._run(script) == result and self.chooser.options == options
        except Failure:  # the env may never meet this script, so its error is no fault
            return False


def _is_vast(options: list[Options]) -> bool:
    counts = [each if isinstance(each, int) else len(each) for each in options]
    return math.prod(counts) > MOST_BRANCHES
