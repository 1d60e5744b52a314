"""What an env is, under its wrappers: the one answer that `exact` and the loops both go by."""

import math
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite.env import KernelEnv
from gym_rlsuite.stock import replaced_method
from gym_rlsuite.twins.registry import find_twin
from gym_rlsuite.twins.twin import Twin
from gym_rlsuite.wrappers import ShrinkingTimeLimit, TerminatingTimeLimit

# By exact name, since a subclass may do anything, and since SB3 may not be imported here.
_TIME_LIMITS = {"gymnasium.wrappers.common.TimeLimit", "rl_zoo3.gym_patches.PatchedTimeLimit"}
_MONITORS = {"stable_baselines3.common.monitor.Monitor", "rlsuite_agents.core.lean.LeanMonitor"}
_CHECKERS = {
    f"gymnasium.wrappers.common.{name}" for name in ("OrderEnforcing", "PassiveEnvChecker")
}
_ONLOOKERS = {
    "gymnasium.wrappers.common.RecordEpisodeStatistics",
    "gymnasium.wrappers.rendering.HumanRendering",
    "gymnasium.wrappers.rendering.RecordVideo",
    "gymnasium.wrappers.rendering.RenderCollection",
    "stable_baselines3.common.vec_env.vec_check_nan.VecCheckNan",
    "stable_baselines3.common.vec_env.vec_monitor.VecMonitor",
    "stable_baselines3.common.vec_env.vec_video_recorder.VecVideoRecorder",
}
_TRANSPOSER = "stable_baselines3.common.vec_env.vec_transpose.VecTransposeImage"
_DUMMY_VEC_ENV = "stable_baselines3.common.vec_env.dummy_vec_env.DummyVecEnv"

_WRAPPER_METHODS = ("reset", "step", "action_masks")
VEC_METHODS = (*_WRAPPER_METHODS, "step_async", "step_wait", "_save_obs", "_obs_from_buf")


@dataclass
class SubEnv:
    """One env, and those of its wrappers that count steps."""

    outermost: gym.Env
    twin: Twin
    time_limits: list[Any] = field(default_factory=list)
    shrinking: ShrinkingTimeLimit | None = None
    monitor: Any = None
    terminal_step: float = math.inf
    """A time limit that is reported as `terminated`."""

    @property
    def time_limit(self) -> float:
        """The shortest of the fixed limits."""
        return float(min([each._max_episode_steps for each in self.time_limits], default=math.inf))


@dataclass
class Inspection:
    """What `inspect_env` finds. Each text is a reason, worded for the user."""

    sub_envs: list[SubEnv] = field(default_factory=list)
    """The sub-envs, which all have equal dynamics. Empty if the env is `unknown`."""
    unknown: str | None = None
    """Why no twin describes the env."""
    unknown_envs: list[gym.Env] = field(default_factory=list)
    """The sub-environments, if the cause lies in them and not in a VecEnv around them."""
    onlooker: str | None = None
    """A wrapper that changes nothing, but keeps a record of its own of every step."""
    stepwise: str | None = None
    """Anything else that needs every step to be made in Python."""
    own_info: bool = False
    """Whether a user's `info()` has the last word on the action masks."""

    @property
    def why_not_compiled(self) -> str | None:
        return self.unknown or self.onlooker or self.stepwise


def inspect_env(env: Any) -> Inspection:
    """Look at a Gymnasium env, or at one of SB3's VecEnvs, as it stands now."""
    found = Inspection(unknown_envs=[env] if isinstance(env, gym.Env) else [])
    if reason := _add(env, found) if isinstance(env, gym.Env) else _add_all(env, found):
        return Inspection(unknown=reason, unknown_envs=found.unknown_envs)
    return found


def wrappers_of(env: gym.Env) -> list[Any]:
    """The wrappers around an env, outermost first."""
    wrappers = []
    while isinstance(env, gym.Wrapper):
        wrappers.append(env)
        env = env.env
    return wrappers


def only_looks_on(layer: gym.Env) -> bool:
    """Whether the layer is an unmodified monitor, checker or recorder, which changes no step."""
    is_listed = _full_name(type(layer)) in _MONITORS | _CHECKERS | _ONLOOKERS
    return is_listed and not replaced_method(layer, _WRAPPER_METHODS)


def has_own_masks(layer: gym.Env) -> bool:
    """Whether it has an `action_masks` method that does more than repeat what `info` says."""
    if isinstance(layer, KernelEnv):
        return bool(replaced_method(layer, ["action_masks"]))
    return hasattr(layer, "action_masks")


def time_limit_of(layer: Any) -> int | None:
    """The number of steps, if the layer is Gymnasium's own `TimeLimit`."""
    if _full_name(type(layer)) not in _TIME_LIMITS or replaced_method(layer, _WRAPPER_METHODS):
        return None
    return math.ceil(layer._max_episode_steps)


def _add_all(vec_env: Any, found: Inspection) -> str | None:
    name, kind = type(vec_env).__name__, _full_name(type(vec_env))
    is_wrapper = kind in _ONLOOKERS or kind == _TRANSPOSER
    if not is_wrapper and _DUMMY_VEC_ENV not in map(_full_name, type(vec_env).__mro__):
        return f"{name} hides or changes the env"
    if method := replaced_method(vec_env, VEC_METHODS):
        return f"{method} has been replaced"
    if is_wrapper:
        if kind == _TRANSPOSER:
            found.stepwise = f"{name} changes the observations"
        else:
            found.onlooker = f"{name} watches every step"
        return _add_all(vec_env.venv, found)
    for env in vec_env.envs:
        if reason := _add(env, found):
            found.unknown_envs = vec_env.envs
            return reason
    first, *others = found.sub_envs
    if not all(are_equal(first.twin.dynamics, other.twin.dynamics) for other in others):
        return "the sub-environments differ"
    if any((first.monitor is None) != (other.monitor is None) for other in others):
        found.onlooker = "only some sub-environments have a Monitor"
    return None


def _add(env: gym.Env, found: Inspection) -> str | None:
    wrappers = wrappers_of(env)
    base: Any = wrappers[-1].env if wrappers else env
    for wrapper in wrappers if isinstance(base, KernelEnv) else ():
        # A Monitor has `rewards` of its own.
        for name in (vars(wrapper).keys() - {"rewards"}) & {*base.fixed_arguments}:
            if _full_name(type(wrapper)) in _TIME_LIMITS | _MONITORS:  # which cannot refuse it
                raise AttributeError(base.why_fixed(name))
    for name in vars(base).keys() & getattr(base, "source_attributes", ()):  # of a table
        raise AttributeError(f"Setting {name} cannot change a table. Set it, then tabulate again")
    if isinstance(twin := find_twin(base), str):
        return twin
    sub_env = SubEnv(env, twin)
    for wrapper in wrappers:
        if reason := _add_wrapper(wrapper, sub_env, found):
            return reason
    if isinstance(base, KernelEnv) and (method := replaced_method(base, ["info"])):
        found.own_info = True
        found.stepwise = f"{method} has been replaced"
    if isinstance(base, KernelEnv) and base.why_stepwise:
        found.stepwise = base.why_stepwise
    if base.render_mode == "human":
        found.stepwise = 'render_mode="human" draws every step'
    found.sub_envs.append(sub_env)
    return None


def _add_wrapper(wrapper: Any, sub_env: SubEnv, found: Inspection) -> str | None:
    name, kind = type(wrapper).__name__, _full_name(type(wrapper))
    is_outermost = not (sub_env.time_limits or sub_env.shrinking)
    if kind in _TIME_LIMITS:
        sub_env.time_limits.append(wrapper)
    elif type(wrapper) is TerminatingTimeLimit:
        sub_env.time_limits.append(wrapper)
        sub_env.terminal_step = min(sub_env.terminal_step, wrapper._max_episode_steps)
    elif type(wrapper) is ShrinkingTimeLimit and is_outermost:
        sub_env.shrinking = wrapper
    elif kind in _MONITORS and is_outermost and sub_env.monitor is None:
        sub_env.monitor = wrapper
        if wrapper.info_keywords or wrapper.reset_keywords:
            found.onlooker = "the Monitor records keywords"
    elif kind in _ONLOOKERS or kind in _MONITORS:
        found.onlooker = f"the wrapper {name} watches every step there"
    elif kind not in _CHECKERS:
        return f"the wrapper {name} may change observations, actions, rewards or endings"
    method = replaced_method(wrapper, _WRAPPER_METHODS)
    return method and f"{method} has been replaced"


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def are_equal(first: Any, second: Any) -> bool:
    """Whether two `Dynamics`, or any nested tuples of arrays, hold the same values."""
    if first is second:
        return True
    if isinstance(first, tuple):
        is_alike = type(first) is type(second) and len(first) == len(second)
        return is_alike and all(map(are_equal, first, second))
    return np.array_equal(first, second)
