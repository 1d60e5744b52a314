"""Dyna-Q (Sutton 1990) and Dyna-Q+ (Sutton and Barto 2018, section 8.3)."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from gym_rlsuite.jit import kernel_methods
from gym_rlsuite.streams import Stream
from rlsuite_agents.core.settings import FINAL_EPS, Device
from rlsuite_agents.tabular.model import CountingModel, ModelAgent
from rlsuite_agents.tabular.policy import TabularPolicy
from rlsuite_agents.td.credit import Backup


@kernel_methods
class Planning(NamedTuple):
    model: CountingModel
    planning_steps: int
    stream: Stream
    bonus: float
    time: np.ndarray  # the real steps made with a bonus
    last_tried: np.ndarray  # by row and action: that time

    def assign(self, backup: Backup) -> bool:
        if not backup.correct(1):
            return False
        model = self.model
        model.observe(backup)
        if self.bonus > 0:
            self.note_try(backup)
        for _ in range(self.planning_steps):
            pair = self.stream.below(model.sizes[0])
            row, action, bonus = model.pairs[pair, 0], model.pairs[pair, 1], 0.0
            if self.bonus > 0:
                bonus = self.bonus * math.sqrt(self.time[0] - self.last_tried[row, action])
            model.plan(backup, row, action, bonus)
        return True

    def cut(self, backup: Backup) -> bool:
        return True

    def note_try(self, backup: Backup) -> None:
        """Dyna-Q+ plans with a state's untried actions too, guessing that they stay and pay 0."""
        table, (slot, action, _) = backup.values, backup.last_step()
        row = table.rows[slot]
        self.time[0] += 1
        self.last_tried[row, action] = self.time[0]
        for other in range(table.weights.shape[1]):
            if self.model.first[row, other] == 0 and not table.masked[row, other]:
                self.model.add(row, other, 0.0, row)


class DynaQ(ModelAgent):
    """Q-learning that also learns a model, and replays it between real steps."""

    bonus: float

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        gamma: float = 0.99,
        planning_steps: int = 10,
        bonus: float = 0.0,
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
        :param planning_steps: updates from the model per real step, each on a pair tried before.
        :param bonus: Dyna-Q+'s kappa: planning adds bonus * sqrt(steps since the pair was tried) to
            the reward.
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

    def _credit(self) -> Planning:
        time, last_tried = np.zeros(1, np.int64), np.zeros((0, 0), np.int64)
        if self.bonus:
            time = self._memory.array("model_time", (1,), np.int64)
            last_tried = self._memory.array("model_last_tried", self.q_table.shape, np.int64)
        stream = Stream.of(self.generators["agent"])
        return Planning(self._model(), self.planning_steps, stream, self.bonus, time, last_tried)

    def _most_outcomes(self) -> int:
        return self.n_actions if self.bonus else 1
