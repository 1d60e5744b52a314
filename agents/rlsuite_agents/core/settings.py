"""What each agent's arguments are, and the values that each may take."""

import functools
import inspect
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from gym_rlsuite.checks import choice, integer, number, suggestion

Check = Callable[[str, Any], Any]


class UnknownSettingError(TypeError, ValueError):
    """A keyword that the agent does not take."""


def _optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def _learning_rate(name: str, value: Any) -> Any:
    return value if callable(value) else number(name, value, 0)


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
    "exploration": partial(choice, choices=["epsilon-greedy", "softmax"]),
    "exploration_initial_eps": _share,
    "exploration_final_eps": _share,
    "exploration_fraction": _share,
    "exploration_decay": _optional(_factor),
    "temperature": _positive,
    "initial_q": number,
    "fused": _switch_or_auto,
    "seed": _optional(integer),
    "verbose": lambda name, value: integer(name, int(value) if value is bool(value) else value),
    "stats_window_size": _count,
    # Tabular and linear agents.
    "visit_scale": partial(number, low=1),
    "n_steps": partial(integer, low=1, high=1_000),
    "trace_decay": _share,
    "replacing_traces": _switch,
    "planning_steps": partial(integer, high=100_000),
    "first_visit": _switch,
    "critic_learning_rate": partial(number, low=0),
    "critic_trace_decay": _share,
    # Planners.
    "tolerance": partial(number, low=0),
    "threshold": partial(number, low=0),
    # Deep agents.
    "buffer_size": _count,
    "learning_starts": partial(integer, high=2**62),
    "batch_size": partial(integer, low=1, high=2**20),
    "tau": _factor,
    "gradient_steps": partial(integer, low=-1, high=10**6),
    "target_update_interval": partial(integer, low=1, high=2**62),
    "max_grad_norm": lambda name, value: value if value == math.inf else _positive(name, value),
    "optimize_memory_usage": _switch,
    "double_q": _switch,
    "prioritized_replay": _switch,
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


def checked(name: str, value: Any) -> Any:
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


def refuse_unknown(agent_class: type, names: Iterable[str]) -> None:
    known = setting_names(agent_class)
    for name in names:
        if name not in known and name not in _NOT_SETTINGS:
            raise UnknownSettingError(
                f"{agent_class.__name__} has no setting {name!r}. {suggestion(name, known)}"
            )


_CATCH_ALLS = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_NOT_SETTINGS = ("self", "policy", "env", "_init_setup_model")
