"""SB3's `DummyVecEnv` and `Monitor` for one bare env, without their copies and growing lists."""

import copy
import time
from collections import deque
from typing import Any

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

KEPT_EPISODES = 100


class LeanMonitor(Monitor):
    """Keeps counters and the last 100 episodes, so that memory stays flat."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.running_return, self.running_length, self.n_resets = 0.0, 0, 0
        for name in ("episode_returns", "episode_lengths", "episode_times"):
            setattr(self, name, deque(maxlen=KEPT_EPISODES))

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self.running_return, self.running_length, self.needs_reset = 0.0, 0, False
        self.n_resets += 1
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
        self._is_array = env.observation_space.dtype is not None

    def step_alone(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        """A step of SB3's kind, with no arrays around it. In mid-episode `info` is the env's."""
        env = self.envs[0]
        observation, reward, terminated, truncated, info = env.step(action)
        if not (terminated or truncated):
            return observation, reward, False, info
        # An env may hand out one dictionary or array again and again.
        last = observation if type(observation) is int else copy.deepcopy(observation)
        info = {**info, "TimeLimit.truncated": not terminated, "terminal_observation": last}
        if info.get("action_mask") is not None:
            info["action_mask"] = copy.copy(info["action_mask"])
        observation, self.reset_infos[0] = env.reset()
        return observation, reward, True, info

    def batch(self, observation: Any) -> Any:
        if not self._is_array:
            self._save_obs(0, observation)
            return self._obs_from_buf()
        batch = self.buf_obs[None].copy()  # type: ignore[index]
        batch[0] = observation
        return batch

    def batch_step(self, observation: Any, reward: Any, done: bool, info: dict[str, Any]) -> Any:
        # Copying an array and filling it in takes half as long as making one.
        rewards, dones = self.buf_rews.copy(), self.buf_dones.copy()
        rewards[0], dones[0] = reward, done
        infos = [info if done else {**info, "TimeLimit.truncated": False}]
        return self.batch(observation), rewards, dones, infos

    def step_wait(self) -> Any:
        return self.batch_step(*self.step_alone(self.actions[0]))


def episode_infos(returns: list[float], lengths: list[int], seconds: float) -> list[dict[str, Any]]:
    """`episode_info` for episodes that share a time, with each distinct number rounded once."""
    rounded = {each: round(each, 6) for each in {seconds, *returns}}
    pairs = zip(returns, lengths, strict=True)
    return [{"r": rounded[each], "l": length, "t": rounded[seconds]} for each, length in pairs]


def episode_info(episode_return: float, length: int, seconds: float) -> dict[str, Any]:
    """An episode as `Monitor` reports it."""
    return {"r": round(episode_return, 6), "l": length, "t": round(seconds, 6)}
