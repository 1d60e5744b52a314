"""Gymnasium environments with exact answers. Importing this registers their ids."""

from gym_rlsuite.registry import ENV_IDS

__all__ = ["ENV_IDS"]
