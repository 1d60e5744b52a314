"""Bounds on a policy's values from a sparse linear solve, each proved by its residual.

If r + sum of p * (V(next) - V(node)) is at most 0 at every node, V is an upper bound; if at least
0, a lower one. So we solve with a little added to each reward, or taken from it, and check the
sign. The proof holds however badly the solve was conditioned.
"""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import SuperLU, gmres, splu

from gym_rlsuite.exact.bellman import EPSILON
from gym_rlsuite.exact.problem import Problem
from gym_rlsuite.jit import compiled

TINY = 1e-280  # smaller numbers are near to underflow, and count as zero
_MOST_REFINEMENTS = 25
_MOST_COUNTED_MOVES = 1e6
_WIDEST = 300  # nodes at each distance from one, past which LU factors may fill in


class Values(NamedTuple):
    """By node, the end included, `high + low`: two floats, so that close values still differ."""

    high: np.ndarray
    low: np.ndarray

    @classmethod
    def of(cls, by_node: np.ndarray) -> "Values":
        return cls(np.append(by_node, 0.0), np.zeros(len(by_node) + 1))

    def plus(self, by_node: np.ndarray) -> "Values":
        """Knuth's two-sum: what rounding takes from `high` goes to `low`."""
        low = self.low + np.append(by_node, 0.0)
        high = self.high + low
        taken = high - self.high
        return Values(high, (self.high - (high - taken)) + (low - taken))


def advantages(problem: Problem, values: Values) -> tuple[np.ndarray, np.ndarray]:
    """By pair, Q - V, and the most by which rounding can have changed it."""
    moves, (advantage, rounding) = problem.moves, np.empty((2, len(problem.owner)))
    arrays = moves.indptr, moves.indices, moves.data, problem.owner, problem.reward
    _advantages(arrays, values, advantage, rounding)
    return advantage, rounding


@compiled
def _advantages(
    arrays: tuple[np.ndarray, ...], values: Values, advantage: np.ndarray, rounding: np.ndarray
) -> None:
    offsets, target, probability, owner, reward = arrays
    for pair in range(len(owner)):
        total, magnitude = reward[pair], abs(reward[pair])
        for move in range(offsets[pair], offsets[pair + 1]):
            high = values.high[target[move]] - values.high[owner[pair]]
            low = values.low[target[move]] - values.low[owner[pair]]
            total += probability[move] * (high + low)
            magnitude += probability[move] * (abs(high) + abs(low))
        advantage[pair] = total
        rounding[pair] = (offsets[pair + 1] - offsets[pair] + 3) * EPSILON / 2 * magnitude


class IllConditioned(ArithmeticError):
    """Floats cannot do this: most often, a policy takes over 1e14 steps to finish."""


def _is_densely_linked(matrix: sparse.csr_array) -> bool:
    """Whether very many nodes are a few moves apart, as in a random MDP.

    Factoring then takes cubic time, while an iteration soon converges.
    """
    if matrix.shape[0] <= 4 * _WIDEST:
        return False
    _, label = csgraph.connected_components(matrix, connection="strong")
    is_inside = label == np.bincount(label).argmax()
    order, parent = csgraph.breadth_first_order(matrix, is_inside.argmax())
    node, depth = order[is_inside[order]][-1], 1
    while (node := parent[node]) >= 0:
        depth += 1
    return is_inside.sum() > _WIDEST * depth


def _with_hubs_last(matrix: sparse.csr_array) -> sparse.csr_array:
    """The same matrix, with zeros stored for the moves back from a node that most others lead to.

    COLAMD then orders that node last. Otherwise a forest's age 0 fills the factors in.
    """
    size = matrix.shape[0]
    is_hub = np.bincount(matrix.indices) > max(size / 2, 100)
    if not is_hub.any():
        return matrix
    entries = matrix.tocoo()
    back = is_hub[entries.col]
    places = np.append(entries.row, entries.col[back]), np.append(entries.col, entries.row[back])
    return sparse.csr_array((np.append(entries.data, np.zeros(back.sum())), places), matrix.shape)


def _iterated(matrix: sparse.csr_array, by_node: np.ndarray) -> np.ndarray | None:
    """The solution by GMRES, if that soon leaves each equation as exact as factoring would."""
    solution, magnitudes = np.zeros(len(by_node)), abs(matrix)
    for _ in range(_MOST_REFINEMENTS):
        residual = by_node - matrix @ solution
        residual[np.abs(residual) <= 32 * EPSILON * (magnitudes @ np.abs(solution))] = 0
        if (largest := np.abs(residual).max()) < TINY * EPSILON:
            return solution
        step, failed = gmres(matrix, residual / largest, rtol=1e-6, restart=40, maxiter=3)
        if failed:
            break
        solution += largest * step
    return None


class LinearSystem:
    """The Bellman equation of a chain: a merged problem with one pair for each node."""

    def __init__(self, chain: Problem) -> None:
        self.chain = chain
        self._matrix = sparse.diags_array(chain.leaving) - chain.moves[:, :-1]
        self._iterates = _is_densely_linked(self._matrix)
        self.estimate = Values.of(self.totals(chain.reward))
        self.size = np.abs(self.totals(np.abs(chain.reward)))  # the value, with no cancelling

    @cached_property
    def _factors(self) -> SuperLU:
        matrix = self._matrix
        # Minimum degree is the better order, but is slow to find if some node has many neighbours.
        most_moves = max(np.bincount(matrix.indices).max(), np.diff(matrix.indptr).max())
        order = "MMD_AT_PLUS_A" if most_moves < 100 else "COLAMD"
        try:
            # Pivots on the diagonal keep the signs apart, so small values keep their digits.
            options = {"DiagPivotThresh": 0, "SymmetricMode": True, "Equil": False}
            return splu(
                _with_hubs_last(matrix).T.tocsc(), order, panel_size=1, relax=1, options=options
            )
        except RuntimeError:
            raise IllConditioned from None

    def _solution(self, by_node: np.ndarray, transpose: Literal["N", "T"]) -> np.ndarray:
        if self._iterates:
            found = _iterated(self._matrix if transpose == "T" else self._matrix.T, by_node)
            if found is not None:
                return found
            self._iterates = False
        return self._factors.solve(by_node, transpose)

    def totals(self, by_node: np.ndarray) -> np.ndarray:
        """From each node, the expected sum of `by_node` until the end. It is not checked."""
        totals = self._solution(by_node, "T")
        if not np.abs(totals).max() < 1 / TINY:
            raise IllConditioned
        return totals

    def visits(self, start: np.ndarray) -> np.ndarray:
        """The expected visits to each node. A digit is lost for each digit of the moves' count."""
        moves = self.totals(self.chain.leaving)
        if not 0 < moves.min() <= moves.max() < _MOST_COUNTED_MOVES:
            raise IllConditioned
        return self._solution(start, "N")

    def slack(self, problem: Problem, share: float) -> np.ndarray:
        """By pair, enough to cover rounding, and `share` of its node's size for each move."""
        _, rounding = advantages(problem, self.estimate)
        return 4 * rounding + problem.leaving * (share * self.size[problem.owner] + TINY)

    def solve(self, bonus: np.ndarray) -> Values:
        """Iterative refinement, with `bonus` added to the rewards, until the sign is certain.

        The result is an upper bound if the bonus is positive, and a lower one if negative.
        """
        values, last = self.estimate, np.inf
        for _ in range(_MOST_REFINEMENTS):
            advantage, rounding = advantages(self.chain, values)
            residual = advantage + bonus
            if (np.abs(residual) + rounding <= np.abs(bonus) / 2).all():
                return values
            step = self.totals(residual)
            if np.abs(step).max() > max(2 * last, EPSILON * self.size.max()):
                break
            values, last = values.plus(step), np.abs(step).max()
        raise IllConditioned
