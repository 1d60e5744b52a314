"""The base of the tabular learners, and of a user's own rule."""

import contextlib
from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.policies import BasePolicy

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.rows import ListedRows
from gym_rlsuite.twins import Twin
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.loops.copies import copies_of
from rlsuite_agents.tabular.own_rule import OwnRule
from rlsuite_agents.tabular.policy import Table, TabularPolicy, listed_observations
from rlsuite_agents.td.agent import ValueAgent
from rlsuite_agents.td.history import History


class TabularAgent(ValueAgent):
    """For a rule of your own, subclass this and define `update(self, step: Transition)`.

    :param learning_rate: a constant, a schedule, or None for a step size that falls with visits.
    :param visit_scale: c in that step size, c / (c - 1 + visits). 1 gives the sample average.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"TabularPolicy": TabularPolicy}
    policy: TabularPolicy
    _largest_learning_rate = 1.0

    def __init__(self, *args: Any, visit_scale: float = 50.0, **kwargs: Any) -> None:
        self.visit_scale = visit_scale
        super().__init__(*args, **kwargs)

    @property
    def q_table(self) -> np.ndarray:
        """(states, actions). Writing to it changes the model."""
        return self.policy.q_table

    @q_table.setter
    def q_table(self, table: np.ndarray) -> None:
        self.policy.q_table[:] = table

    @property
    def visits(self) -> np.ndarray:
        """(states, actions): how often each value has been updated from real experience."""
        return self.policy.array("visits")

    def greedy_actions(self, rows: np.ndarray) -> np.ndarray:
        return self.policy.greedy_actions(rows)

    def _setup_model(self) -> None:
        self.policy_kwargs = listed_observations(self) | self.policy_kwargs
        super()._setup_model()

    def _reset_env(self) -> None:
        super()._reset_env()
        assert self.env is not None
        # Masks that are known ahead keep `predict` lawful in states that training never meets.
        if "action_mask" in self.env.unwrapped.reset_infos[0]:
            with contextlib.suppress(ValueError):
                mdp = copies_of(self.env)[0].twin.mdp
                if mdp is not None and mdp.action_mask is not None:
                    self.policy.array("masked")[mdp.rows] = ~mdp.action_mask

    def _adapt(self, twin: Twin) -> Dynamics:
        if twin.mdp is None:
            raise ValueError("a table can be fused only with a finite model")
        index = self.policy.index
        is_listed = isinstance(index, ListedRows)
        rows = index.rows(twin.mdp.observations) if is_listed else twin.mdp.rows
        return twin.mdp.dynamics._replace(observations=rows)

    def _values(self, history: History) -> Table:
        table = self.policy.values(self._episode_memory, len(history.actions))
        return table._replace(visit_scale=self.visit_scale if self.learning_rate is None else 0.0)

    def _why_not_fused(self) -> str | None:
        return f"{type(self).__name__}.update is plain Python" if hasattr(self, "update") else None

    def _build_learner(self) -> Learner:
        if hasattr(self, "update"):
            history = History.create(self._episode_memory, self.n_envs, 1)
            return OwnRule(self.update, self._values(history), self._explorer(), history)
        return self._rule_learner()
