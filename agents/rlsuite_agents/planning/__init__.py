"""Agents that solve the exact model instead of playing."""

from rlsuite_agents.planning.policy_iteration import PolicyIteration
from rlsuite_agents.planning.value_iteration import ValueIteration

__all__ = ["PolicyIteration", "ValueIteration"]
