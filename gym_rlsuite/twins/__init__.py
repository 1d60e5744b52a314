"""Compiled twins of envs, and finding out whether one may stand in for an env."""

from gym_rlsuite.twins.inspection import Inspection, SubEnv, inspect_env
from gym_rlsuite.twins.registry import register_twin, twin_of
from gym_rlsuite.twins.twin import Twin

__all__ = ["Inspection", "SubEnv", "Twin", "inspect_env", "register_twin", "twin_of"]
