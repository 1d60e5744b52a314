"""The base of the linear agents, and the two that share their rules with the tabular ones."""

import dataclasses
import math
from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from rlsuite_agents.linear.features import Bounded, as_features
from rlsuite_agents.linear.policy import LinearPolicy
from rlsuite_agents.tabular.q_learning import QLearningRule
from rlsuite_agents.tabular.sarsa import SarsaRule
from rlsuite_agents.td.agent import TDAgent, ValueAgent


class LinearAgent(ValueAgent):
    """Action values are a weighted sum of features.

    :param learning_rate: shared among the active features, so 1 corrects an error whole.
    :param features: `Tiles`, `Bins`, `Fourier` or `OneHot`; one of their names; a dict with a
        "kind" and its arguments; or a function from an observation to a vector. The default is
        tiles on a `Box` and one-hot on a discrete space.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"LinearPolicy": LinearPolicy}
    policy: LinearPolicy

    def __init__(
        self,
        policy: str | type[LinearPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule = 0.2,
        *,
        features: Any = None,
        **kwargs: Any,
    ) -> None:
        self.features = features
        super().__init__(policy, env, learning_rate, **kwargs)

    @property
    def weights(self) -> np.ndarray:
        """(features, actions). Writing into it changes the model."""
        return self.policy.array("weights")

    def _setup_model(self) -> None:
        self.policy_kwargs = dict(self.policy_kwargs)
        self.features = self.policy_kwargs.pop("features", self.features)
        if self._relies_on_stale_bounds():
            unbounded = {"low": -math.inf, "high": math.inf}
            self.features = dataclasses.replace(self._resolved_features(), **unbounded)
        super()._setup_model()

    def _policy_arguments(self) -> dict[str, Any]:
        return super()._policy_arguments() | {"features": self.features}

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.learning_rate is None:
            raise ValueError("A linear agent counts no visits: give learning_rate a number")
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
        if self._vec_normalize_env is None or not self._vec_normalize_env.norm_obs:
            return False
        features = self._resolved_features()
        return isinstance(features, Bounded) and (features.low is None or features.high is None)

    def _why_not_fused(self) -> str | None:
        return "the feature function is plain Python" if callable(self.features) else None


class LinearQLearning(LinearAgent, TDAgent):
    """Semi-gradient Q-learning."""

    rule = QLearningRule()


class LinearSARSA(LinearAgent, TDAgent):
    """Semi-gradient SARSA (Sutton and Barto 2018, section 10.1)."""

    rule = SarsaRule()
