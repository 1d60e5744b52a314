"""Value iteration (Bellman, 1957), with each sweep made in place."""

from typing import Any

import numpy as np

from gym_rlsuite.exact.bellman import START, largest_size
from gym_rlsuite.exact.planner import Planner
from rlsuite_agents.planning.agent import PlanningAgent

_HOPELESS = 1000  # with an error this many times a sweep's change, the solver finishes the work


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
        if planner.gamma < 1:
            return planner.table.values(0.0)
        # A loop that costs nothing would keep a value that starts too high for ever.
        optimum = planner.optimum[:START]
        lowest = 0.0 if planner.sweeps_bound_error else -largest_size(np.minimum(optimum, 0))
        return planner.table.values(np.where(np.isin(optimum, [0, -np.inf]), optimum, lowest))

    def _sweep(self, planner: Planner, plan: np.ndarray) -> tuple[np.ndarray, float, float]:
        change, error = planner.sweep(plan, np.empty(planner.n_states, np.int64))
        is_measured = not planner.sweeps_bound_error or change == 0
        if is_measured:
            error = planner.error(plan)
        if is_measured and error > max(self.tolerance, _HOPELESS * change):
            plan[:] = planner.optimum
            return plan, change, 0.0
        return plan, change, error
