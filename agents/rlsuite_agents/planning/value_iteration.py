"""Value iteration (Bellman, 1957), with each sweep made in place."""

from typing import Any

import numpy as np

from gym_rlsuite.exact.bellman import largest_size
from gym_rlsuite.exact.planner import Planner
from rlsuite_agents.planning.agent import PlanningAgent


class ValueIteration(PlanningAgent):
    """V(s) <- max over a of r(s, a) + gamma * E[V(s')]. The plan is V.

    :param threshold: also stop once a sweep changes no value by this much. That bounds the
        change, not the error, which can be gamma / (1 - gamma) times as large.
    """

    def __init__(self, *args: Any, threshold: float = 0.0, **kwargs: Any) -> None:
        self.threshold = threshold
        super().__init__(*args, **kwargs)

    @property
    def converged(self) -> bool:
        return super().converged or self.residual < self.threshold

    def _first_plan(self, planner: Planner) -> np.ndarray:
        if planner.sweeps_bound_error:
            return planner.initial_values(0.0)
        # A loop that costs nothing would keep a value that starts too high for ever.
        return planner.initial_values(-largest_size(np.minimum(planner.optimum, 0)))

    def _sweep(self, planner: Planner, plan: np.ndarray) -> tuple[np.ndarray, float, float]:
        change, error = planner.sweep(plan, np.empty(planner.n_states, np.int64))
        if not planner.sweeps_bound_error:  # so measure it instead
            is_finite = np.isfinite(plan)
            error = largest_size(plan[is_finite] - planner.optimum[is_finite])
        return plan, change, error
