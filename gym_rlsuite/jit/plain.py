"""Compiling a user's plain functions as they stand, where that has the same effect."""

import dis
import functools
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from gym_rlsuite.jit import Compiled, is_kernel, kernel, kernel_methods
from gym_rlsuite.jit.effects import check_bytecode, check_types
from gym_rlsuite.jit.errors import CompileError
from gym_rlsuite.jit.extensions import TYPE_CHECKS
from gym_rlsuite.jit.sources import Dependencies, instructions_of
from gym_rlsuite.jit.structs import Struct

FAILED = -(2**62)
_MOST_VERSIONS = 4


@kernel_methods
class Callback(NamedTuple):
    """A user's compiled code, by its address, so that the loop around it is compiled only once."""

    entry: int
    first: int
    second: int

    def call(self) -> int:
        """What the entry returns, or `FAILED` if it raises."""
        return _call(self.entry, self.first, self.second)


@intrinsic
def _call(_context, entry, first, second):  # type: ignore[no-untyped-def]
    def generate(context, builder, _signature, args):  # type: ignore[no-untyped-def]
        convention, form = context.call_conv, (types.int64, [types.int64] * 2)
        function = builder.inttoptr(args[0], convention.get_function_type(*form).as_pointer())
        status, result = convention.call_function(builder, function, *form, args[1:])
        return builder.select(status.is_error, result.type(FAILED), result)

    return types.int64(types.int64, types.int64, types.int64), generate


class NotCompiled(Exception):
    """With the reason why a user's function runs in Python."""


class PlainCode:
    """Compiles one user's function, again and again as what it reads changes."""

    def __init__(self) -> None:
        self._addresses: set[int] = set()
        self._dependencies: Dependencies | None = None

    def callback(
        self,
        entry: Compiled[..., int],
        structs: tuple[Struct, Struct],
        is_alike: Callable[[], bool],
    ) -> Callback:
        """`entry(*structs)`, for compiled code to call.

        :param is_alike: tries the compiled code beside the Python. It is asked once a version.
        """
        self._dependencies = None
        if len(self._addresses) >= _MOST_VERSIONS:
            raise NotCompiled("a global that it reads keeps changing")
        try:
            version = entry.version(*structs, prepare=_prepare)
        except CompileError as error:
            raise NotCompiled(str(error)) from None
        self._addresses.add(version.address)
        self._dependencies = version.dependencies
        if version.address not in _ARE_ALIKE:
            _ARE_ALIKE[version.address] = is_alike()
        if not _ARE_ALIKE[version.address]:
            raise NotCompiled("on a trial it gave other results compiled than in Python")
        return Callback(version.address, *map(int, structs))

    def has_changed(self) -> bool:
        return self._dependencies is not None and self._dependencies.have_changed()


_ARE_ALIKE: dict[int, bool] = {}


def _prepare(functions: Iterable[Any]) -> None:
    """Make kernels of a user's functions, unless Numba would give one another effect."""
    for function in functions:
        check_bytecode(function)
        if not is_kernel(function):
            TYPE_CHECKS[function] = check_types
            kernel(function)


class Attributes(NamedTuple):
    """The names after a dot in some code."""

    used: frozenset[str]
    assigned: dict[str, int]  # with a line
    rebound: frozenset[str]  # assigned other than in place


@functools.lru_cache(maxsize=256)
def attributes_in(code: CodeType) -> Attributes:
    instructions: list[dis.Instruction] = list(instructions_of(code))
    stores = [(at, each) for at, each in enumerate(instructions) if each.opname == "STORE_ATTR"]
    return Attributes(
        frozenset(
            each.argval for each in instructions if each.opname.endswith(("_ATTR", "_METHOD"))
        ),
        {each.argval: each.positions.lineno for _, each in stores},  # type: ignore[union-attr, misc]
        frozenset(each.argval for at, each in stores if instructions[at - 1].opname != "SWAP"),
    )
