"""Exact answers for finite environments: the optimum, and any policy's return and regret."""

from gym_rlsuite.dynamics import RESTART
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.exact.envs import Task, has_model, model_of
from gym_rlsuite.exact.optimum import Solution, optimal_return, solve
from gym_rlsuite.exact.regret import Diagnosis, Evaluation, diagnose, evaluate, policy_return
from gym_rlsuite.mdp import FiniteMDP

__all__ = [
    "RESTART",
    "Diagnosis",
    "Evaluation",
    "FiniteEnv",
    "FiniteMDP",
    "Solution",
    "Task",
    "diagnose",
    "evaluate",
    "has_model",
    "model_of",
    "optimal_return",
    "policy_return",
    "solve",
]
