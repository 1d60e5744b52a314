"""Finding the exact model behind an env, or the reason why there is none."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_rlsuite import checks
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

_ONLOOKERS = {
    *CHECKERS,
    *MONITORS,
    "gymnasium.wrappers.common.RecordEpisodeStatistics",
    "gymnasium.wrappers.rendering.HumanRendering",
    "gymnasium.wrappers.rendering.RecordVideo",
    "gymnasium.wrappers.rendering.RenderCollection",
}
_VEC_ONLOOKERS = {
    "stable_baselines3.common.vec_env.vec_check_nan.VecCheckNan",
    "stable_baselines3.common.vec_env.vec_monitor.VecMonitor",
    "stable_baselines3.common.vec_env.vec_video_recorder.VecVideoRecorder",
}


class Task(NamedTuple):
    mdp: FiniteMDP
    time_limit: int | None


def model_of(env: Any, time_limit: bool | int = True) -> Task:
    """The `FiniteMDP` and time limit of an env, its id, a `DummyVecEnv` or a `FiniteMDP`.

    `time_limit` is True for the env's own, False for none, or a number of steps. A `ValueError`
    names any wrapper or option that the model would not reflect.
    """
    if isinstance(time_limit, bool | np.bool_):
        return _task_of(env, bool(time_limit))
    return Task(_task_of(env, False).mdp, checks.integer("time_limit", time_limit, 1))


def has_model(env: Any) -> bool:
    """Whether exact answers exist for `env`. `model_of` says why not."""
    try:
        model_of(env)
    except ValueError:
        return False
    return True


def _task_of(env: Any, timed: bool) -> Task:
    if isinstance(env, FiniteMDP):
        return Task(env, None)
    if isinstance(env, str):
        env = gym.make(env)
    if hasattr(env, "predict"):
        raise ValueError(f"{type(env).__name__} is a model, but the env must come first")
    if isinstance(env, gym.Env):
        return _task_of_single(env, timed)
    if type_name(env) in _VEC_ONLOOKERS:
        return _task_of(env.venv, timed)
    if not any(cls.__name__ == "DummyVecEnv" for cls in type(env).__mro__):
        raise ValueError(
            f"No exact model: {type(env).__name__} hides or changes the env. "
            "Pass the env as gym.make gives it, a DummyVecEnv or a FiniteMDP"
        )
    first, *others = (_task_of_single(each, timed) for each in env.envs)
    if not all(_are_equal(first, other) for other in others):
        raise ValueError(f"No exact model: the envs in this {type(env).__name__} differ")
    return first


def _task_of_single(env: gym.Env, timed: bool) -> Task:
    limits = []
    for wrapper in wrappers_of(env):
        name = type_name(wrapper)
        if name in TIME_LIMITS:
            limits.append(int(wrapper._max_episode_steps))
        elif name not in _ONLOOKERS and (timed or type(wrapper) is not ShrinkingTimeLimit):
            raise ValueError(
                f"No exact model: the wrapper {type(wrapper).__name__} may change observations, "
                "actions, rewards or endings. Pass the env without it"
            )
    try:
        mdp = twin_of(env.unwrapped).mdp
    except ValueError as error:
        raise ValueError(f"No exact model: {error}") from None
    if mdp is None:
        raise ValueError(f"No exact model: {type(env.unwrapped).__name__} has no finite table")
    return Task(mdp, min(limits) if timed and limits else None)


def _are_equal(one: Task, other: Task) -> bool:
    if one.time_limit != other.time_limit:
        return False
    return one.mdp is other.mdp or all(
        np.array_equal(getattr(one.mdp, name), getattr(other.mdp, name))
        for name in FiniteMDP.__dataclass_fields__
        if name != "observation_space"
    )
