"""Where a VecEnv keeps its action masks: in `info`, or behind an `action_masks()` method."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from gym_rlsuite.env import KernelEnv


class ActionMasks:
    def __init__(self, vec_env: VecEnv, n_actions: int, is_in_info: bool) -> None:
        self.vec_env = vec_env.unwrapped
        self.shape = (n_actions,)
        self.is_in_info = is_in_info

    @classmethod
    def of(cls, vec_env: VecEnv, n_actions: int) -> "ActionMasks | None":
        """None if the env, which must have been reset, has no masks."""
        if "action_mask" in vec_env.unwrapped.reset_infos[0]:
            return cls(vec_env, n_actions, is_in_info=True)
        if vec_env.has_attr("action_masks") and not _allows_everything(vec_env):
            return cls(vec_env, n_actions, is_in_info=False)
        return None

    def at_start(self, env: int) -> np.ndarray:
        return self.after_step(env, self.vec_env.reset_infos[env], False)

    def after_step(self, env: int, info: dict[str, Any], done: bool) -> np.ndarray:
        mask = None
        if self.is_in_info:
            mask = info.get("action_mask")
        elif not done:  # afterwards the method speaks of the next episode
            [mask] = self.vec_env.env_method("action_masks", indices=env)
        if mask is None:
            return np.ones(self.shape, bool)
        mask = np.ascontiguousarray(mask, bool)
        if mask.shape != self.shape:
            raise ValueError(f"An action mask must have shape {self.shape}, not {mask.shape}")
        if True not in mask.tolist():
            if not done:
                raise ValueError("The env's action mask allows no action, but the episode goes on")
            return ~mask
        return mask


def _allows_everything(vec_env: VecEnv) -> bool:
    """Our own envs have the method for MaskablePPO's sake, and put real masks in `info`."""
    [method] = vec_env.get_attr("action_masks", indices=0)
    return getattr(method, "__func__", None) is KernelEnv.action_masks
