"""Dyna-Q (Sutton 1990), with a model that counts every outcome."""

from typing import Any, Literal, NamedTuple

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from gym_rlsuite.jit import kernel_methods
from gym_rlsuite.streams import Stream
from rlsuite_agents.core.settings import FINAL_EPS
from rlsuite_agents.tabular.agent import TabularAgent
from rlsuite_agents.tabular.policy import Table, TabularPolicy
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

    sizes: np.ndarray  # how many pairs, and how many outcomes
    pairs: np.ndarray  # each (row, action) tried so far
    first: np.ndarray
    following: np.ndarray
    next_rows: np.ndarray
    counts: np.ndarray
    reward_sums: np.ndarray

    def add(self, row: int, action: int, reward: float, next_row: int) -> None:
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

    def expected_target(self, table: Table, row: int, action: int, gamma: float) -> float:
        outcome, total, count = self.first[row, action], 0.0, 0
        while outcome != 0:
            total += self.reward_sums[outcome]
            if self.next_rows[outcome] != ENDING:
                total += self.counts[outcome] * gamma * table.best(self.next_rows[outcome])
            count += self.counts[outcome]
            outcome = self.following[outcome]
        return total / count


@kernel_methods
class Planning(NamedTuple):
    model: CountingModel
    planning_steps: int
    stream: Stream

    def assign(self, backup: Backup) -> bool:
        if not backup.correct(1):
            return False
        table, model = backup.values, self.model
        slot, action, reward = backup.last_step()
        next_row = ENDING if backup.terminated else table.rows[backup.history.slot(backup.env, 0)]
        model.add(table.rows[slot], action, reward, next_row)
        for _ in range(self.planning_steps):
            pair = self.stream.below(model.sizes[0])
            self.plan(table, model.pairs[pair, 0], model.pairs[pair, 1], backup.gamma, backup.rate)
        return True

    def cut(self, backup: Backup) -> bool:
        return True

    def plan(self, table: Table, row: int, action: int, gamma: float, rate: float) -> None:
        error = self.model.expected_target(table, row, action, gamma) - table.weights[row, action]
        table.weights[row, action] += rate * table.step_size(row, action) * error


class DynaQ(TabularAgent):
    """Q-learning that also learns a model, and replays it between real steps."""

    rule = QLearningRule()
    planning_steps: int

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        gamma: float = 0.99,
        planning_steps: int = 10,
        visit_scale: float = 50.0,
        learning_rate_decay: float | None = None,
        exploration: Literal["epsilon-greedy", "softmax"] = "epsilon-greedy",
        epsilon: float | None = None,
        exploration_initial_eps: float = 0.3,
        exploration_final_eps: float = FINAL_EPS,
        exploration_fraction: float = 1.0,
        exploration_decay: float | None = None,
        temperature: float = 1.0,
        initial_q: float = 0.0,
        fused: bool | Literal["auto"] = "auto",
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: Any = "cpu",
        _init_setup_model: bool = True,
    ) -> None:
        """
        :param policy: "TabularPolicy", or a subclass of it.
        :param env: a Gymnasium env, its id, or one of SB3's VecEnvs.
        :param learning_rate: a constant, a schedule, or None for a step size that falls with
            visits.
        :param gamma: the discount.
        :param planning_steps: updates from the model per real step, each on a pair tried before.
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

    def _credit(self) -> Planning:
        memory = self._memory
        sizes = memory.array("model_sizes", (2,), np.int64)
        n_pairs, n_outcomes = sizes + 1 + _SPARE_OUTCOMES + self.n_envs
        model = CountingModel(
            sizes,
            memory.growing("model_pairs", (n_pairs, 2), np.int32),
            memory.array("model_first", self.q_table.shape, np.int64),
            memory.growing("model_following", (n_outcomes,), np.int64),
            memory.growing("model_next_rows", (n_outcomes,), np.int32),
            memory.growing("model_counts", (n_outcomes,), np.int64),
            memory.growing("model_reward_sums", (n_outcomes,), np.float64),
        )
        return Planning(model, self.planning_steps, Stream.of(self.generators["agent"]))

    def _limits(self) -> dict[str, float]:
        rounds = _UPDATES_PER_CHUNK / (1 + self.planning_steps) / self.n_envs
        return {"most_steps": _SPARE_OUTCOMES, "longest_chunk": rounds}
