"""Double Q-learning (van Hasselt 2010)."""

from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from gym_rlsuite.streams import Stream
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.tabular.agent import TabularAgent
from rlsuite_agents.tabular.policy import Table
from rlsuite_agents.tabular.q_learning import QLearningRule
from rlsuite_agents.td.credit import Backup


@kernel_methods
class DoubleBackup(NamedTuple):
    """The two tables are Q + gap and Q - gap, so that `q_table` is always their mean."""

    gap: np.ndarray
    stream: Stream

    def assign(self, backup: Backup) -> bool:
        table, side = backup.values, 1.0 if self.stream.uniform() < 0.5 else -1.0
        slot, action, target = backup.last_step()
        if not backup.terminated:
            next_row = table.rows[backup.history.slot(backup.env, 0)]
            best = self.best_action(table, side, next_row)
            target += backup.gamma * self.estimate(table, -side, next_row, best)
        row, share = table.rows[slot], table.visit(slot, action)
        error = target - self.estimate(table, side, row, action)
        change = backup.rate * share * table.step_size(row, action) * error
        table.weights[row, action] += change / 2
        self.gap[row, action] += side * change / 2
        return True

    def cut(self, backup: Backup) -> bool:
        return True

    def estimate(self, table: Table, side: float, row: int, action: int) -> float:
        return table.weights[row, action] + side * self.gap[row, action]

    def best_action(self, table: Table, side: float, row: int) -> int:
        best, best_value = 0, -np.inf
        for action in range(self.gap.shape[1]):
            value = self.estimate(table, side, row, action)
            if value > best_value and not table.masked[row, action]:
                best, best_value = action, value
        return best


class DoubleQLearning(TabularAgent):
    """Two tables: one picks the best next action, the other values it. `q_table` is their mean.

    With large steps the tables drift apart, and it grows too pessimistic to explore. So its step
    size falls sooner than Q-learning's, and it begins by exploring more.
    """

    def __init__(
        self,
        *args: Any,
        visit_scale: float = 30.0,
        exploration_initial_eps: float = 1.0,
        **kwargs: Any,
    ) -> None:
        kwargs |= {"visit_scale": visit_scale, "exploration_initial_eps": exploration_initial_eps}
        super().__init__(*args, **kwargs)

    def _setup_model(self) -> None:
        super()._setup_model()
        self.policy.add_array("gap", self.q_table.shape)

    def _rule_learner(self) -> Learner:
        credit = DoubleBackup(self.policy.array("gap"), Stream.of(self.generators["agent"]))
        return self._td_learner(QLearningRule(), credit)
