"""Compiled agents for Stable-Baselines3's `learn()`."""

from rlsuite_agents.callbacks.count_bonus import CountBonusCallback
from rlsuite_agents.callbacks.greedy_test import GreedyTestCallback
from rlsuite_agents.callbacks.regret import RegretCallback
from rlsuite_agents.core.learner import NotFiniteError
from rlsuite_agents.deep.buffer import PrioritizedReplayBuffer
from rlsuite_agents.deep.dqn import PERDoubleDQN
from rlsuite_agents.deep.layers import RandomFourierFeatures
from rlsuite_agents.deep.rainbow import Rainbow
from rlsuite_agents.linear.actor_critic import LinearActorCritic
from rlsuite_agents.linear.agent import LinearQLearning, LinearSARSA
from rlsuite_agents.linear.differential_sarsa import DifferentialSARSA
from rlsuite_agents.linear.features import Bins, Fourier, OneHot, Tiles
from rlsuite_agents.linear.policy import LinearPolicy
from rlsuite_agents.linear.reinforce import Reinforce
from rlsuite_agents.loading import load
from rlsuite_agents.loops.pacing import PacedCallback
from rlsuite_agents.planning import PolicyIteration, ValueIteration
from rlsuite_agents.prediction.agent import PredictionAgent
from rlsuite_agents.prediction.monte_carlo import MonteCarloPrediction
from rlsuite_agents.prediction.td import TDPrediction
from rlsuite_agents.probes import check_agent
from rlsuite_agents.repeats import repeat
from rlsuite_agents.reruns import Reruns
from rlsuite_agents.tabular.agent import TabularAgent
from rlsuite_agents.tabular.double_q import DoubleQLearning
from rlsuite_agents.tabular.dyna_q import DynaQ
from rlsuite_agents.tabular.expected_sarsa import ExpectedSARSA
from rlsuite_agents.tabular.monte_carlo import MonteCarlo
from rlsuite_agents.tabular.own_rule import Transition
from rlsuite_agents.tabular.policy import TabularPolicy
from rlsuite_agents.tabular.prioritized_sweeping import PrioritizedSweeping
from rlsuite_agents.tabular.q_learning import QLearning
from rlsuite_agents.tabular.sarsa import SARSA

__all__ = [
    "SARSA",
    "Bins",
    "CountBonusCallback",
    "DifferentialSARSA",
    "DoubleQLearning",
    "DynaQ",
    "ExpectedSARSA",
    "Fourier",
    "GreedyTestCallback",
    "LinearActorCritic",
    "LinearPolicy",
    "LinearQLearning",
    "LinearSARSA",
    "MonteCarlo",
    "MonteCarloPrediction",
    "NotFiniteError",
    "OneHot",
    "PERDoubleDQN",
    "PacedCallback",
    "PolicyIteration",
    "PredictionAgent",
    "PrioritizedReplayBuffer",
    "PrioritizedSweeping",
    "QLearning",
    "Rainbow",
    "RandomFourierFeatures",
    "RegretCallback",
    "Reinforce",
    "Reruns",
    "TDPrediction",
    "TabularAgent",
    "TabularPolicy",
    "Tiles",
    "Transition",
    "ValueIteration",
    "check_agent",
    "load",
    "repeat",
]
