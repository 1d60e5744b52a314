"""An MDP as a stochastic shortest path problem: the form in which it is cut down and solved."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gym_rlsuite.exact.bellman import BackupTable


class EndlessGain(ValueError):
    """The optimum is infinite."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "The best return is infinite, because a loop that never ends keeps paying. "
            "Use a gamma below 1 or, for a return from the start, a time limit"
        )


class Bounds(NamedTuple):
    """Bounds on the values, by node and without the end."""

    lower: np.ndarray
    upper: np.ndarray
    size: np.ndarray  # the value if losses counted as gains: the scale for a relative error


@dataclass(frozen=True, eq=False)
class Problem:
    """Nodes, each with some state-action pairs. A policy is the number of a pair for each node.

    One more node, the last, is the episode's end. Values solve the Bellman equation in the form
    0 = r + sum of p * (V(next) - V(node)), which never subtracts a probability from 1, so a rare
    exit keeps all its digits.
    """

    owner: np.ndarray  # by pair, in rising order: its node
    moves: sparse.csr_array  # by pair and next node: the probability
    reward: np.ndarray  # by pair: the mean
    origin: np.ndarray  # by pair: its number in the problem that this one was cut from

    @property
    def n_nodes(self) -> int:
        """Without the end, so this is also the end's number."""
        return int(self.moves.shape[1]) - 1

    @cached_property
    def first_pair(self) -> np.ndarray:
        """The pairs of a node are `first_pair[node]:first_pair[node + 1]`."""
        return np.append(0, np.bincount(self.owner, minlength=self.n_nodes).cumsum())

    @cached_property
    def move_pair(self) -> np.ndarray:
        """For each entry of `moves`, its pair."""
        return np.repeat(np.arange(len(self.owner)), np.diff(self.moves.indptr))

    @cached_property
    def incoming(self) -> sparse.csc_array:
        return self.moves.tocsc()

    @cached_property
    def leaving(self) -> np.ndarray:
        """By pair, the sum of its probabilities. `merged` drops the moves that go nowhere."""
        return self.moves @ np.ones(self.n_nodes + 1)

    def may_enter(self, nodes: np.ndarray) -> np.ndarray:
        """By pair, whether it may lead to any of `nodes`, a mask that includes the end."""
        return self.moves @ nodes.astype(float) > 0

    def only(self, pairs: np.ndarray) -> "Problem":
        """The problem with just those pairs. Given a policy, that is its Markov chain."""
        pairs = np.flatnonzero(pairs) if pairs.dtype == bool else pairs
        return Problem(self.owner[pairs], self.moves[pairs], self.reward[pairs], self.origin[pairs])

    def paying(self, reward: np.ndarray) -> "Problem":
        return replace(self, reward=reward)

    def with_stops(self, nodes: np.ndarray) -> "Problem":
        """Give each of `nodes` one more pair, which ends the episode. Its origin is `~node`."""
        count = len(nodes)
        stops = np.ones(count), *map(np.int32, (np.full(count, self.n_nodes), np.arange(count + 1)))
        owner = np.append(self.owner, nodes)
        return Problem(
            owner,
            sparse.vstack([self.moves, sparse.csr_array(stops, (count, self.n_nodes + 1))], "csr"),
            np.append(self.reward, np.zeros(count)),
            np.append(self.origin, ~nodes),
        ).only(np.argsort(owner, kind="stable"))

    def merged(self, node: np.ndarray | None = None) -> "Problem":
        """The problem with each node renamed `node[old]`, and no move from a node to itself."""
        node = np.arange(self.n_nodes + 1, dtype=np.int32) if node is None else node
        end, owner = node[-1], node[self.owner]
        target = node[self.moves.indices]
        probability = self.moves.data * (target != owner[self.move_pair])
        moves = sparse.csr_array(
            (probability, target, self.moves.indptr.copy()), (len(owner), end + 1)
        )
        moves.eliminate_zeros()
        matters = (owner != end) & ((np.diff(moves.indptr) > 0) | (self.reward > 0))
        kept = np.flatnonzero(matters)
        renamed = Problem(owner, moves, self.reward, self.origin)
        return renamed.only(kept[np.argsort(owner[kept], kind="stable")])


def problem_of(table: BackupTable, gamma: float) -> Problem:
    """A node for each state, then one for the start. A pair's origin is its place in a Q-table.

    A discount is a probability of 1 - gamma that each step is the last.
    """
    n_states, n_actions = table.reward.shape
    n_pairs, n_moves = table.reward.size, len(table.target) + len(table.start_states)
    moves = sparse.csr_array(
        (
            np.append(gamma * table.probability, table.start_probability),
            np.append(table.target.view(np.int32), table.start_states.astype(np.int32)),
            np.append(table.offsets.astype(np.int32), np.int32(n_moves)),
        ),
        (n_pairs + 1, n_states + 2),
    )
    if gamma < 1:
        ends = np.full(n_pairs, 1 - gamma), np.full(n_pairs, n_states + 1, np.int32)
        offsets = np.minimum(np.arange(n_pairs + 2, dtype=np.int32), n_pairs)  # none for the start
        moves += sparse.csr_array((*ends, offsets), moves.shape)
    moves.eliminate_zeros()
    pairs, reward = np.arange(n_pairs + 1), np.append(table.reward, 0)
    problem, is_allowed = Problem(pairs // n_actions, moves, reward, pairs), reward > -np.inf
    return problem if is_allowed.all() else problem.only(is_allowed)


def renumbered(group: np.ndarray, ended: np.ndarray | bool = False) -> np.ndarray:
    """New nodes for `merged`: one for each group, and the end for the end and the `ended`."""
    highest = group.max() + 1
    group = np.where(ended, highest, group)
    group[-1] = highest
    return (np.cumsum(np.bincount(group) > 0, dtype=np.int32) - 1)[group]
