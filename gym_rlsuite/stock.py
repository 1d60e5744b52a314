"""Telling stock code, as the libraries ship it, from a user's overrides and patches.

A fast path stands in for stock methods only. It asks here before it skips one.
"""

import functools
import inspect
from collections.abc import Iterable
from typing import Any

_LIBRARIES = {
    *("gym_rlsuite", "rlsuite_agents", "gymnasium", "stable_baselines3", "sb3_contrib"),
    *("rl_zoo3", "torch", "numpy", "numba", "math"),
}


def is_library(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] in _LIBRARIES


def replaced_method(instance: object, names: Iterable[str]) -> str | None:
    """The first of these methods that a user has overridden, patched or added, by its full name."""
    cls: Any = type(instance)
    own = getattr(instance, "__dict__", ())
    for name in names:
        # Asking the instance is quicker than asking its class for a name that neither has.
        if name in own or (
            hasattr(instance, name) and not _is_stock(cls, name, getattr(cls, name, None))
        ):
            return f"{cls.__name__}.{name}()"
    return None


@functools.lru_cache(maxsize=4096)
def _is_stock(cls: type, name: str, method: object) -> bool:
    """Whether `method` was written in the body of the library class that holds it."""
    owner = next((base for base in cls.__mro__ if name in vars(base)), None)
    if owner is None or method is None:  # a wrapper's `__getattr__` passes it on, or a placeholder
        return True
    # Torch wraps an optimizer's inherited `step` on whichever class is used first.
    homes = owner.__mro__ if is_library(owner.__module__) and hasattr(method, "__wrapped__") else ()
    # `functools.wraps` copies a function's names to its wrapper, but not its globals.
    while inspect.isfunction(method) and is_library(method.__globals__.get("__name__")):
        if not hasattr(method, "__wrapped__"):
            written_in = method.__module__, method.__qualname__.rpartition(".")[0]
            return any(
                written_in == (each.__module__, each.__qualname__) for each in (owner, *homes)
            )
        method = method.__wrapped__
    return False


def module_name(owner: object) -> str:
    """A class that is written in C, as SWIG's are, may have none."""
    return getattr(owner, "__module__", None) or "builtins"
