"""Gymnasium environments with exact answers. Importing this registers their ids."""

import importlib
from typing import TYPE_CHECKING, Any

from gym_rlsuite.registry import ENV_IDS

if TYPE_CHECKING:
    from gym_rlsuite.tabulation import tabulate

__all__ = ["ENV_IDS", "tabulate"]


def __getattr__(name: str) -> Any:
    """What needs Numba is imported when it is first asked for."""
    if name == "tabulate":
        return importlib.import_module("gym_rlsuite.tabulation").tabulate
    if name in ("exact", "plot"):
        return importlib.import_module(f"gym_rlsuite.{name}")
    raise AttributeError(f"module 'gym_rlsuite' has no attribute {name!r}")
