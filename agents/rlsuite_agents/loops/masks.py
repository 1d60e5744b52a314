"""Where a VecEnv keeps its action masks: in `info`, behind an `action_masks()` method, or both."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from gym_rlsuite.tabulation.renumbering import check_mask_numbering
from gym_rlsuite.twins.inspection import has_own_masks, inspect_env, wrappers_of

Mask = np.ndarray | None


class ActionMasks:
    def __init__(self, vec_env: VecEnv, n_actions: int, infos: dict[int, Any]) -> None:
        self.vec_env: Any = vec_env.unwrapped
        self.infos, self.shape = infos, (n_actions,)
        self.has_method = _has_method(self.vec_env)
        self.are_used = self.has_method or "action_mask" in self.vec_env.reset_infos[0]
        self._may_miss_masks = False  # those of last states, in other processes
        self._copies_infos = hasattr(self.vec_env, "step_alone")  # as a `LeanVecEnv` does
        if self.are_used and hasattr(self.vec_env, "envs"):
            check_mask_numbering(self.vec_env.envs[0])

    @property
    def is_lost_in_reset(self) -> bool:
        """Whether a step needs `asking_before_resets`. An env may refill one array for `info`."""
        is_lost = self.has_method or (self.are_used and not self._copies_infos)
        return is_lost and hasattr(self.vec_env, "envs")  # we cannot wrap a subprocess's env

    @contextlib.contextmanager
    def asking_before_resets(self) -> Iterator[None]:
        """Around a step, which then puts a copy of the mask in the `info` of a truncated episode.

        That episode's last state is bootstrapped from, and the VecEnv resets before it returns.
        """
        envs = self.vec_env.envs
        self.vec_env.envs = [_LastMask(env, self.has_method) for env in envs]
        try:
            yield
        finally:
            self.vec_env.envs = envs

    def at_start(self, env: int) -> Mask:
        info = self.vec_env.reset_infos[env]
        if self.are_used and not self.has_method and "action_mask" not in info:
            warnings.warn(
                'The env gives info["action_mask"] in step() but not in reset(), so an '
                "episode's first action may be any. Give it in both",
                stacklevel=1,
            )
        return self.after_step(env, info, False)

    def now(self, env: int) -> Mask:
        """In the middle of an episode. An env with a twin may have been stepped without `info`."""
        if self.are_used and (sub_envs := inspect_env(self.vec_env).sub_envs):
            return self.after_step(env, sub_envs[env].twin.info(), False)
        return self.after_step(env, self.infos.get(env, {}), False)

    def after_step(self, env: int, info: dict[str, Any], done: bool) -> Mask:
        """None as long as the env has never given a mask."""
        mask = info.get("action_mask")
        if mask is None and not self.are_used:
            return None
        if mask is None and self._may_miss_masks:
            _warn_if_truncated(self.vec_env, info)
        self.are_used, self.infos[env] = True, {"action_mask": mask}
        mask = np.ones(self.shape, bool) if mask is None else self._checked(mask)
        if self.has_method and not done:  # afterwards the method speaks of the next episode
            mask &= self._checked(*self.vec_env.env_method("action_masks", indices=env))
            self._may_miss_masks |= not (hasattr(self.vec_env, "envs") or mask.all())
        if True not in mask.tolist():
            if not done:
                raise ValueError("The env's action mask allows no action, but the episode goes on")
            return ~mask
        return mask

    def _checked(self, mask: Any) -> np.ndarray:
        mask = np.array(mask, bool)
        if mask.shape != self.shape:
            raise ValueError(f"An action mask must have shape {self.shape}, not {mask.shape}")
        return mask


class _LastMask(gym.Wrapper):
    def __init__(self, env: gym.Env, has_method: bool) -> None:
        super().__init__(env)
        self.has_method = has_method

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated and not terminated:
            asked = self.env.get_wrapper_attr("action_masks")() if self.has_method else None
            if masks := [each for each in (asked, info.get("action_mask")) if each is not None]:
                info = {**info, "action_mask": np.all(masks, axis=0)}
        return observation, reward, terminated, truncated, info


def _warn_if_truncated(vec_env: VecEnv, info: dict[str, Any]) -> None:
    if info.get("TimeLimit.truncated"):
        warnings.warn(
            f"{type(vec_env).__name__} resets an env before its action_masks() can be asked, so at "
            'a time limit the target may use forbidden actions: give info["action_mask"] too',
            stacklevel=1,
        )


def _has_method(vec_env: Any) -> bool:
    if not hasattr(vec_env, "envs"):
        return hasattr(vec_env, "has_attr") and vec_env.has_attr("action_masks")
    return any(map(has_own_masks, (*wrappers_of(vec_env.envs[0]), vec_env.envs[0].unwrapped)))
