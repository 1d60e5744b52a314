"""Bellman backups: the sweeps that the solver and the planning agents share."""

import hashlib
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gym_rlsuite.dynamics import RESTART
from gym_rlsuite.jit import compiled, kernel
from gym_rlsuite.mdp import FiniteMDP

EPSILON = float(np.finfo(float).eps)

START, END = -2, -1
"""A vector of values has an entry per state, then the start distribution's value, then zero."""


class BackupTable(NamedTuple):
    """A `FiniteMDP` laid out for quick backups. Unsigned indices spare Numba's sign checks."""

    offsets: np.ndarray
    probability: np.ndarray
    target: np.ndarray  # by outcome: the entry of a vector of values that it leads to
    reward: np.ndarray  # by state and action: the mean, or minus infinity where masked
    start_states: np.ndarray
    start_probability: np.ndarray

    def values(self, by_state: np.ndarray | float) -> np.ndarray:
        """A vector of values, with its two last entries filled in."""
        values = np.zeros(len(self.reward) + 2)
        values[:START] = by_state
        values[START] = self.start_probability @ values[self.start_states]
        return values

    def digest(self, *numbers: float) -> str:
        """A hash of the table and of some numbers, such as a discount."""
        digest = hashlib.sha256(np.array(numbers, float).tobytes())
        for array in self:
            digest.update(array.data)
        return digest.hexdigest()

    def only(self, actions: np.ndarray) -> "BackupTable":
        """The table with all but `actions` masked."""
        return self._replace(reward=np.where(actions, self.reward, -np.inf))


_TABLES: WeakKeyDictionary[FiniteMDP, BackupTable] = WeakKeyDictionary()


def table_of(mdp: FiniteMDP) -> BackupTable:
    if mdp not in _TABLES:
        target = mdp.next_state.astype(np.uint32)
        target[mdp.next_state == RESTART] = mdp.n_states
        # An impossible outcome must not multiply its zero by an infinite value.
        target[mdp.terminated | (mdp.probability == 0)] = mdp.n_states + 1
        starts = np.flatnonzero(mdp.start)
        offsets = mdp.offsets.view(np.uint64)
        table = BackupTable(
            offsets, mdp.probability, target, mean_rewards(mdp), starts, mdp.start[starts]
        )
        _TABLES[mdp] = table if mdp.action_mask is None else table.only(mdp.action_mask)
    return _TABLES[mdp]


def mean_rewards(mdp: FiniteMDP, reward: np.ndarray | None = None) -> np.ndarray:
    """By state and action, the mean of `reward`, which is by outcome, or else of the model's."""
    means = np.empty(mdp.n_states * mdp.n_actions)
    _mean_rewards(mdp.offsets, mdp.probability, mdp.reward if reward is None else reward, means)
    return means.reshape(mdp.n_states, mdp.n_actions)


@compiled
def _mean_rewards(
    offsets: np.ndarray, probability: np.ndarray, reward: np.ndarray, means: np.ndarray
) -> None:
    for pair in range(len(means)):
        mean, size = 0.0, 0.0
        for outcome in range(offsets[pair], offsets[pair + 1]):
            mean += probability[outcome] * reward[outcome]
            size += probability[outcome] * abs(reward[outcome])
        # A fair bet must pay exactly nothing, or repeating it for ever would pay without limit.
        means[pair] = mean if abs(mean) > 2 * EPSILON * size else 0.0


@kernel
def outcomes(table: BackupTable, state: int, action: int) -> range:
    pair = state * table.reward.shape[1] + action
    return range(table.offsets[np.uint64(pair)], table.offsets[np.uint64(pair + 1)])


@kernel
def backup(table: BackupTable, gamma: float, values: np.ndarray, state: int, action: int) -> float:
    """Q(s, a) = r(s, a) + gamma * sum of P(s' | s, a) * V(s')."""
    following = 0.0
    for outcome in outcomes(table, state, action):
        following += table.probability[outcome] * values[table.target[outcome]]
    return table.reward[np.uint64(state), np.uint64(action)] + gamma * following


@kernel
def _update_start(table: BackupTable, values: np.ndarray) -> None:
    total = 0.0
    for index in range(len(table.start_states)):
        total += table.start_probability[index] * values[table.start_states[index]]
    values[START] = total


@compiled
def sweep(
    table: BackupTable, gamma: float, old: np.ndarray, new: np.ndarray, policy: np.ndarray
) -> float:
    """Back up the best action of every state, and return the largest change.

    When `new` is `old` this is Gauss-Seidel. States are numbered outwards from the start, so
    going backwards carries the goal's value most of the way in one sweep.
    """
    n_states, n_actions = table.reward.shape
    change = 0.0
    for state in range(n_states - 1, -1, -1):
        best, best_action = -np.inf, 0
        for action in range(n_actions):
            value = backup(table, gamma, old, state, action)
            if value > best:
                best, best_action = value, action
        if best != old[state]:  # both may be infinite
            change = max(change, abs(best - old[state]))
        new[state], policy[state] = best, best_action
    _update_start(table, new)
    return change


def room_for_policy(table: BackupTable) -> BackupTable:
    """Scratch space for `follow`: an empty table with one action for each state."""
    n_states = len(table.reward)
    return table._replace(
        offsets=np.zeros(n_states + 1, np.uint64),
        probability=np.empty_like(table.probability),
        target=np.empty_like(table.target),
        reward=np.empty((n_states, 1)),
    )


@compiled
def follow(
    table: BackupTable,
    gamma: float,
    values: np.ndarray,
    policy: np.ndarray,
    n_sweeps: int,
    room: BackupTable,
) -> None:
    """Iterative policy evaluation: sweeps that back up the actions of `policy` alone.

    Their outcomes are first copied side by side, since in a large table each is a cache miss.
    """
    count = 0
    for state in range(len(policy)):
        for outcome in outcomes(table, state, policy[state]):
            room.probability[count] = table.probability[outcome]
            room.target[count] = table.target[outcome]
            count += 1
        room.offsets[state + 1], room.reward[state, 0] = count, table.reward[state, policy[state]]
    for _ in range(n_sweeps):
        for state in range(len(policy) - 1, -1, -1):
            values[state] = backup(room, gamma, values, state, 0)
        _update_start(room, values)


@compiled
def _back_up_all(table: BackupTable, gamma: float, values: np.ndarray, out: np.ndarray) -> None:
    for state in range(out.shape[0]):
        for action in range(out.shape[1]):
            out[state, action] = backup(table, gamma, values, state, action)


def action_values(table: BackupTable, gamma: float, values: np.ndarray) -> np.ndarray:
    """By state and action, the backup of `values`, which `BackupTable.values` has laid out."""
    if values.shape != (length := len(table.reward) + 2,):  # the kernel checks no bounds
        raise ValueError(f"values must have {length} entries, not the shape {values.shape}")
    out = np.empty(table.reward.shape)
    _back_up_all(table, gamma, values, out)
    return out


def live_states(table: BackupTable) -> np.ndarray:
    """By state, whether a step can be taken there: false for those that only an ending reaches."""
    is_live = np.zeros(len(table.reward) + 2, bool)
    is_live[table.target] = is_live[table.start_states] = True
    return is_live[:START]


def largest_size(values: np.ndarray) -> float:
    """The largest finite absolute value."""
    size = max(values.max(initial=0), -values.min(initial=0))
    return float(size if size < np.inf else largest_size(values[np.isfinite(values)]))


def error_bound(change: float, gamma: float, cost: float, values: np.ndarray) -> float:
    """How far `values` can be from the optimum, after a sweep that moved them by `change`.

    A discount bounds the steps over which that error adds up, and so does a least `cost` per
    step: a policy worth V takes at most |V| / cost of them. With neither, nothing is known.
    """
    size = largest_size(values)
    change += EPSILON * size  # a smaller change is lost in rounding
    by_discount = change * gamma / (1 - gamma) if gamma < 1 else np.inf
    by_cost = change * size / (cost - change) if cost > change else np.inf
    return min(by_discount, by_cost)
