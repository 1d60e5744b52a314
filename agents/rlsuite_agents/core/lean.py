"""SB3's `DummyVecEnv` and `Monitor` for one bare env, without their copies and growing lists."""

import copy
import time
from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

KEPT_EPISODES = 100


class LeanMonitor(Monitor):
    """Keeps counters and the last 100 episodes, so that memory stays flat."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.running_return, self.running_length = 0.0, 0
        for name in ("episode_returns", "episode_lengths", "episode_times"):
            setattr(self, name, deque(maxlen=KEPT_EPISODES))

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self.running_return, self.running_length, self.needs_reset = 0.0, 0, False
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self.needs_reset:
            raise RuntimeError("Tried to step an environment that needs reset")
        result = _, reward, terminated, truncated, info = self.env.step(action)
        self.running_return += float(reward)
        self.running_length += 1
        self.total_steps += 1
        if terminated or truncated:
            self.needs_reset = True
            seconds = time.time() - self.t_start
            self.episode_returns.append(self.running_return)
            self.episode_lengths.append(self.running_length)
            self.episode_times.append(seconds)
            info["episode"] = episode_info(self.running_return, self.running_length, seconds)
        return result

    def get_episode_rewards(self) -> list[float]:
        return list(self.episode_returns)

    def get_episode_lengths(self) -> list[int]:
        return list(self.episode_lengths)

    def get_episode_times(self) -> list[float]:
        return list(self.episode_times)


class LeanVecEnv(DummyVecEnv):
    """One env. It returns new arrays rather than deep copies of buffers."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__([lambda: env])
        self._dtype = env.observation_space.dtype

    def step_alone(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        """A step of SB3's kind, but with no arrays around its results."""
        env = self.envs[0]
        observation, reward, terminated, truncated, info = env.step(action)
        # An env may hand out one dictionary or array again and again.
        info = {**info, "TimeLimit.truncated": truncated and not terminated}
        if terminated or truncated:
            info["terminal_observation"] = copy.deepcopy(observation)
            observation, self.reset_infos[0] = env.reset()
            return observation, reward, True, info
        return observation, reward, False, info

    def batch(self, observation: Any) -> Any:
        if self._dtype is not None:
            return np.array([observation], self._dtype)
        self._save_obs(0, observation)
        return self._obs_from_buf()

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observation, reward, done, info = self.step_alone(self.actions[0])
        return self.batch(observation), np.array([reward], np.float32), np.array([done]), [info]


def episode_info(episode_return: float, length: int, seconds: float) -> dict[str, Any]:
    """An episode as `Monitor` reports it."""
    return {"r": round(episode_return, 6), "l": length, "t": round(seconds, 6)}
