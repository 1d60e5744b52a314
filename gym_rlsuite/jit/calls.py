"""Calling entries by their addresses, so that each is compiled once, whoever calls it."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gym_rlsuite.jit import Compiled, compiled, kernel_methods, pin


class Call(NamedTuple):
    address: int
    argument: Any


def bind(entry: Compiled[..., None], value: tuple[Any, ...]) -> Call:
    """`entry(value)`, for later. The entry takes its one argument through `unpin`."""
    pinned = pin(value)
    return Call(entry.address(pinned), pinned)


class _Table(NamedTuple):
    addresses: np.ndarray  # of each call's entry, and of its argument


@kernel_methods
class Calls(_Table):
    """Calls in order. Compiled code says `calls.run()`, and Python `calls()`."""

    arguments: list[Any]

    @classmethod
    def of(cls, calls: Iterable[Call]) -> "Calls":
        calls = list(calls)
        table = cls(np.array(calls, np.int64).reshape(-1, 2))
        table.arguments = [each.argument for each in calls]  # which it keeps alive
        return table

    def __call__(self) -> None:
        self._machine_code(self.addresses)

    def __reduce__(self) -> Any:
        raise TypeError("Addresses mean nothing in a copy")

    @functools.cached_property
    def _machine_code(self) -> Callable[[np.ndarray], None]:
        return _run.specialise(self.addresses)

    def run(self) -> None:
        for index in range(len(self.addresses)):
            _call(self.addresses[index, 0], self.addresses[index, 1])


@compiled
def _run(addresses: np.ndarray) -> None:
    Calls(addresses).run()


@intrinsic
def _call(_context, address, argument):  # type: ignore[no-untyped-def]
    def generate(context, builder, _signature, args):  # type: ignore[no-untyped-def]
        convention, form = context.call_conv, (types.none, [types.int64])
        entry = builder.inttoptr(args[0], convention.get_function_type(*form).as_pointer())
        status, _ = convention.call_function(builder, entry, *form, args[1:])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(types.int64, types.int64), generate
