"""Policy iteration (Howard, 1960)."""

from contextlib import suppress

import numpy as np

from gym_rlsuite.exact.bellman import START, largest_size
from gym_rlsuite.exact.linear import IllConditioned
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
        if plan.min() < 0:  # files of release 0.1 mark the states that come to rest so
            plan[plan < 0] = planner.optimal_policy[plan < 0]
        with suppress(IllConditioned):
            values = planner.evaluate(plan, slow=False)
            improved = planner.improve(plan, values)
            if not np.array_equal(improved, plan):
                plan[:] = improved
                is_finite = np.isfinite(values[:START])
                best = planner.action_values(values).max(axis=1)
                residual = largest_size(best[is_finite] - values[:START][is_finite])
                return values, residual or np.inf, planner.error(values)
        # Gains too small for floats to see can still add up, so the solver has the last word.
        plan[:] = planner.optimal_policy
        return planner.optimum, 0.0, 0.0
