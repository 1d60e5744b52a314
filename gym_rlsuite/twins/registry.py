"""Which envs have a twin."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, MountainCarEnv
from gymnasium.envs.toy_text import BlackjackEnv, CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from gym_rlsuite.env import KernelEnv
from gym_rlsuite.stock import replaced_method
from gym_rlsuite.twins.acrobot import acrobot_twin
from gym_rlsuite.twins.blackjack import blackjack_twin
from gym_rlsuite.twins.classic_control import cart_pole_twin, mountain_car_twin
from gym_rlsuite.twins.proof import first_difference
from gym_rlsuite.twins.toy_text import toy_text_twin
from gym_rlsuite.twins.twin import KernelTwin, Twin

MakeTwin = Callable[[Any], Twin | str]

_METHODS = ("reset", "step", "action_masks")
_KERNEL_METHODS = (*_METHODS, "observation", "checked_action")
_TWINS: dict[type, tuple[MakeTwin, list[Any] | None]] = {
    **dict.fromkeys((FrozenLakeEnv, CliffWalkingEnv, TaxiEnv), (toy_text_twin, None)),
    BlackjackEnv: (blackjack_twin, None),
    AcrobotEnv: (acrobot_twin, None),
    CartPoleEnv: (cart_pole_twin, None),
    MountainCarEnv: (mountain_car_twin, None),
}


def register_twin(env_class: type[gym.Env], make_twin: MakeTwin) -> None:
    """Let envs of exactly this class run compiled.

    `make_twin(env)` returns the `Twin` of an unwrapped env as it stands, or why there is none.
    """
    _TWINS[env_class] = make_twin, [getattr(env_class, name, None) for name in _METHODS]


def find_twin(env: gym.Env) -> Twin | str:
    """The proven twin of an unwrapped env, or the reason why there is none."""
    name = type(env).__name__
    if isinstance(env, KernelEnv):
        if method := replaced_method(env, _KERNEL_METHODS):
            return f"{method} has been replaced"
        return KernelTwin(env) if env.fits_spaces() else f"{name}'s spaces have been changed"
    if type(env) not in _TWINS:
        return f"{name} has no compiled model"
    make_twin, registered = _TWINS[type(env)]
    method = replaced_method(env, _METHODS) if registered is None else _changed(env, registered)
    if method:
        return f"{method} has been replaced"
    twin = make_twin(env)
    if isinstance(twin, str):
        return f"{name} has no compiled model: {twin}"
    if not isinstance(env.action_space, spaces.Discrete) or env.action_space.start:
        return f"a twin needs Discrete actions from 0, not {env.action_space}"
    difference = first_difference(twin)
    return twin if difference is None else f"{name} fails its replay: {difference}"


def twin_of(env: gym.Env) -> Twin:
    """`find_twin`, for an env that must have one."""
    if isinstance(twin := find_twin(env), str):
        raise ValueError(twin)
    return twin


def _changed(env: gym.Env, registered: list[Any]) -> str | None:
    for name, method in zip(_METHODS, registered, strict=True):
        if name in vars(env) or getattr(type(env), name, None) is not method:
            return f"{type(env).__name__}.{name}()"
    return None
