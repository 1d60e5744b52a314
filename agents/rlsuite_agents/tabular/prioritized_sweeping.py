"""Prioritized sweeping (Moore and Atkeson 1993; Sutton and Barto 2018, section 8.4)."""

from typing import Any, Literal, NamedTuple

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.settings import FINAL_EPS, Device
from rlsuite_agents.tabular.model import ENDING, CountingModel, ModelAgent
from rlsuite_agents.tabular.policy import TabularPolicy
from rlsuite_agents.tabular.priority_queue import PriorityQueue
from rlsuite_agents.td.credit import Backup

EARLIER, ROW, ACTION = range(3)


@kernel_methods
class Sweeping(NamedTuple):
    model: CountingModel
    queue: PriorityQueue  # of row * actions + action
    planning_steps: int
    threshold: float
    last_arrival: np.ndarray  # by row: the newest outcome that leads there, or 0
    arrivals: np.ndarray  # by outcome: the EARLIER one that leads there too, and its ROW and ACTION
    n_updates: np.ndarray

    def assign(self, backup: Backup) -> bool:
        table, (slot, action, _) = backup.values, backup.last_step()
        table.visit(slot, action)
        n_known = self.model.sizes[1]
        outcome = self.model.observe(backup)
        if outcome > n_known and self.model.next_rows[outcome] != ENDING:
            self.link(outcome, table.rows[slot], action)
        self.consider(backup, table.rows[slot], action)
        for _ in range(self.planning_steps):
            if self.queue.size[0] == 0:
                break
            self.sweep(backup)
        return True

    def cut(self, backup: Backup) -> bool:
        return True

    def sweep(self, backup: Backup) -> None:
        """Update the most urgent pair, and consider those that lead to its state."""
        row, action = divmod(self.queue.pop(), backup.values.weights.shape[1])
        self.model.plan(backup, row, action, 0.0)
        self.n_updates[0] += 1
        outcome = self.last_arrival[row]
        while outcome != 0:
            if self.model.counts[outcome] > 0:
                self.consider(backup, self.arrivals[outcome, ROW], self.arrivals[outcome, ACTION])
            outcome = self.arrivals[outcome, EARLIER]

    def consider(self, backup: Backup, row: int, action: int) -> None:
        q = backup.values.weights
        target = self.model.expected_target(backup.values, row, action, backup.gamma)
        if abs(target - q[row, action]) > self.threshold:
            self.queue.push(row * q.shape[1] + action, abs(target - q[row, action]))

    def link(self, outcome: int, row: int, action: int) -> None:
        next_row, arrival = self.model.next_rows[outcome], self.arrivals[outcome]
        arrival[EARLIER], arrival[ROW], arrival[ACTION] = self.last_arrival[next_row], row, action
        self.last_arrival[next_row] = outcome


class PrioritizedSweeping(ModelAgent):
    """Learns Dyna-Q's model, and always updates the value that is furthest from it."""

    threshold: float

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = 1.0,
        *,
        gamma: float = 0.99,
        planning_steps: int = 10,
        threshold: float = 1e-4,
        last_outcome: bool = False,
        visit_scale: float = 50.0,
        learning_rate_decay: float | None = None,
        exploration: Literal["epsilon-greedy", "softmax", "ucb"] = "epsilon-greedy",
        epsilon: float | None = None,
        exploration_initial_eps: float = 0.3,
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
        :param planning_steps: the most updates per real step.
        :param threshold: theta: a value is queued only if it is further than this from its target.
        :param last_outcome: the model keeps only the last outcome of each state and action, as the
            textbook's does. That suits an env that changes, and not a random one.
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

    @property
    def n_updates(self) -> int:
        """How many values it has updated, over all its runs."""
        return self._memory.array("n_updates", (1,), np.int64).item()

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.planning_steps == 0:
            raise ValueError("planning_steps must be at least 1: only planning changes a value")

    def dump_logs(self) -> None:
        self.logger.record("train/n_updates", self.n_updates)
        super().dump_logs()

    def _credit(self) -> Sweeping:
        memory, model = self._memory, self._model()
        return Sweeping(
            model,
            PriorityQueue.create(memory, self.q_table.size),
            self.planning_steps,
            self.threshold,
            memory.array("model_last_arrival", (len(self.q_table),), np.int64),
            memory.growing("model_arrivals", (len(model.counts), 3), np.int64),
            memory.array("n_updates", (1,), np.int64),
        )
