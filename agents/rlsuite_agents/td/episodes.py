"""Whole episodes, kept until they end, for the learners that wait for the return."""

from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.memory import Memory
from rlsuite_agents.td.history import History
from rlsuite_agents.td.values import Values

_SPARE_STEPS, _SPARE_FEATURES = 2**16, 2**18


@kernel_methods
class StoredRows(NamedTuple):
    """An episode's states, as rows of a `Table`."""

    pairs: np.ndarray

    def keep(self, table: Any, slot: int, time: int, env: int) -> None:
        self.pairs[time, env, 0] = table.rows[slot]

    def recall(self, table: Any, slot: int, time: int, env: int) -> None:
        table.rows[slot] = self.pairs[time, env, 0]


@kernel_methods
class StoredFeatures(NamedTuple):
    """An episode's states, as the active features of `Linear` values."""

    pairs: np.ndarray
    indices: np.ndarray
    amounts: np.ndarray

    def keep(self, values: Any, slot: int, time: int, env: int) -> None:
        self.pairs[time, env, 0] = values.counts[slot]
        for k in range(values.counts[slot]):
            self.indices[time, env, k], self.amounts[time, env, k] = values.feature(slot, k)

    def recall(self, values: Any, slot: int, time: int, env: int) -> None:
        values.counts[slot] = self.pairs[time, env, 0]
        for k in range(values.counts[slot]):
            values.indices[slot, k] = self.indices[time, env, k]
            values.amounts[slot, k] = self.amounts[time, env, k]


def spare_steps(policy: Any) -> int:
    """How many steps it is worth making room for at once."""
    n_active = policy.layout.n_active if hasattr(policy, "layout") else 1
    return min(_SPARE_STEPS, max(_SPARE_FEATURES // n_active, 256))


@kernel_methods
class Episodes(NamedTuple):
    """Each sub-environment's episode so far. Arrays go by (time, env)."""

    states: StoredRows | StoredFeatures
    lengths: np.ndarray
    pairs: np.ndarray  # the row, or the count of active features; and the action
    returns: np.ndarray  # rewards, until `sum_rewards`

    @classmethod
    def create(cls, memory: Memory, values: Any, n_envs: int, room: int) -> "Episodes":
        """With space for `room` more steps, shared among the sub-environments."""
        lengths = memory.array("episode_lengths", (n_envs,), np.int64)
        shape = (lengths.max() + room // n_envs + 1, n_envs)
        pairs = memory.growing("episode_pairs", (*shape, 2), np.int32)
        returns = memory.growing("episode_returns", shape, np.float64)
        if not hasattr(values, "indices"):
            return cls(StoredRows(pairs), lengths, pairs, returns)
        by_feature = (*shape, values.indices.shape[1])
        indices = memory.growing("episode_indices", by_feature, np.uint32)
        amounts = memory.growing("episode_amounts", by_feature, np.float64)
        return cls(StoredFeatures(pairs, indices, amounts), lengths, pairs, returns)

    def add(self, values: Values, history: History, env: int, reward: float) -> int:
        """Keep the step that `history` has just closed, and return its time."""
        slot, time = history.slot(env, 1), self.lengths[env]
        self.states.keep(values, slot, time, env)
        self.pairs[time, env, 1], self.returns[time, env] = history.actions[slot], reward
        self.lengths[env] += 1
        return time

    def recall(self, values: Values, slot: int, time: int, env: int) -> int:
        """Put the state of that time in a slot, and return the action."""
        self.states.recall(values, slot, time, env)
        return self.pairs[time, env, 1]

    def sum_rewards(self, env: int, gamma: float, last_value: float) -> int:
        """End the episode: turn its rewards into returns, and return its length."""
        length, total = self.lengths[env], last_value
        for time in range(length - 1, -1, -1):
            total = self.returns[time, env] + gamma * total
            self.returns[time, env] = total
        self.lengths[env] = 0
        return length
