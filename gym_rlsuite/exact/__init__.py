"""Exact answers for finite environments: the optimum, and any policy's return and regret.

To read the source, begin with `optimum` and `regret`. `planner` finds an optimum, by sweeps
(`bellman`) where they have an error bound, and else by `solver`. `play` evaluates a policy.
"""

from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.exact.envs import Task, has_model, model_of
from gym_rlsuite.exact.gain import optimal_gain, policy_gain
from gym_rlsuite.exact.hidden import HiddenState
from gym_rlsuite.exact.optimum import optimal_return, solve
from gym_rlsuite.exact.regret import (
    action_values,
    diagnose,
    evaluate,
    policy_return,
    scoring_gamma,
    state_values,
)
from gym_rlsuite.exact.results import Diagnosis, Evaluation, Solution
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.mdp_forms import RESTART

__all__ = [
    "RESTART",
    "Diagnosis",
    "Evaluation",
    "FiniteEnv",
    "FiniteMDP",
    "HiddenState",
    "Solution",
    "Task",
    "action_values",
    "diagnose",
    "evaluate",
    "has_model",
    "model_of",
    "optimal_gain",
    "optimal_return",
    "policy_gain",
    "policy_return",
    "scoring_gamma",
    "solve",
    "state_values",
]
