"""Compiled agents for Stable-Baselines3's `learn()`."""

from rlsuite_agents.loading import load
from rlsuite_agents.tabular.agent import TabularAgent
from rlsuite_agents.tabular.expected_sarsa import ExpectedSARSA
from rlsuite_agents.tabular.own_rule import Transition
from rlsuite_agents.tabular.policy import TabularPolicy
from rlsuite_agents.tabular.q_learning import QLearning
from rlsuite_agents.tabular.sarsa import SARSA

__all__ = [
    "SARSA",
    "ExpectedSARSA",
    "QLearning",
    "TabularAgent",
    "TabularPolicy",
    "Transition",
    "load",
]
