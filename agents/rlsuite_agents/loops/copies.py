"""A VecEnv seen as copies of one compiled model, whose episodes can be read and written.

The fused loop moves episodes in and out of compiled code this way, and model files store them.
"""

import math
import time
import zlib
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecTransposeImage

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.twins import twin_of
from gym_rlsuite.wrappers import (
    CHECKERS,
    MONITORS,
    TIME_LIMITS,
    ShrinkingTimeLimit,
    type_name,
    wrappers_of,
)
from rlsuite_agents.core.lean import KEPT_EPISODES, LeanMonitor, LeanVecEnv, episode_info

_MODEL_CHECKSUMS: WeakKeyDictionary[FiniteMDP, int] = WeakKeyDictionary()


class EnvCopy:
    """One sub-environment with its wrappers. A `ValueError` says why it cannot be followed."""

    def __init__(self, env: gym.Env) -> None:
        self.env = env.unwrapped
        self.monitor: Any = None
        self.shrinking: Any = None
        self.limits: list[Any] = []
        for wrapper in wrappers_of(env):
            self._take(wrapper)
        self.twin = twin_of(self.env)
        fixed = [each._max_episode_steps for each in self.limits if each is not self.shrinking]
        self.fixed_limit = float(min(fixed, default=math.inf))
        self.keeps_every_reward = self.monitor and not isinstance(self.monitor, LeanMonitor)

    def _take(self, wrapper: Any) -> None:
        name = type(wrapper).__name__
        if type_name(wrapper) in TIME_LIMITS:
            self.limits.append(wrapper)
        elif type(wrapper) is ShrinkingTimeLimit and not self.limits:
            self.shrinking = wrapper
            self.limits.append(wrapper)
        elif type_name(wrapper) in MONITORS and not self.limits and not self.monitor:
            if wrapper.info_keywords or wrapper.reset_keywords:
                raise ValueError("the Monitor records keywords")
            self.monitor = wrapper
        elif type_name(wrapper) not in CHECKERS:
            raise ValueError(f"the wrapper {name} is not known to be safe there")

    def position(self) -> tuple[int, float]:
        """The steps and the return of the episode in progress, as far as anything counts them."""
        if self.keeps_every_reward:
            return len(self.monitor.rewards), sum(self.monitor.rewards)
        if self.monitor:
            return self.monitor.running_length, self.monitor.running_return
        steps = self.limits[0]._elapsed_steps if self.limits else None
        steps = getattr(self.env, "episode_steps", steps or 0)
        return steps, getattr(self.env, "episode_return", 0.0)

    def move_to(
        self, state: np.ndarray, steps: int, episode_return: float, last_rewards: list[float]
    ) -> None:
        """`last_rewards` are the rewards that the monitor has missed, or more than those."""
        self.twin.write(state, steps, episode_return)
        for limit in self.limits:
            limit._elapsed_steps = steps
        if self.keeps_every_reward:
            rewards = self.monitor.rewards + last_rewards
            self.monitor.rewards = rewards[len(rewards) - steps :]
        elif self.monitor:
            self.monitor.running_length, self.monitor.running_return = steps, episode_return

    def record(self, episodes: np.ndarray, steps: int) -> None:
        """Tell the monitor of steps and whole episodes that it did not see."""
        if not self.monitor:
            return
        if not self.keeps_every_reward:
            episodes = episodes[-KEPT_EPISODES:]
        returns, lengths = episodes["return"].tolist(), episodes["length"].tolist()
        seconds = time.time() - self.monitor.t_start
        self.monitor.total_steps += steps
        self.monitor.episode_returns += returns
        self.monitor.episode_lengths += lengths
        self.monitor.episode_times += [seconds] * len(episodes)
        if writer := self.monitor.results_writer:
            infos = map(episode_info, returns, lengths, [seconds] * len(episodes))
            writer.logger.writerows(infos)
            writer.file_handler.flush()

    def checksum(self) -> int:
        """Equal for environments with the same rules and the same fixed time limit."""
        dynamics, mdp = self.twin.dynamics, self.twin.mdp
        if mdp is not None and mdp not in _MODEL_CHECKSUMS:  # a large one takes a second
            _MODEL_CHECKSUMS[mdp] = _checksum_of(dynamics)
        rules = _checksum_of(dynamics) if mdp is None else _MODEL_CHECKSUMS[mdp]
        return zlib.crc32(repr(self.fixed_limit).encode(), rules)

    def snapshot(self) -> dict[str, Any]:
        steps, episode_return = self.position()
        return {
            "checksum": self.checksum(),
            "state": self.twin.read(),
            "generator": self.env.np_random.bit_generator.state,
            "steps": steps,
            "return": episode_return,
            "rewards": np.array(self.monitor.rewards) if self.keeps_every_reward else None,
            "limit": self.shrinking.limit if self.shrinking else None,
        }

    def fits(self, snapshot: dict[str, Any]) -> bool:
        shrinks = snapshot["limit"] is not None
        return snapshot["checksum"] == self.checksum() and shrinks == bool(self.shrinking)

    def resume(self, snapshot: dict[str, Any]) -> None:
        steps, episode_return, rewards = snapshot["steps"], snapshot["return"], snapshot["rewards"]
        if rewards is None:  # only the sum was kept, and only the sum matters
            rewards = np.where(np.arange(steps) == 0, episode_return, 0.0)
        self.move_to(snapshot["state"], steps, episode_return, rewards.tolist())
        self.env.np_random.bit_generator.state = snapshot["generator"]
        if self.shrinking:
            self.shrinking.limit = snapshot["limit"]


def copies_of(vec_env: VecEnv) -> list[EnvCopy]:
    """The sub-environments, if all follow one compiled model. A `ValueError` says why not."""
    if type(vec_env) is VecTransposeImage:  # SB3 adds it to every env of pixels. It has no state
        vec_env = vec_env.venv
    if type(vec_env) not in (DummyVecEnv, LeanVecEnv):
        raise ValueError(f"{type(vec_env).__name__} is not a plain DummyVecEnv")
    first, *others = copies = [EnvCopy(env) for env in vec_env.envs]  # type: ignore[attr-defined]
    for other in others:
        if not _are_equal(first.twin.dynamics, other.twin.dynamics):
            raise ValueError("the sub-environments differ")
        if bool(first.monitor) != bool(other.monitor):
            raise ValueError("only some sub-environments have a Monitor")
    return copies


def _checksum_of(dynamics: Dynamics) -> int:
    total = 0
    for part in _leaves(dynamics):
        total = zlib.crc32(np.ascontiguousarray(part).data, total)
    return total


def _are_equal(first: Any, second: Any) -> bool:
    if first is second:
        return True
    pairs = zip(_leaves(first), _leaves(second), strict=False)
    return type(first) is type(second) and all(a is b or np.array_equal(a, b) for a, b in pairs)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return [leaf for part in value for leaf in _leaves(part)]
    return [False] if value is None else [value]


def fingerprint(vec_env: VecEnv) -> list[Any]:
    """Changes when anything else steps or resets the environments in this process."""
    return [
        (
            id(env.unwrapped),
            env.unwrapped.np_random.bit_generator.state,
            [vars(each).get("_elapsed_steps") for each in wrappers_of(env)],
            [vars(each).get("total_steps") for each in wrappers_of(env)],
            getattr(env.unwrapped, "episode_steps", None),
        )
        for env in getattr(vec_env.unwrapped, "envs", ())
    ]
