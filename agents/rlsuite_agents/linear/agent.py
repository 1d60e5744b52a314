"""The base of the linear agents, and the two that share their rules with the tabular ones."""

import dataclasses
import functools
import math
from typing import Any, ClassVar, Literal

import numpy as np
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from rlsuite_agents.core.settings import FINAL_EPS, Device
from rlsuite_agents.linear.compiling import CompiledFeatures
from rlsuite_agents.linear.counted import Counted
from rlsuite_agents.linear.features import Bounded, FeatureSpec, OneHot, as_features
from rlsuite_agents.linear.policy import LinearPolicy
from rlsuite_agents.tabular.q_learning import QLearningRule
from rlsuite_agents.tabular.sarsa import SarsaRule
from rlsuite_agents.td.agent import ValueAgent
from rlsuite_agents.td.history import History
from rlsuite_agents.td.values import Values


class LinearAgent(ValueAgent):
    """Action values are a weighted sum of features."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"LinearPolicy": LinearPolicy}
    policy: LinearPolicy
    features: Any

    @property
    def weights(self) -> np.ndarray:
        """(features, actions). Writing into it changes the model."""
        return self.policy.array("weights")

    def _setup_model(self) -> None:
        self.policy_kwargs = dict(self.policy_kwargs or {})
        self.features = self.policy_kwargs.pop("features", self.features)
        if self._relies_on_stale_bounds():
            unbounded = {"low": -math.inf, "high": math.inf}
            self.features = dataclasses.replace(self._resolved_features(), **unbounded)
        if self.learning_rate is None:
            self.learning_rate = self._usual_rate()
        super()._setup_model()

    def _usual_rate(self) -> float | None:
        """For a model that is made with no `learning_rate`. None counts visits."""
        return None if isinstance(self._resolved_features(), OneHot) else 0.2

    def _values(self, history: History) -> Values:
        values = super()._values(history)
        if self._has_table() or not self._counts_visits():
            return values
        visits = self._memory.array("visits", self.weights.shape, np.int64)
        return Counted(values, values.weights, visits)

    def _policy_arguments(self) -> dict[str, Any]:
        features = {} if self._has_table() else {"features": self.features}
        return super()._policy_arguments() | features

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.learning_rate is None and self._usual_rate() is not None:
            raise ValueError("These features count no visits: give learning_rate a number")
        if self._relies_on_stale_bounds():
            raise ValueError(
                "VecNormalize rescales observations but not the bounds that these features took "
                "from the space. Make the model on the normalized env, or give them low= and high=."
            )

    def _resolved_features(self) -> Any:
        if hasattr(self, "policy"):
            return self.policy.features
        return as_features(self.features, self.observation_space)

    def _relies_on_stale_bounds(self) -> bool:
        normalizer = self._vec_normalize_env
        if normalizer is None or not normalizer.norm_obs or self._has_table():
            return False
        features = self._resolved_features()
        return isinstance(features, Bounded) and (features.low is None or features.high is None)

    def _compile_own_code(self, is_wanted: bool) -> None:
        policy = self.policy
        if callable(features := getattr(policy, "features", None)):
            size, space = policy.layout.n_features, policy.observation_space
            make = functools.partial(CompiledFeatures, features, space, size)
            is_wanted = is_wanted and not self._why_python()
            self._own_code.compile("the feature function", make if is_wanted else None)
            policy.own_code = self._own_code


class LinearTD(LinearAgent):
    """Linear values with one-step returns, n-step returns or eligibility traces."""

    def __init__(
        self,
        policy: str | type[LinearPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        features: FeatureSpec = None,
        gamma: float = 0.99,
        n_steps: int = 1,
        trace_decay: float = 0.0,
        replacing_traces: bool = True,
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
        device: Device = "cpu",
        _init_setup_model: bool = True,
    ) -> None:
        """
        :param policy: "LinearPolicy", or a subclass of it.
        :param env: a Gymnasium env, its id, or one of SB3's VecEnvs.
        :param learning_rate: a constant or a schedule. The active features share it, so 1 corrects
            an error whole. None falls with visits on one-hot features, and is 0.2 on others.
        :param features: `Tiles`, `Bins`, `Fourier` or `OneHot`; one of their names; a dict with a
            "kind" and its arguments; or a function from an observation to a vector. The default is
            tiles on a `Box` and one-hot on a discrete space.
        :param gamma: the discount.
        :param n_steps: the rewards summed before bootstrapping.
        :param trace_decay: lambda of the eligibility traces. 0 means none.
        :param replacing_traces: cap each trace at 1, where features are 0 or 1.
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


class LinearQLearning(LinearTD):
    """Semi-gradient Q-learning."""

    rule = QLearningRule()


class LinearSARSA(LinearTD):
    """Semi-gradient SARSA (Sutton and Barto 2018, section 10.1)."""

    rule = SarsaRule()
