"""Cutting a problem down by its graph, until every loop that is left loses."""

from contextlib import suppress

import numpy as np

from gym_rlsuite.exact import decimals, graph, iteration
from gym_rlsuite.exact.bellman import EPSILON
from gym_rlsuite.exact.linear import IllConditioned, Values, advantages
from gym_rlsuite.exact.problem import EndlessGain, Problem, renumbered

_BALANCED = 1e-13  # a loop whose gains and losses agree this closely pays nothing


class Reduction:
    """A smaller `problem`, in which the value of the old node `i` is `offset[i] + V[node[i]]`.

    Given `start`, only the nodes that can be reached from it keep their values.
    """

    def __init__(self, problem: Problem, start: int | None = None) -> None:
        self.problem = problem
        self.node = np.arange(problem.n_nodes + 1)
        self.offset = np.zeros(problem.n_nodes + 1)
        self.free: list[np.ndarray] = []  # origins of the pairs that are known to lose nothing
        self.is_shaped = False  # whether a loop was taken to break even, as far as floats tell
        if start is not None:
            unreached = ~graph.reachable(problem, start)
            self.offset[unreached] = np.nan
            self.problem = problem.only(~unreached[problem.owner])
        self._merge_idle_loops()
        self._merge_balanced_loops()
        self._settle_extremes()
        self._drop_doomed()

    def values(self, reduced: np.ndarray) -> np.ndarray:
        return (self.offset + np.append(reduced, 0)[self.node])[:-1]

    def _merge(self, group: np.ndarray, ended: np.ndarray | bool = False) -> None:
        node = renumbered(group, ended)
        self.problem, self.node = self.problem.merged(node), node[self.node]

    def _merge_idle_loops(self) -> None:
        """Within a loop that pays nothing, all nodes are worth the same, and staying is worth 0."""
        problem = self.problem
        idle, self.loop = graph.end_components(problem, problem.reward == 0)
        self.idle = problem.origin[idle]
        self.free.append(self.idle)
        if idle.any():
            members = np.flatnonzero(graph.owners(problem, idle))
            self.problem = problem.with_stops(members[_one_of_each(self.loop[members])])
        self._merge(self.loop, np.isnan(self.offset))

    def _merge_balanced_loops(self) -> None:
        """Refuse a loop that gains. Shape the rewards of one that breaks even to zero."""
        problem = self.problem
        if not ((problem.reward > 0) & ~problem.may_enter(graph.the_end(problem))).any():
            return
        if (problem.reward[graph.end_components(problem, problem.reward >= 0)[0]] > 0).any():
            raise EndlessGain
        balanced, label = _loops_with_gains(problem, graph.every_pair(problem))
        while balanced.any():  # narrow down to the pairs that lose nothing, by their own rewards
            potential = _most_to_gain(problem.only(balanced))
            largest = np.zeros(len(label))
            np.maximum.at(largest, label[problem.owner], balanced * np.abs(problem.reward))
            rounding = _BALANCED * largest[label[problem.owner]]
            is_even = advantages(problem, potential)[0] >= -rounding
            if is_even[balanced].all():
                self._merge_shaped(balanced, label, potential)
                return
            balanced, label = _loops_with_gains(problem, balanced & is_even)

    def _merge_shaped(self, balanced: np.ndarray, label: np.ndarray, potential: Values) -> None:
        problem, self.is_shaped = self.problem, True
        self.free.append(problem.origin[balanced])
        self.offset += potential.high[self.node]
        self.problem = problem.paying(advantages(problem, potential)[0]).only(~balanced)
        is_member = graph.owners(problem, balanced)
        self._merge(np.where(is_member, label, len(label) + np.arange(len(label))))

    def _settle_extremes(self) -> None:
        """Find the nodes that are worth exactly 0, and those worth the most that an end pays."""
        problem, gains = self.problem, self.problem.reward > 0
        may_gain, _ = graph.lead_to(
            problem, graph.every_pair(problem), graph.owners(problem, gains)
        )
        harmless = graph.closed(problem, (problem.reward == 0) & ~may_gain[problem.owner])
        self.free.append(problem.origin[harmless])
        settled, ending = np.zeros_like(may_gain), problem.moves @ (1.0 * graph.the_end(problem))
        if gains.any() and ending[gains].all():
            prize = (problem.reward[gains] / ending[gains]).max()
            perfect = graph.closed(problem, problem.reward >= (1 - 4 * EPSILON) * prize * ending)
            self.free.append(problem.origin[perfect])
            settled = graph.owners(problem, perfect)
            self.offset += prize * settled[self.node]
            self.problem = problem.paying(
                problem.reward + prize * (problem.moves @ (1.0 * settled))
            )
        if (settled := settled | graph.owners(problem, harmless)).any():
            self._merge(np.arange(len(settled)), settled)

    def _drop_doomed(self) -> None:
        """A node that cannot make sure of an end, or of rest, is worth minus infinity."""
        safe = graph.safe_pairs(self.problem, graph.every_pair(self.problem))
        is_doomed = ~(graph.owners(self.problem, safe) | graph.the_end(self.problem))
        if is_doomed.any():
            self.offset[is_doomed[self.node]] = -np.inf
            self.problem = self.problem.only(safe)
            self._merge(np.arange(len(is_doomed)), is_doomed)


def _one_of_each(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_index=True)[1]


def _loops_with_gains(problem: Problem, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`graph.end_components`, but only those in which some reward is positive."""
    looping, label = graph.end_components(problem, pairs)
    loop = label[problem.owner]
    return looping & np.isin(loop, loop[looping & (problem.reward > 0)]), label


def _most_to_gain(loops: Problem) -> Values:
    """The best values if the agent may stop anywhere. `EndlessGain` if it never would."""
    problem = loops.with_stops(np.arange(loops.n_nodes))
    stop = problem.first_pair[1:] - 1
    with suppress(IllConditioned):
        system = iteration.last_of(iteration.steps(problem, stop, -EPSILON)).system
        return system.estimate.plus(system.totals(advantages(system.chain, system.estimate)[0]))
    work = decimals.Work()
    for digits in decimals.DIGITS:
        with suppress(IllConditioned):
            values, _, _ = decimals.best_policy(problem, stop, digits, -1, work)
            return Values.of(values[:-1].astype(float))
    raise ValueError("No answer: it is too close to tell whether a loop that never ends gains")
