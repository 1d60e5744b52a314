"""REINFORCE (Williams 1992; Sutton and Barto 2018, sections 13.3 and 13.4)."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.learner import BAD_OBSERVATION, DIVERGED, Learner
from rlsuite_agents.core.settings import Device
from rlsuite_agents.linear.features import FeatureSpec
from rlsuite_agents.linear.tabular_or_linear import LINEAR_RATE, TabularOrLinear
from rlsuite_agents.td.episodes import Episodes
from rlsuite_agents.td.exploration import Explorer, Mask, allowed_value
from rlsuite_agents.td.history import History
from rlsuite_agents.td.policy import ValuePolicy, as_batch
from rlsuite_agents.td.values import LARGEST_ERROR, Values, add_step, value_of


@kernel_methods
class Baseline(NamedTuple):
    """State values, on the same slots as the policy's preferences."""

    values: Values
    rate: float
    is_used: bool
    is_mean: bool  # a table's, with step sizes by visits

    def value(self, slot: int) -> float:
        return value_of(self.values, slot, 0) if self.is_used else 0.0

    def learn(self, slot: int, total: float, rate_factor: float) -> float:
        """Move towards a return, and give that return's advantage."""
        advantage = total - self.value(slot)
        if not (self.is_used and abs(advantage) < LARGEST_ERROR):
            return advantage
        step = self.rate * rate_factor * self.values.visit(slot, 0)
        add_step(self.values, slot, 0, step * advantage)
        # As in the gradient bandit, a state's first return is its own baseline.
        is_first = self.is_mean and self.values.step_size(self.values.feature(slot, 0)[0], 0) == 1
        return 0.0 if is_first else advantage


@kernel_methods
class PolicyGradient(NamedTuple):
    preferences: Values
    baseline: Baseline
    episodes: Episodes
    masks: np.ndarray  # (time, env, action)
    explorer: Explorer
    history: History
    gamma: float

    def start(self, env: int, observation: Any, mask: Mask) -> int:
        slot = self.history.slot(env, 0)
        if not self.preferences.remember(slot, observation, mask):
            return BAD_OBSERVATION
        return self.act(env, slot, mask)

    def step(
        self,
        env: int,
        reward: float,
        observation: Any,
        mask: Mask,
        terminated: bool,
        truncated: bool,
    ) -> int:
        slot, ended = self.history.advance(env, reward), terminated or truncated
        self.episodes.add(self.preferences, self.history, env, reward)
        if not terminated and not self.preferences.remember(slot, observation, mask):
            return BAD_OBSERVATION
        if ended and not self.learn(env, slot, 0.0 if terminated else self.baseline.value(slot)):
            return DIVERGED
        self.explorer.clock.tick(ended)
        return 0 if ended else self.act(env, slot, mask)

    def act(self, env: int, slot: int, mask: Mask) -> int:
        q = self.preferences.at(slot)
        for each in range(len(q)):
            is_allowed = allowed_value(q, mask, each) > -math.inf
            self.masks[self.episodes.lengths[env], env, each] = is_allowed
        action = self.explorer.choose(q, mask)
        self.history.actions[slot] = action
        return action

    def learn(self, env: int, slot: int, last_value: float) -> bool:
        """theta += alpha * gamma^t * (G - baseline) * grad ln pi(a | s), step by step."""
        preferences, episodes, clock = self.preferences, self.episodes, self.explorer.clock
        rate = clock.learning_rate()
        for time in range(episodes.sum_rewards(env, self.gamma, last_value)):
            action = episodes.recall(preferences, slot, time, env)
            advantage = self.baseline.learn(slot, episodes.returns[time, env], clock.rate_factor())
            if not abs(advantage) < LARGEST_ERROR:
                return False
            probabilities = self.explorer.probabilities(preferences.at(slot), self.masks[time, env])
            step = rate * preferences.visit(slot, action) * advantage
            for other in range(len(probabilities)):
                add_step(
                    preferences, slot, other, step * ((other == action) - probabilities[other])
                )
            rate *= self.gamma
        return True


class Reinforce(TabularOrLinear):
    """A softmax policy, moved up the gradient of its return after each episode.

    `weights` holds the preferences. On a bandit this is the gradient bandit algorithm.
    """

    exploration, temperature, exploration_decay, initial_q = "softmax", 1.0, None, 0.0
    baseline: bool
    baseline_learning_rate: float | None

    def __init__(
        self,
        policy: str | type[ValuePolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule = 0.01,
        *,
        gamma: float = 0.99,
        baseline: bool = True,
        baseline_learning_rate: float | None = None,
        features: FeatureSpec = None,
        visit_scale: float = 50.0,
        learning_rate_decay: float | None = None,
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
        :param learning_rate: the policy's step size: a constant or a schedule.
        :param gamma: the discount.
        :param baseline: learn state values, and subtract them from the returns.
        :param baseline_learning_rate: their step size. None falls with visits in a table, and is
            0.1 with features.
        :param features: for "LinearPolicy", as `LinearSARSA` takes them.
        :param visit_scale: c in the baseline's step size c / (c - 1 + visits). 1 gives the sample
            average.
        :param learning_rate_decay: a factor on both step sizes after each episode.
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

    def state_values(self, observations: Any) -> np.ndarray:
        """The baseline's value of each observation. Without a baseline, zeros."""
        batch, _ = as_batch(observations, self.observation_space)
        if self._has_table():
            return self.policy.array("baseline")[self.policy.index.rows(batch), 0]
        return self.policy.outputs("baseline", batch)[:, 0]

    def _setup_model(self) -> None:
        super()._setup_model()
        self.policy.add_array("baseline", (len(self.weights), 1))
        if self._has_table():
            self.policy.add_array("baseline_visits", (len(self.weights), 1), np.int64)

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.learning_rate is None or self.exploration != "softmax":
            raise ValueError("Reinforce is a softmax policy, and needs a learning_rate")

    def _needs_own_actions(self) -> bool:
        return True

    def _make_learner(self, values: Any, explorer: Explorer, history: History) -> Learner:
        memory, episodes = self.run_state.memory, self._episodes(values)
        shape = (len(episodes.returns) + 1, self.n_envs, self.n_actions)
        masks = memory.growing("episode_masks", shape, np.bool_)
        baseline = self._baseline(values._replace(weights=self.policy.array("baseline")))
        return PolicyGradient(values, baseline, episodes, masks, explorer, history, self.gamma)

    def _baseline(self, values: Any) -> Baseline:
        rate = self.baseline_learning_rate
        is_mean = rate is None and self._has_table()
        if self._has_table():
            visits = self.policy.array("baseline_visits")
            values = values._replace(visits=visits, visit_scale=self.visit_scale * is_mean)
        usual = 1.0 if is_mean else LINEAR_RATE
        return Baseline(values, usual if rate is None else rate, self.baseline, is_mean)

    def _waits_for_returns(self) -> bool:
        return True
