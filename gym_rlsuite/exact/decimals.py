"""The last resort: state elimination and policy iteration, with as many digits as they need.

This is plain Python, and slow. It is for models on which floats prove nothing, which are those
where finishing takes astronomically long and yet matters.
"""

import heapq
from collections import defaultdict
from contextlib import AbstractContextManager, suppress
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, getcontext, localcontext

import numpy as np

from gym_rlsuite.exact import graph
from gym_rlsuite.exact.linear import IllConditioned
from gym_rlsuite.exact.problem import Bounds, EndlessGain, Problem

DIGITS = (80, 320, 1280, 5120)
MOST_WORK = 20_000_000  # products of 80 digits
_MOST_STEPS = 500
_PER_MOVE = 10  # products that setting up and summing cost
_SPARE_DIGITS = 10  # for rounding errors to add up in

_decimals = np.frompyfunc(Decimal, 1, 1)


def _precision(digits: int) -> AbstractContextManager[Context]:
    return localcontext(Context(digits, Emin=MIN_EMIN, Emax=MAX_EMAX))


class Work:
    """The multiplications that one answer may still take. Unlike a time, it is repeatable."""

    def __init__(self) -> None:
        self.left = float(MOST_WORK)

    def spend(self, products: int) -> None:
        self.left -= products * (1 + (getcontext().prec / 300) ** 2)
        if self.left < 0:
            raise IllConditioned


def refusal(known: str) -> ValueError:
    return ValueError(
        f"No exact answer: episodes can last too long for the limits of {DIGITS[-1]:,} digits and "
        f"{MOST_WORK:,} operations. {known}. Use a gamma further below 1, or a time limit"
    )


class Elimination:
    """Removes a chain's nodes one by one, passing each one's moves on to its predecessors.

    Probabilities are only added, multiplied and divided, so none loses its digits however small
    it is (Grassmann, Taksar and Heyman, 1985).
    """

    def __init__(self, chain: Problem, work: Work) -> None:
        work.spend(_PER_MOVE * chain.moves.nnz)
        self.end = chain.n_nodes
        self.moves: list[dict[int, Decimal]] = [defaultdict(Decimal) for _ in range(self.end)]
        self.sources: list[set[int]] = [set() for _ in range(self.end + 1)]
        moves = chain.move_pair.tolist(), chain.moves.indices.tolist(), chain.moves.data.tolist()
        for source, target, probability in zip(*moves, strict=True):
            self.moves[source][target] += Decimal(probability)
            self.sources[target].add(source)
        # In order of removal: the node, the sum of its moves, and the moves into it just then.
        self.removed: list[tuple[int, Decimal, dict[int, Decimal]]] = []
        waiting = sorted((self._cost(node), node) for node in range(self.end))
        while waiting:
            cost, node = heapq.heappop(waiting)
            if self._cost(node) > cost:
                heapq.heappush(waiting, (self._cost(node), node))
            else:
                work.spend(self._cost(node))
                self._remove(node)

    def _cost(self, node: int) -> int:
        return len(self.sources[node]) * len(self.moves[node])

    def _remove(self, node: int) -> None:
        onward = self.moves[node]
        leaving = sum(onward.values(), Decimal())
        inward = {source: self.moves[source].pop(node) / leaving for source in self.sources[node]}
        for source, share in inward.items():
            moves = self.moves[source]
            for target, probability in onward.items():
                moves[target] += share * probability
            moves.pop(source, None)
        for target in onward:
            self.sources[target].update(inward)
            self.sources[target] -= {node, target}
        self.removed.append((node, leaving, inward))

    def totals(self, by_node: np.ndarray) -> np.ndarray:
        """From each node, and from the end, the expected sum of `by_node`."""
        totals = [*_decimals(by_node), Decimal()]
        for node, _, inward in self.removed:
            for source, share in inward.items():
                totals[source] += share * totals[node]
        for node, leaving, _ in reversed(self.removed):
            later = sum(p * totals[target] for target, p in self.moves[node].items())
            totals[node] = (totals[node] + later) / leaving
        return np.array(totals)

    def visits(self, start: np.ndarray) -> np.ndarray:
        visits = [*_decimals(start), Decimal()]
        for node, leaving, _ in self.removed:
            visits[node] /= leaving
            for target, probability in self.moves[node].items():
                visits[target] += probability * visits[node]
        for node, _, inward in reversed(self.removed):
            visits[node] += sum(share * visits[source] for source, share in inward.items())
        return np.array(visits[:-1])


def visits(chain: Problem, start: np.ndarray) -> np.ndarray:
    with _precision(DIGITS[0]), suppress(IllConditioned):
        return Elimination(chain, Work()).visits(start).astype(float)
    raise refusal("The visits to each state could not be counted")


def policy_bounds(chain: Problem, digits: int, work: Work) -> Bounds:
    with _precision(digits):
        system = Elimination(chain, work)
        values, size = system.totals(chain.reward), system.totals(np.abs(chain.reward))
        error = size * Decimal(10) ** (_SPARE_DIGITS - digits)
        return _bounds(values - error, values + error, size)


def optimum_bounds(
    problem: Problem, policy: np.ndarray, digits: int, work: Work
) -> tuple[Bounds, np.ndarray]:
    """The lower bound is the optimum if each move costs a little, the upper if it pays a little."""
    lower, size, policy = best_policy(problem, policy, digits, -1, work)
    upper, other_size, _ = best_policy(problem, policy, digits, 1, work)
    return _bounds(lower, upper, np.maximum(size, other_size)), policy


def best_policy(
    problem: Problem, policy: np.ndarray, digits: int, sign: int, work: Work
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values, their sizes and the policy, with a tiny bonus of that sign for each move."""
    with _precision(digits):
        bonus = sign * Decimal(np.abs(problem.reward).max()) * Decimal(10) ** -(digits // 2)
        reward, probability = _decimals(problem.reward) + bonus, _decimals(problem.moves.data)
        source, target = problem.owner[problem.move_pair], problem.moves.indices
        for _ in range(_MOST_STEPS):
            work.spend(2 * len(target))
            system = Elimination(problem.only(policy), work)
            values, size = system.totals(reward[policy]), system.totals(np.abs(reward[policy]))
            if size.max() * Decimal(10) ** (_SPARE_DIGITS - digits) > abs(bonus):
                break
            advantage = reward.copy()
            np.add.at(advantage, problem.move_pair, probability * (values[target] - values[source]))
            better = np.flatnonzero(advantage > abs(bonus) / 2)
            if len(better) == 0:
                return values, size, policy
            policy = policy.copy()
            for pair in better[np.argsort(advantage[better])]:  # the best comes last
                policy[problem.owner[pair]] = pair
            if not graph.always_ends(problem, policy):
                raise EndlessGain if sign < 0 else IllConditioned
    raise IllConditioned


def _bounds(*by_node: np.ndarray) -> Bounds:
    return Bounds(*(each[:-1].astype(float) for each in by_node))
