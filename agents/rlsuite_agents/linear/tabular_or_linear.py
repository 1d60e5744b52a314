"""The base of the agents that take "TabularPolicy" as well as "LinearPolicy"."""

from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.policies import BasePolicy

from rlsuite_agents.files.model_file import family_of
from rlsuite_agents.linear.agent import LinearAgent
from rlsuite_agents.linear.policy import LinearPolicy
from rlsuite_agents.tabular.policy import TabularPolicy, listed_observations

LINEAR_RATE = 0.1
"""In place of a step size that falls with visits, which features do not count."""


class TabularOrLinear(LinearAgent):
    """A table is the case of one feature for each state: `weights` is then (states, actions)."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "TabularPolicy": TabularPolicy,
        "LinearPolicy": LinearPolicy,
    }
    policy: Any

    @property
    def q_table(self) -> np.ndarray:
        """With a table, the `weights`. Writing into it changes the model."""
        if not self._has_table() or self._columns() is not self.action_space:
            raise AttributeError(f"This {type(self).__name__} has no Q-table: see its weights")
        return self.weights

    @property
    def visits(self) -> np.ndarray:
        """With a table, how often each weight has been updated."""
        if not self._has_table():
            raise AttributeError('Only "TabularPolicy" counts visits')
        return self.policy.array("visits").reshape(self.weights.shape)

    def _setup_model(self) -> None:
        if self._has_table():
            self.policy_kwargs = listed_observations(self) | dict(self.policy_kwargs or {})
        super()._setup_model()

    def _usual_rate(self) -> float | None:
        return None if self._has_table() else LINEAR_RATE

    def _check_settings(self) -> None:
        if self.features is not None and self._has_table():
            raise ValueError('features need "LinearPolicy", not "TabularPolicy"')
        super()._check_settings()
        if self.update is not None or self.rule is not family_of(type(self)).rule:  # type: ignore[attr-defined]
            raise ValueError(f"The rule of {type(self).__name__} cannot be replaced")
