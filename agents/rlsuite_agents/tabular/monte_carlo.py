"""On-policy Monte Carlo control (Sutton and Barto 2018, section 5.4)."""

from typing import Any, Literal, NamedTuple

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.settings import FINAL_EPS
from rlsuite_agents.tabular.agent import TabularAgent
from rlsuite_agents.tabular.expected_sarsa import ExpectedSarsaRule
from rlsuite_agents.tabular.policy import TabularPolicy
from rlsuite_agents.td.credit import Backup
from rlsuite_agents.td.values import move_towards

_SPARE_STEPS = 2**16


@kernel_methods
class WholeEpisode(NamedTuple):
    first_visit: bool
    lengths: np.ndarray
    pairs: np.ndarray  # (time, env, row and action)
    returns: np.ndarray  # (time, env): rewards, until the episode ends
    is_updated: np.ndarray  # by row and action; all False between episodes

    def assign(self, backup: Backup) -> bool:
        env, time = backup.env, self.lengths[backup.env]
        slot, action, reward = backup.last_step()
        self.pairs[time, env, 0], self.pairs[time, env, 1] = backup.values.rows[slot], action
        self.returns[time, env] = reward
        self.lengths[env] += 1
        return True

    def cut(self, backup: Backup) -> bool:
        table, env, length = backup.values, backup.env, self.lengths[backup.env]
        total = backup.next_value  # not zero where a time limit cut the episode short
        for time in range(length - 1, -1, -1):
            total = self.returns[time, env] + backup.gamma * total
            self.returns[time, env] = total
        slot, is_sound = backup.history.slot(env, 1), True
        for time in range(length):
            row, action = self.pairs[time, env, 0], self.pairs[time, env, 1]
            if not self.is_updated[row, action]:
                self.is_updated[row, action] = self.first_visit
                table.rows[slot] = row
                is_sound &= move_towards(table, slot, action, self.returns[time, env], backup.rate)
        for time in range(length):
            self.is_updated[self.pairs[time, env, 0], self.pairs[time, env, 1]] = False
        self.lengths[env] = 0
        return is_sound


class MonteCarlo(TabularAgent):
    """Q(s, a) moves towards the return that followed, once the episode is over.

    Whole returns are noisier targets than TD's, so its step size falls sooner.
    """

    rule = ExpectedSarsaRule()
    first_visit: bool

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        gamma: float = 0.99,
        first_visit: bool = True,
        visit_scale: float = 5.0,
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
        :param first_visit: use only the first visit of a state and action in each episode.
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

    def _credit(self) -> WholeEpisode:
        memory = self.run_state.memory
        lengths = memory.array("episode_lengths", (self.n_envs,), np.int64)
        shape = (lengths.max() + _SPARE_STEPS // self.n_envs + 1, self.n_envs)
        return WholeEpisode(
            self.first_visit,
            lengths,
            memory.growing("episode_pairs", (*shape, 2), np.int32),
            memory.growing("episode_returns", shape, np.float64),
            memory.array("episode_is_updated", self.q_table.shape, np.bool_),
        )

    def _limits(self) -> dict[str, float]:
        return {"most_steps": _SPARE_STEPS}
