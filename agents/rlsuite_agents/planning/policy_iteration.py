"""Policy iteration (Howard, 1960)."""

from contextlib import suppress
from typing import Any, Literal

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv

from gym_rlsuite.exact import FiniteMDP, model_of
from gym_rlsuite.exact.bellman import START, largest_size
from gym_rlsuite.exact.linear import IllConditioned
from gym_rlsuite.exact.optimum import by_row
from gym_rlsuite.exact.planner import Planner
from gym_rlsuite.exact.policies import choices_of
from rlsuite_agents.core.settings import Device
from rlsuite_agents.planning.agent import PlanningAgent
from rlsuite_agents.tabular.policy import TabularPolicy, rows_of

_SCOUTING_SWEEPS = 2


class PolicyIteration(PlanningAgent):
    """A timestep solves for the policy's values exactly, and then makes the policy greedy."""

    initial_policy: Any
    _policies: list[np.ndarray]
    _rows: np.ndarray

    _fixed_settings = ("policy_kwargs", "initial_policy")

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str | None,
        *,
        gamma: float = 0.99,
        tolerance: float = 1e-9,
        initial_policy: Any = None,
        fused: bool | Literal["auto"] = "auto",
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
        :param gamma: the discount.
        :param tolerance: `learn` returns once no value can be further than this from the optimum.
        :param initial_policy: one action for each state, in any form that `exact` takes.
        :param fused: accepted as the learners accept it. Sweeps are always compiled.
        :param tensorboard_log: a folder for TensorBoard's logs.
        :param policy_kwargs: more arguments for the policy's class.
        :param verbose: 1 prints the logs.
        :param seed: of all that is random. Without one, a seed is drawn and kept in `seed`.
        :param device: accepted for SB3's sake. This agent runs on the CPU.
        :param _init_setup_model: False leaves the policy unmade, for `load`.
        """
        self._construct(locals())

    @property
    def policies(self) -> list[np.ndarray]:
        """Each policy on the way, from the first to the present one, as an action by row."""
        return [each.astype(np.int64) + self._policy.action_space.start for each in self._policies]

    def _setup_model(self) -> None:
        if self.initial_policy is not None and self.env is not None:
            mdp = model_of(self.env, time_limit=False).mdp
            self.initial_policy = self._actions_by_row(mdp) + mdp.first_action
        super()._setup_model()
        self._policies = []

    def _actions_by_row(self, mdp: FiniteMDP) -> np.ndarray:
        """Those of `initial_policy`, counted from 0."""
        try:
            actions, weights = choices_of(self.initial_policy, mdp, deterministic=True)
        except ValueError as error:
            raise ValueError(f"initial_policy is no policy for this env. {error}") from error
        if (weights.max(axis=1) < 1).any():
            raise ValueError("initial_policy must give one action for each state, not several")
        return by_row(mdp, actions[np.arange(mdp.n_states), weights.argmax(axis=1)], 0)

    def _planner_for(self, mdp: FiniteMDP) -> Planner:
        problem, planner = self._problem, super()._planner_for(mdp)
        self._rows = rows_of(mdp, self.policy.index)
        if self._problem != problem:
            self._policies = []
            self._note(self._plan)
        return planner

    def _note(self, plan: np.ndarray) -> None:
        actions = np.zeros(
            len(self._policy.q_table), np.min_scalar_type(self._policy.action_space.n)
        )
        actions[self._rows] = plan
        if not (self._policies and np.array_equal(self._policies[-1], actions)):
            self._policies.append(actions)

    def _first_plan(self, mdp: FiniteMDP, planner: Planner) -> np.ndarray:
        if self.initial_policy is not None:
            plan = self._actions_by_row(mdp)[mdp.rows]
            if mdp.action_mask is not None:  # what it says in states that only end is of no account
                is_masked = ~mdp.action_mask[np.arange(mdp.n_states), plan]
                if is_masked[mdp.decision_states].any():
                    raise ValueError("initial_policy takes an action that the env's mask forbids")
                plan[is_masked] = mdp.action_mask[is_masked].argmax(axis=1)
            return plan
        values = planner.pessimistic_values()
        if planner.gamma == 1:  # the first policy must finish, and in a time that floats can hold
            for _ in range(_SCOUTING_SWEEPS):
                planner.sweep(values, np.empty(planner.n_states, np.int64))
        return planner.first_policy(values)

    def _sweep(self, planner: Planner, plan: np.ndarray) -> tuple[np.ndarray, float, float]:
        if plan.min() < 0:  # files of release 0.1 mark the states that come to rest so
            plan[plan < 0] = planner.optimal_policy[plan < 0]
        values = None
        with suppress(IllConditioned):
            values = planner.evaluate(plan, slow=False)
            improved = planner.improve(plan, values)
            if not np.array_equal(improved, plan):
                plan[:] = improved
                self._note(plan)
                is_finite = np.isfinite(values[:START])
                best = planner.action_values(values).max(axis=1)
                residual = largest_size(best[is_finite] - values[:START][is_finite])
                return values, residual or np.inf, planner.error(values)
        # Gains too small for floats to see can still add up, so the solver has the last word.
        if values is None or planner.error(values) > self.tolerance:
            self._note(planner.optimal_policy)
        plan[:] = planner.optimal_policy
        return planner.optimum, 0.0, 0.0

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"policies": self._policies}

    def _restore(self, state: dict[str, Any], force_reset: bool) -> None:
        super()._restore(state, force_reset)
        self._policies = list(state.get("policies", ()))
