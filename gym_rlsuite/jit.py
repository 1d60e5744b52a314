"""How plain functions and named tuples become compiled code, and how that code is cached.

A *kernel* is an ordinary Python function that compiled code may also call. A named tuple marked
with `kernel_methods` holds state and has kernels as methods, so one generic loop is compiled
afresh for each combination of classes that it is given. `compiled` makes an entry from Python.
"""

import hashlib
import inspect
import linecache
import sys
import uuid
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from gym_rlsuite import jit_extensions
from gym_rlsuite.jit_extensions import KernelCompiler, dispatch_by_class

Params = ParamSpec("Params")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

unsigned: Any = np.uint32
"""Around an index on a hot path, this spares Numba's test for a negative one."""

# Each function's source is hashed as it is loaded. Later, the file may be a newer release's.
_SOURCES: dict[Callable[..., Any], str] = {}
_OWN_SOURCE = inspect.getsource(jit_extensions) + inspect.getsource(sys.modules[__name__])


def kernel(function: Function) -> Function:
    """Let compiled code call `function`, inlined. From Python it stays a plain function."""
    return kernel_with(forceinline=True)(function)


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """`kernel`, with Numba options of your own."""

    def register(function: Function) -> Function:
        _SOURCES[function] = _source_digest(function)
        return register_jitable(pipeline_class=KernelCompiler, **options)(function)

    return register


def kernel_methods(cls: Class) -> Class:
    """Make each public method of a named tuple a kernel. Call them with positional arguments."""
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            kernel(method)
            dispatch_by_class(name)
    return cls


class Compiled(Generic[Params, Result]):
    """A function that is compiled, once per kind of arguments, when Python calls it."""

    def __init__(self, function: Callable[Params, Result], *, allocates: bool) -> None:
        _SOURCES[function] = _source_digest(function)
        self.function = function
        self.allocates = allocates
        self._machine_code: dict[Any, Callable[Params, Result]] = {}

    def __call__(self, *args: Params.args, **_: Params.kwargs) -> Result:
        return self.specialise(*args)(*args, **_)

    def specialise(self, *args: Any) -> Callable[Params, Result]:
        """The machine code for arguments like these. It checks no types, so it is quick to call."""
        kind = _kind(args)
        if kind not in self._machine_code:
            self._machine_code[kind] = self._compile(args)
        return self._machine_code[kind]

    def _compile(self, args: tuple[Any, ...]) -> Callable[Params, Result]:
        signature = tuple(numba.typeof(argument) for argument in args)
        # Numba's cache misses edits to other files, and processes that add different signatures
        # to one cache file can swap them. A name of its own for each version avoids both.
        named = FunctionType(self.function.__code__, self.function.__globals__)
        named.__qualname__ += "_" + _digest(self.function, args, signature)
        # Without reference counts, passing named tuples of arrays around costs nothing.
        options = {"nogil": True, "error_model": "numpy", "_nrt": self.allocates}
        try:
            dispatcher = numba.njit(named, cache=True, **options)
        except RuntimeError:  # no folder for the cache is writable
            dispatcher = numba.njit(named, **options)
        with event.install_listener("numba:compile", _Announcer()):
            return dispatcher.compile(signature)


def compiled(function: Callable[Params, Result]) -> Compiled[Params, Result]:
    """An entry to compiled code that works in place: it can neither make nor return an array."""
    return Compiled(function, allocates=False)


def compiled_allocating(function: Callable[Params, Result]) -> Compiled[Params, Result]:
    """An entry to compiled code that makes arrays, and pays for counting references to them."""
    return Compiled(function, allocates=True)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: event.Event) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            print("gym-rlsuite: compiling; later runs start at once.", file=sys.stderr)

    def on_end(self, _: event.Event) -> None:
        pass


def _kind(value: Any) -> Any:
    """What `numba.typeof` tells apart, at a fiftieth of its cost."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.c_contiguous, value.flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_kind, value)
    return type(value)


def _source_digest(function: Callable[..., Any]) -> str:
    """A hash of the function's whole file, or of its notebook cell."""
    file = function.__code__.co_filename
    linecache.checkcache(file)
    source = "".join(linecache.getlines(file)) or uuid.uuid4().hex  # none, at a bare prompt
    return hashlib.sha256(source.encode()).hexdigest()


def _digest(function: Callable[..., Any], args: tuple[Any, ...], signature: Any) -> str:
    """A hash of all that the machine code depends on: types, source files and constants."""
    facts = {str(signature), f"boundscheck={numba.config.BOUNDSCHECK}", _OWN_SOURCE}
    waiting, seen = [function, *_kernels_in(args)], set()
    while waiting:
        current = waiting.pop()
        if current in seen:
            continue
        seen.add(current)
        facts.add(_SOURCES[current])
        for name in _names_in(current.__code__):
            value = current.__globals__.get(name)
            waiting += _kernels_in(value)
            if isinstance(value, int | float | str | tuple | np.ndarray | np.generic):
                facts.add(f"{name}={value.tolist() if isinstance(value, np.ndarray) else value}")
    return hashlib.sha256("\n".join(sorted(facts)).encode()).hexdigest()[:16]


def _kernels_in(value: Any) -> Iterator[Callable[..., Any]]:
    if isinstance(value, tuple):
        for part in (type(value), *value):
            yield from _kernels_in(part)
    else:
        members = vars(value).values() if isinstance(value, type) else [value]
        yield from (each for each in members if inspect.isfunction(each) and each in _SOURCES)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
