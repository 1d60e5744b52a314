"""Tiny MDPs with known answers, each of which one bug makes an agent get wrong."""

from rlsuite_agents.probes.check import AgentCheckError, check_agent, run_probes
from rlsuite_agents.probes.report import Finding, Report

__all__ = ["AgentCheckError", "Finding", "Report", "check_agent", "run_probes"]
