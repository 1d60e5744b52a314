"""Double Q-learning (van Hasselt 2010)."""

from typing import Any, Literal, NamedTuple

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from gym_rlsuite.jit import kernel_methods
from gym_rlsuite.streams import Stream
from rlsuite_agents.core.settings import FINAL_EPS, Device
from rlsuite_agents.tabular.agent import TabularAgent
from rlsuite_agents.tabular.policy import Table, TabularPolicy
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

    rule = QLearningRule()

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        gamma: float = 0.99,
        visit_scale: float = 30.0,
        learning_rate_decay: float | None = None,
        exploration: Literal["epsilon-greedy", "softmax", "ucb"] = "epsilon-greedy",
        epsilon: float | None = None,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = FINAL_EPS,
        exploration_fraction: float = 1.0,
        exploration_decay: float | None = None,
        temperature: float = 1.0,
        ucb_c: float = 2.0,
        initial_q: float = 0.0,
        fused: bool | Literal["auto"] = "auto",
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: Device = "cpu",
        _init_setup_model: bool = True,
    ) -> None:
        """
        :param policy: "TabularPolicy", or a subclass of it.
        :param env: a Gymnasium env, its id, or one of SB3's VecEnvs.
        :param learning_rate: a constant, a schedule, or None for a step size that falls with
            visits.
        :param gamma: the discount.
        :param visit_scale: c in the step size c / (c - 1 + visits). 1 gives the sample average.
        :param learning_rate_decay: a factor on the step size after each episode.
        :param exploration: how values become actions.
        :param epsilon: a constant epsilon, in place of its start and its end.
        :param exploration_initial_eps: epsilon at the start.
        :param exploration_final_eps: epsilon at the end. The default is never above the start.
        :param exploration_fraction: the share of the run over which epsilon moves.
        :param exploration_decay: instead, a factor on epsilon or the temperature after each
            episode.
        :param temperature: softmax plays each action in proportion to exp(Q / temperature).
        :param ucb_c: UCB plays the action with most Q + ucb_c * sqrt(ln t / visits).
        :param initial_q: every value before learning. A high one makes the agent explore.
        :param fused: "auto" compiles env and agent into one loop where that gives the same result.
        :param stats_window_size: the episodes that a logged mean is over.
        :param tensorboard_log: a folder for TensorBoard's logs.
        :param policy_kwargs: more arguments for the policy's class.
        :param verbose: 1 prints the logs, and which loop runs and why.
        :param seed: of all that is random. Without one, a seed is drawn and kept in `seed`.
        :param device: accepted for SB3's sake. This agent runs on the CPU.
        :param _init_setup_model: False leaves the policy unmade, for `load`.
        """
        self._construct(locals())

    def _setup_model(self) -> None:
        super()._setup_model()
        self.policy.add_array("gap", self.q_table.shape)

    def _why_python(self) -> str | None:
        if type(self.rule) is not QLearningRule:
            raise ValueError("Double Q-learning values the next state itself, so it takes no rule")
        return super()._why_python()

    def _credit(self) -> DoubleBackup:
        return DoubleBackup(self.policy.array("gap"), Stream.of(self.generators["agent"]))
