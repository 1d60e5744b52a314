"""What each agent's arguments are, and the values that each may take."""

import functools
import inspect
import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv

from gym_rlsuite.checks import choice, integer, number, suggestion
from gym_rlsuite.stock import is_library

Check = Callable[[str, Any], Any]
Device = torch.device | str


class UnknownSettingError(TypeError, ValueError):
    """A keyword that the agent does not take."""


class Default(float):
    """A default that can be told from the same number given by the user."""


FINAL_EPS, DQN_FINAL_EPS = Default(0.1), Default(0.05)


def _optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def _learning_rate(name: str, value: object) -> Any:
    return value if callable(value) else number(name, value, 0)


def _keywords(name: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise ValueError(f"{name} must be a dict of arguments, not {value!r}")
    return dict(value or {})


def _step_count(name: str, value: object) -> int:
    """SB3 only compares or divides these, so scripts give fractions and infinity too."""
    return NEVER if value == math.inf else min(math.floor(number(name, value)), NEVER)


def _train_freq(name: str, value: Any) -> TrainFreq:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    count, unit = value if is_pair else (value, "step")
    unit = choice(f"unit of {name}", getattr(unit, "value", unit), ["step", "episode"])
    return TrainFreq(integer(name, count, 1), TrainFrequencyUnit(unit))


NEVER = 2**62
_size = partial(number, low=0)
_share = partial(number, low=0, high=1)
_factor = partial(number, low=0, high=1, above=True)
_positive = partial(number, low=0, above=True)
_count = partial(integer, low=1)
_switch = partial(choice, choices=[True, False])
_switch_or_auto = partial(choice, choices=["auto", True, False])

CHECKS: dict[str, Check] = {
    "learning_rate": _optional(_learning_rate),
    "learning_rate_decay": _optional(_factor),
    "gamma": _share,
    "exploration": partial(choice, choices=["epsilon-greedy", "softmax", "ucb"]),
    "epsilon": _optional(_share),
    "exploration_initial_eps": _share,
    "exploration_final_eps": _share,
    "exploration_fraction": _size,
    "exploration_decay": _optional(_factor),
    "temperature": _positive,
    "ucb_c": _size,
    "initial_q": number,
    "fused": _switch_or_auto,
    "seed": _optional(integer),
    "verbose": lambda name, value: integer(name, int(value) if value is bool(value) else value),
    "stats_window_size": integer,
    "policy_kwargs": _keywords,
    # Tabular and linear agents.
    "visit_scale": partial(number, low=1),
    "n_steps": partial(integer, low=1, high=1_000),
    "trace_decay": _share,
    "replacing_traces": _switch,
    "planning_steps": partial(integer, high=100_000),
    "bonus": _size,
    "last_outcome": _switch,
    "first_visit": _switch,
    "exploring_starts": _switch,
    "off_policy": _switch,
    "traces": partial(choice, choices=["replacing", "accumulating", "true-online", "offline"]),
    "importance_sampling": partial(choice, choices=["weighted", "ordinary"]),
    "initial_value": number,
    "track_error": _switch,
    "baseline": _switch,
    "baseline_learning_rate": _optional(_share),
    "average_reward_rate": _share,
    "critic_learning_rate": partial(number, low=0),
    "critic_trace_decay": _share,
    # Planners.
    "in_place": _switch,
    "tolerance": partial(number, low=0),
    "threshold": partial(number, low=0),
    # Deep agents.
    "buffer_size": _count,
    "learning_starts": _step_count,
    "batch_size": partial(integer, low=1, high=2**20),
    "tau": _share,
    "train_freq": _train_freq,
    "gradient_steps": partial(integer, low=-(10**6), high=10**6),
    "target_update_interval": _step_count,
    "max_grad_norm": lambda name, value: value if value == math.inf else _size(name, value),
    "replay_buffer_kwargs": _keywords,
    "optimize_memory_usage": _switch,
    "double_q": _switch,
    "prioritized_replay": _switch_or_auto,
    "per_alpha": _share,
    "per_beta": _share,
    "loss": partial(choice, choices=["huber", "squared"]),
    "dueling": _switch,
    "cuda_graphs": _switch_or_auto,
    "backend": partial(choice, choices=["auto", "dense", "torch"]),
    "n_atoms": partial(integer, low=2, high=1_000),
    "v_min": _optional(number),
    "v_max": _optional(number),
    "noise_std": partial(number, low=0),
}


def checked(name: str, value: object) -> Any:
    """A setting's value in its proper type, or a `ValueError` that gives the allowed range."""
    return CHECKS[name](name, value) if name in CHECKS else value


@functools.cache
def setting_names(agent_class: type) -> tuple[str, ...]:
    """The constructor's arguments, those that it passes on through `**kwargs` included."""
    names: list[str] = []
    for base in agent_class.__mro__:
        if "__init__" in vars(base):
            parameters = inspect.signature(vars(base)["__init__"]).parameters.values()
            names += [each.name for each in parameters if each.kind not in _CATCH_ALLS]
            if all(each.kind is not inspect.Parameter.VAR_KEYWORD for each in parameters):
                break
    return tuple(name for name in dict.fromkeys(names) if name not in _NOT_SETTINGS)


@functools.cache
def inherited_setting_names(agent_class: type) -> tuple[str, ...]:
    """Also the settings that a subclass's constructor does not offer."""
    ours = _nearest_of_ours(agent_class)
    return tuple(dict.fromkeys(setting_names(agent_class) + setting_names(ours)))


def explains_mistakes(constructor: Callable[..., None]) -> Callable[..., None]:
    """Answer a misspelt keyword with the nearest one, and a missing policy with an example."""
    known = inspect.signature(constructor).parameters.keys()

    @functools.wraps(constructor)
    def checked_constructor(self: Any, *args: Any, **kwargs: Any) -> None:
        cls = type(self)
        if args and isinstance(args[0], gym.Env | VecEnv):
            policy = next(iter(cls.policy_aliases))
            raise ValueError(f'As in SB3, the policy comes first: {cls.__name__}("{policy}", env)')
        refuse_unknown(cls, kwargs.keys() - known)
        constructor(self, *args, **kwargs)

    return checked_constructor


def warn_of_unused(agent_class: type, given: Mapping[str, Any]) -> None:
    """Say which of a constructor's arguments the others leave without effect."""
    strategy = given.get("exploration")
    with_epsilon = given.get("epsilon") is not None and "together with epsilon"
    has_rate = given.get("learning_rate") is not None and "baseline" not in given
    reasons = {
        "temperature": strategy != "softmax" and "without exploration='softmax'",
        "ucb_c": strategy != "ucb" and "without exploration='ucb'",
        "exploration_initial_eps": with_epsilon,
        "exploration_final_eps": given.get("exploration_decay") is None and with_epsilon,
        "exploration_fraction": with_epsilon,
        "visit_scale": has_rate and "unless learning_rate is None",
    }
    for name, reason in reasons.items():
        if reason and name in given and given[name] != _defaults(agent_class)[name]:
            warnings.warn(f"{name}={given[name]} has no effect {reason}", stacklevel=5)
    for name, value in given.items():
        on_class = inspect.getattr_static(agent_class, name, None)
        is_default = isinstance(value, int | float | str | None) and (
            value == _defaults(agent_class).get(name)
        )
        if isinstance(on_class, int | float | str) and is_default and on_class != value:
            warnings.warn(
                f"{agent_class.__name__}.{name} = {on_class!r} has no effect, since the "
                f"constructor sets it to {value!r}. Pass it as an argument",
                stacklevel=5,
            )


@functools.cache
def _defaults(agent_class: type) -> dict[str, Any]:
    parameters = inspect.signature(_nearest_of_ours(agent_class)).parameters
    return {name: each.default for name, each in parameters.items()}


def _nearest_of_ours(agent_class: type) -> type:
    return next(base for base in agent_class.__mro__ if is_library(base.__module__))


def refuse_unknown(agent_class: type, names: Iterable[str]) -> None:
    known = inherited_setting_names(agent_class)
    for name in names:
        if name not in known and name not in _NOT_SETTINGS:
            raise UnknownSettingError(
                f"{agent_class.__name__} has no setting {name!r}. {suggestion(name, known)}"
            )


_CATCH_ALLS = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_NOT_SETTINGS = ("self", "policy", "env", "_init_setup_model")
