"""Moving the episode of a sub-environment with a twin in and out of its wrappers.

The fused loop hands episodes to compiled code this way, and model files store them.
"""

import math
import time
import zlib
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.streams import bit_generator_of
from gym_rlsuite.twins import SubEnv
from rlsuite_agents.core.lean import KEPT_EPISODES, LeanMonitor, episode_info
from rlsuite_agents.files.forms import generator_at

_MODEL_CHECKSUMS: WeakKeyDictionary[FiniteMDP, int] = WeakKeyDictionary()
_TICK = 2e-6  # seconds between episodes that survive Monitor's rounding


def keeps_every_reward(sub_env: SubEnv) -> bool:
    return sub_env.monitor is not None and type(sub_env.monitor) is not LeanMonitor


def time_limits(sub_env: SubEnv) -> list[Any]:
    return [*sub_env.time_limits, *filter(None, [sub_env.shrinking])]


def position(sub_env: SubEnv) -> tuple[int, float]:
    """The steps and the return of the episode in progress, as far as anything counts them."""
    monitor, env = sub_env.monitor, sub_env.twin.env
    if keeps_every_reward(sub_env):
        return len(monitor.rewards), sum(monitor.rewards)
    if monitor is not None:
        return monitor.running_length, monitor.running_return
    steps = [limit._elapsed_steps or 0 for limit in time_limits(sub_env)]
    episode_return = getattr(env, "episode_return", 0)
    return steps[0] if steps else getattr(env, "episode_steps", 0), episode_return


def is_running(sub_env: SubEnv) -> bool:
    """Whether an episode is in progress, on whose length all the wrappers agree."""
    monitor, steps = sub_env.monitor, position(sub_env)[0]
    agree = all(limit._elapsed_steps == steps for limit in time_limits(sub_env))
    return agree and sub_env.twin.is_running() and not (monitor is not None and monitor.needs_reset)


def present_limit(sub_env: SubEnv) -> float:
    """The step at which the episode in progress is truncated."""
    return min(sub_env.time_limit, int(sub_env.shrinking.limit) if sub_env.shrinking else math.inf)


def never_ends(sub_env: SubEnv) -> bool:
    mdp = sub_env.twin.mdp
    return present_limit(sub_env) == math.inf and mdp is not None and not mdp.terminated.any()


def move_to(
    sub_env: SubEnv, state: np.ndarray, steps: int, episode_return: float, last_rewards: list[float]
) -> None:
    """`last_rewards` are the rewards that the monitor has missed, or more than those."""
    sub_env.twin.write(state, steps, episode_return)
    for limit in time_limits(sub_env):
        limit._elapsed_steps = steps
    if keeps_every_reward(sub_env):
        rewards = sub_env.monitor.rewards + last_rewards
        sub_env.monitor.rewards = rewards[len(rewards) - steps :]
    elif sub_env.monitor is not None:
        sub_env.monitor.running_length, sub_env.monitor.running_return = steps, episode_return


def record(sub_envs: list[SubEnv], episodes: np.ndarray, steps: int) -> None:
    """Tell the monitors of steps and whole episodes that they did not see."""
    if sub_envs[0].monitor is None:
        return
    # SB3's `load_results` puts episodes in order by their times alone.
    is_logged = any(each.monitor.results_writer for each in sub_envs)
    times = time.time() + is_logged * _TICK * np.arange(len(episodes))
    for env, sub_env in enumerate(sub_envs):
        monitor = sub_env.monitor
        chosen = slice(None) if len(sub_envs) == 1 else episodes["env"] == env
        kept = slice(None if keeps_every_reward(sub_env) else -KEPT_EPISODES, None)
        own, seconds = episodes[chosen][kept], (times[chosen][kept] - monitor.t_start).tolist()
        returns, lengths = own["return"].tolist(), own["length"].tolist()
        monitor.total_steps += steps
        monitor.episode_returns += returns
        monitor.episode_lengths += lengths
        monitor.episode_times += seconds
        if writer := monitor.results_writer:
            writer.logger.writerows(map(episode_info, returns, lengths, seconds))
            writer.file_handler.flush()
    if is_logged and len(episodes):
        time.sleep(max(times[-1] + _TICK - time.time(), 0))


def checksum(sub_env: SubEnv) -> int:
    """Equal for environments with the same rules and the same fixed time limit."""
    dynamics, mdp = sub_env.twin.dynamics, sub_env.twin.mdp
    if mdp is not None and mdp not in _MODEL_CHECKSUMS:  # a large one takes a second
        _MODEL_CHECKSUMS[mdp] = _checksum_of(dynamics, 0)
    rules = _checksum_of(dynamics, 0) if mdp is None else _MODEL_CHECKSUMS[mdp]
    return zlib.crc32(repr(sub_env.time_limit).encode(), rules)


def snapshot(sub_env: SubEnv) -> dict[str, Any]:
    steps, episode_return = position(sub_env)
    return {
        "checksum": checksum(sub_env),
        "state": sub_env.twin.read(),
        "generator": bit_generator_of(sub_env.twin.env.np_random).state,
        "steps": steps,
        "return": episode_return,
        "rewards": np.array(sub_env.monitor.rewards) if keeps_every_reward(sub_env) else None,
        "limit": sub_env.shrinking.limit if sub_env.shrinking else None,
    }


def fits(sub_env: SubEnv, saved: dict[str, Any]) -> bool:
    shrinks = saved["limit"] is not None
    return saved["checksum"] == checksum(sub_env) and shrinks == bool(sub_env.shrinking)


def resume(sub_env: SubEnv, saved: dict[str, Any]) -> None:
    steps, episode_return, rewards = saved["steps"], saved["return"], saved["rewards"]
    if rewards is None:  # only the sum was kept, and only the sum matters
        rewards = np.where(np.arange(steps) == 0, episode_return, 0.0)
    move_to(sub_env, saved["state"], steps, episode_return, rewards.tolist())
    sub_env.twin.env.np_random = generator_at(saved["generator"])
    if sub_env.shrinking:
        sub_env.shrinking.limit = saved["limit"]


def _checksum_of(value: object, total: int) -> int:
    if not isinstance(value, tuple):
        return zlib.crc32(np.ascontiguousarray(False if value is None else value).data, total)
    for part in value:
        total = _checksum_of(part, total)
    return total
