"""The `rlsuite` command, presets, sweeps and studies."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlsuite_train.sweeps.api import Benchmark, Comparison, Contender, compare

__all__ = ["Benchmark", "Comparison", "Contender", "compare"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, since they bring torch with them and `rlsuite --help` must not."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"rlsuite_train.sweeps.api:{name}")
