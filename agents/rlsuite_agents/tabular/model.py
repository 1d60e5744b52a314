"""The model that Dyna-Q and prioritized sweeping learn, and their agents' common base."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.tabular.agent import TabularAgent
from rlsuite_agents.tabular.policy import Table
from rlsuite_agents.tabular.q_learning import QLearningRule
from rlsuite_agents.td.credit import Backup

ENDING = -1
_SPARE_OUTCOMES = 2**16
_UPDATES_PER_CHUNK = 500_000


@kernel_methods
class CountingModel(NamedTuple):
    """For each state and action, a linked list of the outcomes seen. Outcome 0 ends a list.

    The textbook's model keeps only the last outcome, which is wrong wherever chance plays a part.
    """

    keeps_last_only: bool
    sizes: np.ndarray  # how many pairs, and how many outcomes
    pairs: np.ndarray  # each (row, action) tried so far
    first: np.ndarray
    following: np.ndarray
    next_rows: np.ndarray
    counts: np.ndarray
    reward_sums: np.ndarray

    def observe(self, backup: Backup) -> int:
        """Add the last step, which the table has counted as a visit. Return its outcome."""
        table, (slot, action, reward) = backup.values, backup.last_step()
        row = table.rows[slot]
        if self.keeps_last_only or table.visits[row, action] == 1:  # a guess may stand there
            self.forget(row, action)
        next_row = ENDING if backup.terminated else table.rows[backup.history.slot(backup.env, 0)]
        return self.add(row, action, reward, next_row)

    def forget(self, row: int, action: int) -> None:
        outcome = self.first[row, action]
        while outcome != 0:
            self.counts[outcome], self.reward_sums[outcome] = 0, 0.0
            outcome = self.following[outcome]

    def add(self, row: int, action: int, reward: float, next_row: int) -> int:
        outcome = self.first[row, action]
        if outcome == 0:
            self.pairs[self.sizes[0], 0], self.pairs[self.sizes[0], 1] = row, action
            self.sizes[0] += 1
        while outcome != 0 and self.next_rows[outcome] != next_row:
            outcome = self.following[outcome]
        if outcome == 0:
            self.sizes[1] += 1
            outcome = self.sizes[1]
            self.next_rows[outcome], self.following[outcome] = next_row, self.first[row, action]
            self.first[row, action] = outcome
        self.counts[outcome] += 1
        self.reward_sums[outcome] += reward
        return outcome

    def expected_target(self, table: Table, row: int, action: int, gamma: float) -> float:
        outcome, total, count = self.first[row, action], 0.0, 0
        while outcome != 0:
            total += self.reward_sums[outcome]
            if self.next_rows[outcome] != ENDING:
                total += self.counts[outcome] * gamma * table.best(self.next_rows[outcome])
            count += self.counts[outcome]
            outcome = self.following[outcome]
        return total / count

    def plan(self, backup: Backup, row: int, action: int, bonus: float) -> None:
        """Move a value towards what the model expects, plus `bonus`."""
        table = backup.values
        target = self.expected_target(table, row, action, backup.gamma) + bonus
        size = backup.rate * (table.step_size(row, action) if table.visits[row, action] else 1.0)
        table.weights[row, action] += size * (target - table.weights[row, action])


class ModelAgent(TabularAgent):
    rule = QLearningRule()
    planning_steps: int
    last_outcome: bool

    def _model(self) -> CountingModel:
        memory = self._memory
        sizes = memory.array("model_sizes", (2,), np.int64)
        n_pairs, n_outcomes = sizes + 1 + self._most_steps() * self._most_outcomes()
        return CountingModel(
            self.last_outcome,
            sizes,
            memory.growing("model_pairs", (n_pairs, 2), np.int32),
            memory.array("model_first", self.q_table.shape, np.int64),
            memory.growing("model_following", (n_outcomes,), np.int64),
            memory.growing("model_next_rows", (n_outcomes,), np.int32),
            memory.growing("model_counts", (n_outcomes,), np.int64),
            memory.growing("model_reward_sums", (n_outcomes,), np.float64),
        )

    def _most_outcomes(self) -> int:
        """The most outcomes that one step can add to the model."""
        return 1

    def _most_steps(self) -> int:
        return self._room(_SPARE_OUTCOMES // self._most_outcomes() + 1) + self.n_envs

    def _longest_chunk(self) -> float:
        return _UPDATES_PER_CHUNK / (1 + self.planning_steps) / self.n_envs
