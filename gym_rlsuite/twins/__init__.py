"""An env's compiled twin: its `Dynamics`, and the way its state moves in and out of them."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.env import FiniteEnv, KernelEnv
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.twins.classic_control import (
    CartPoleDynamics,
    ClassicControlTwin,
    MountainCarDynamics,
)
from gym_rlsuite.twins.toy_text import TOY_TEXT, ToyTextTwin


class Twin(Protocol):
    @property
    def dynamics(self) -> Dynamics: ...

    @property
    def mdp(self) -> FiniteMDP | None:
        """The exact model, where there is one."""

    @property
    def reports_success(self) -> bool:
        """Whether the env's `info` holds `is_success`."""

    def read(self) -> np.ndarray:
        """A copy of the env's state vector."""

    def write(self, state: np.ndarray, episode_steps: int, episode_return: float) -> None:
        """Put the env in the middle of an episode."""

    def observation(self) -> Any:
        """The env's observation of its state."""


class KernelTwin:
    def __init__(self, env: KernelEnv) -> None:
        self.env = env
        self.reports_success = env.has_goal
        self.dynamics = env.dynamics
        self.mdp = env.mdp if isinstance(env, FiniteEnv) else None

    def read(self) -> np.ndarray:
        return self.env.state.copy()

    def write(self, state: np.ndarray, episode_steps: int, episode_return: float) -> None:
        self.env.state[:] = state
        self.env.episode_steps, self.env.episode_return = episode_steps, episode_return
        self.env.needs_reset = False

    def observation(self) -> Any:
        return self.env.observation()


_GYMNASIUM_TWINS: dict[type, Callable[[Any], Twin]] = {
    **dict.fromkeys(TOY_TEXT, ToyTextTwin),
    CartPoleEnv: functools.partial(ClassicControlTwin, dynamics_class=CartPoleDynamics),
    MountainCarEnv: functools.partial(ClassicControlTwin, dynamics_class=MountainCarDynamics),
}


def twin_of(env: gym.Env) -> Twin:
    """The twin of an unwrapped env. A `ValueError` says why there is none."""
    name = type(env).__name__
    for method in ("reset", "step", "observation"):
        if callable(vars(env).get(method)):
            raise ValueError(f"{name}'s {method}() has been replaced")
    if isinstance(env, KernelEnv):
        base = FiniteEnv if isinstance(env, FiniteEnv) else KernelEnv
        for method in ("reset", "step", "observation"):
            if getattr(type(env), method) is not getattr(base, method):
                raise ValueError(f"{name} has its own {method}()")
        return KernelTwin(env)
    if type(env) not in _GYMNASIUM_TWINS:
        raise ValueError(f"{name} has no compiled model")
    return _GYMNASIUM_TWINS[type(env)](env)
