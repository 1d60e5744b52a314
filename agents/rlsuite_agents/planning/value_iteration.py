"""Value iteration (Bellman, 1957)."""

from typing import Any, Literal

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv

from gym_rlsuite.exact.bellman import START, error_bound, largest_size, sweep
from gym_rlsuite.exact.planner import Planner
from gym_rlsuite.mdp import FiniteMDP
from rlsuite_agents.core.settings import Device
from rlsuite_agents.planning.agent import PlanningAgent
from rlsuite_agents.tabular.policy import TabularPolicy

_HOPELESS = 1000  # with an error this many times a sweep's change, the solver finishes the work


class ValueIteration(PlanningAgent):
    """V(s) <- max over a of r(s, a) + gamma * E[V(s')]."""

    threshold: float
    in_place: bool

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str | None,
        *,
        gamma: float = 0.99,
        tolerance: float = 1e-9,
        threshold: float = 0.0,
        in_place: bool = True,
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
        :param threshold: also stop once a sweep changes no value by this much. That bounds the
            change, not the error, which can be gamma / (1 - gamma) times as large.
        :param in_place: each backup uses the newest values. False makes synchronous sweeps from
            zero, so that k of them give the best return within k steps.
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
    def converged(self) -> bool:
        return super().converged or self.residual < self.threshold

    def _first_plan(self, mdp: FiniteMDP, planner: Planner) -> np.ndarray:
        if planner.gamma < 1 or not self.in_place:
            return planner.table.values(0.0)
        # A loop that costs nothing would keep a value that starts too high for ever.
        optimum = planner.optimum[:START]
        lowest = 0.0 if planner.sweeps_bound_error else -largest_size(np.minimum(optimum, 0))
        return planner.table.values(np.where(np.isin(optimum, [0, -np.inf]), optimum, lowest))

    def _sweep(self, planner: Planner, plan: np.ndarray) -> tuple[np.ndarray, float, float]:
        old, actions = plan if self.in_place else plan.copy(), np.empty(planner.n_states, np.int64)
        change = sweep(planner.table, planner.gamma, old, plan, actions)
        error = error_bound(change, planner.gamma, planner.cost, plan)
        is_measured = not planner.sweeps_bound_error or change == 0
        if is_measured:
            error = planner.error(plan)
        may_skip = self.in_place or change == 0  # an answer key needs every sweep as it is
        if is_measured and may_skip and error > max(self.tolerance, _HOPELESS * change):
            plan[:] = planner.optimum
            return plan, change, 0.0
        return plan, change, error
