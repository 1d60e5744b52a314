"""The base of the agents that take "TabularPolicy" as well as "LinearPolicy"."""

import math
from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.policies import BasePolicy

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.twins import Twin
from rlsuite_agents.files.model_file import family_of
from rlsuite_agents.linear.agent import LinearAgent
from rlsuite_agents.linear.policy import LinearPolicy
from rlsuite_agents.tabular.envs import forget_masks, learn_masks, observing_rows
from rlsuite_agents.tabular.policy import TabularPolicy, listed_observations
from rlsuite_agents.td.agent import ValueAgent
from rlsuite_agents.td.history import History

LINEAR_RATE = 0.1
"""In place of a step size that falls with visits, which features do not count."""


class TabularOrLinear(LinearAgent):
    """With a table, it skips what `LinearAgent` adds. `weights` is then (states, actions)."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "TabularPolicy": TabularPolicy,
        "LinearPolicy": LinearPolicy,
    }
    policy: Any
    visit_scale: float

    @property
    def _largest_learning_rate(self) -> float:  # type: ignore[override]
        return 1.0 if self._has_table() else math.inf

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
        if not self._has_table():
            super()._setup_model()
            return
        if self.features is not None:
            raise ValueError('features need "LinearPolicy", not "TabularPolicy"')
        self.policy_kwargs = listed_observations(self) | dict(self.policy_kwargs or {})
        ValueAgent._setup_model(self)

    def _usual_rate(self) -> float:
        return LINEAR_RATE

    def _policy_arguments(self) -> dict[str, Any]:
        return (ValueAgent if self._has_table() else LinearAgent)._policy_arguments(self)

    def _check_settings(self) -> None:
        (ValueAgent if self._has_table() else LinearAgent)._check_settings(self)
        if self.update is not None or self.rule is not family_of(type(self)).rule:  # type: ignore[attr-defined]
            raise ValueError(f"The rule of {type(self).__name__} cannot be replaced")

    def _why_not_fused(self) -> str | None:
        return None if self._has_table() else super()._why_not_fused()

    def _adapt(self, twin: Twin) -> Dynamics | str:
        return (
            observing_rows(twin, self.policy.index) if self._has_table() else super()._adapt(twin)
        )

    def _reset_env(self) -> None:
        super()._reset_env()
        if self._has_table() and self._columns() is self.action_space:
            forget_masks(self.policy, self.env, self.run_state.infos)
            learn_masks(self.policy, self.env)

    def _values(self, history: History) -> Any:
        values: Any = ValueAgent._values(self, history)
        return values._replace(visit_scale=self.visit_scale) if self._counts_visits() else values
