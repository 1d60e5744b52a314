"""Policy iteration (Howard, 1960)."""

import numpy as np

from gym_rlsuite.exact.bellman import START, error_bound, largest_size
from gym_rlsuite.exact.planner import Planner
from rlsuite_agents.planning.agent import PlanningAgent

_SCOUTING_SWEEPS = 2


class PolicyIteration(PlanningAgent):
    """A timestep solves for the policy's values exactly, then makes it greedy. It is the plan."""

    def _first_plan(self, planner: Planner) -> np.ndarray:
        values = planner.pessimistic_values()
        if planner.gamma == 1:  # the first policy must finish, and in a time that floats can hold
            for _ in range(_SCOUTING_SWEEPS):
                planner.sweep(values, np.empty(planner.n_states, np.int64))
        return planner.first_policy(values)

    def _sweep(self, planner: Planner, plan: np.ndarray) -> tuple[np.ndarray, float, float]:
        values = planner.evaluate(plan)
        improved = planner.improve(plan, values)
        if np.array_equal(improved, plan):
            return values, 0.0, 0.0
        plan[:] = improved
        is_finite = np.isfinite(values[:START])
        best = planner.action_values(values).max(axis=1)
        residual = largest_size(best[is_finite] - values[:START][is_finite])
        return values, residual, residual + error_bound(residual, self.gamma, planner.cost, values)
