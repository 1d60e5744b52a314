"""Differential semi-gradient SARSA, for average reward (Sutton and Barto 2018, section 10.3)."""

from typing import Any, Literal, NamedTuple

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from gym_rlsuite import checks
from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.core.settings import FINAL_EPS, Device
from rlsuite_agents.linear.features import FeatureSpec
from rlsuite_agents.linear.tabular_or_linear import TabularOrLinear
from rlsuite_agents.tabular.sarsa import SarsaRule
from rlsuite_agents.td.credit import Backup
from rlsuite_agents.td.exploration import Explorer, Mask
from rlsuite_agents.td.history import History
from rlsuite_agents.td.learner import TDLearner
from rlsuite_agents.td.policy import ValuePolicy
from rlsuite_agents.td.values import move_towards, value_of


@kernel_methods
class Differential(NamedTuple):
    average_reward: np.ndarray
    average_reward_rate: float

    def assign(self, backup: Backup) -> bool:
        slot, action, reward = backup.last_step()
        target = reward - self.average_reward[0] + backup.next_value
        error = target - value_of(backup.values, slot, action)
        if not move_towards(backup.values, slot, action, target, backup.rate):
            return False
        self.average_reward[0] += self.average_reward_rate * error
        return True

    def cut(self, backup: Backup) -> bool:
        return True


@kernel_methods
class Continuing(NamedTuple):
    """Shows a learner one endless task, in which an ending leads to the next episode's start."""

    learner: TDLearner
    last_rewards: np.ndarray  # by env: the reward of an ending, and whether one is waiting

    def start(self, env: int, observation: Any, mask: Mask) -> int:
        if not self.last_rewards[env, 1]:
            return self.learner.start(env, observation, mask)
        self.last_rewards[env, 1] = False
        self.learner.explorer.clock.end_episode()
        return self.learner.step(env, self.last_rewards[env, 0], observation, mask, False, False)

    def step(
        self,
        env: int,
        reward: float,
        observation: Any,
        mask: Mask,
        terminated: bool,
        truncated: bool,
    ) -> int:
        if not terminated:
            return self.learner.step(env, reward, observation, mask, False, truncated)
        self.last_rewards[env, 0], self.last_rewards[env, 1] = reward, True
        return 0


class DifferentialSARSA(TabularOrLinear):
    """Q(s, a) moves towards r - the average reward + Q(s', a'). There is no discount."""

    rule, gamma, is_average_reward = SarsaRule(), 1.0, True
    average_reward_rate: float

    def __init__(
        self,
        policy: str | type[ValuePolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        average_reward_rate: float = 0.01,
        features: FeatureSpec = None,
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
        :param policy: "TabularPolicy", "LinearPolicy", or a subclass of one.
        :param env: a Gymnasium env, its id, or one of SB3's VecEnvs.
        :param learning_rate: a constant or a schedule. None falls with visits in a table, and is
            0.1 with features.
        :param average_reward_rate: beta, the step size of the average reward.
        :param features: for "LinearPolicy", as `LinearSARSA` takes them.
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
    def average_reward(self) -> float:
        """The estimate of the exploring policy's reward per step."""
        return self.policy.array("average_reward").item()

    @average_reward.setter
    def average_reward(self, reward: float) -> None:
        self.policy.array("average_reward")[0] = checks.number("average_reward", reward)

    def _setup_model(self) -> None:
        super()._setup_model()
        self.policy.add_array("average_reward", (1,))

    def _make_learner(self, values: Any, explorer: Explorer, history: History) -> Learner:
        credit = Differential(self.policy.array("average_reward"), self.average_reward_rate)
        learner = TDLearner(self.rule, credit, values, explorer, history, 1.0)
        waiting = self.run_state.memory.array("last_rewards", (self.n_envs, 2), np.float64)
        return Continuing(learner, waiting)

    def dump_logs(self) -> None:
        self.logger.record("train/average_reward", self.average_reward)
        super().dump_logs()
