"""How plain functions and named tuples become compiled code, and how that code is cached.

A *kernel* is an ordinary Python function that compiled code may also call. A named tuple marked
with `kernel_methods` holds state and has kernels as methods, so one generic loop is compiled
afresh for each combination of classes that it is given. `compiled` makes an entry from Python.
"""

import contextlib
import functools
import gc
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from gym_rlsuite.jit.errors import CompileError, condensed
from gym_rlsuite.jit.extensions import KernelCompiler, dispatch_by_class, forget_compiled
from gym_rlsuite.jit.pinning import Pinned, store, unpin
from gym_rlsuite.jit.sources import SOURCES, Dependencies, source_digest
from gym_rlsuite.stock import is_library

Params = ParamSpec("Params")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)
Prepare = Callable[[list[FunctionType]], None]

IS_ENABLED = not numba.config.DISABLE_JIT
"""False under `NUMBA_DISABLE_JIT=1`, where every kernel runs as Python, for a debugger."""

unsigned: Any = np.uint32 if IS_ENABLED else int
"""Around an index on a hot path, this spares Numba's test for a negative one."""


def kernel(function: Function) -> Function:
    """Let compiled code call `function`, inlined. From Python it stays a plain function."""
    return kernel_with(forceinline=True)(function)


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """`kernel`, with Numba options of your own."""

    def register(function: Function) -> Function:
        SOURCES[function] = source_digest(function)
        return register_jitable(pipeline_class=KernelCompiler, **options)(function)

    return register


_MAY_ALLOCATE = ("look_ahead", "follows", "start", "step", "reset")
"""A user's methods that return no array, so that whatever they make is freed again."""


def kernel_methods(cls: Class) -> Class:
    """Make each public method of a named tuple a kernel. Call them with positional arguments."""
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            allocates = name in _MAY_ALLOCATE and not is_library(cls.__module__)
            kernel_with(forceinline=True, **{"_nrt": True} if allocates else {})(method)
            dispatch_by_class(name)
    return cls


def is_kernel(function: object) -> bool:
    return inspect.isfunction(function) and function in SOURCES


class Version(NamedTuple):
    machine_code: Callable[..., Any]
    dependencies: Dependencies
    address: int  # in Numba's calling convention


class Compiled(Generic[Params, Result]):
    """A function that is compiled, once per kind of arguments, when Python calls it.

    It is compiled again when a value that it has frozen changes. Wherever a user's kernel takes
    part, every index is checked.
    """

    def __init__(self, function: Callable[Params, Result], *, allocates: bool) -> None:
        SOURCES[function] = source_digest(function)
        self.function = function
        self.allocates = allocates
        self._versions: dict[Any, Version] = {}
        self._failures: dict[Any, tuple[Dependencies, CompileError]] = {}

    def __call__(self, *args: Params.args, **_: Params.kwargs) -> Result:
        return self.specialise(*args)(*args, **_)

    def specialise(self, *args: Any) -> Callable[Params, Result]:
        """The machine code for arguments like these. It checks no types, so it is quick to call."""
        if not IS_ENABLED:
            return self.function
        kind = _kind(args)
        version = self._current(kind, args)
        if version.dependencies.has_user_code:  # whose globals may change between any two calls
            return functools.partial(self._call_current, kind)
        return version.machine_code

    def version(self, *args: Any, prepare: Prepare | None = None) -> Version:
        """:param prepare: is given the user's functions that take part, before they compile."""
        return self._current(_kind(args), args, prepare)

    def address(self, *args: Any) -> int:
        return self.version(*args).address

    def _call_current(self, kind: Any, *args: Any) -> Result:
        return self._current(kind, args).machine_code(*args)

    def _current(self, kind: Any, args: tuple[Any, ...], prepare: Prepare | None = None) -> Version:
        version = self._versions.get(kind)
        if version is not None and not version.dependencies.have_changed():
            return version
        if kind in self._failures and not self._failures[kind][0].have_changed():
            raise self._failures[kind][1].with_traceback(None)
        dependencies = Dependencies(self.function, args)
        try:
            if prepare is not None:
                prepare(dependencies.users_functions)
            version = self._versions[kind] = self._compile(args, dependencies)
        except CompileError as error:
            self._failures[kind] = dependencies, error
            raise
        return version

    def _compile(self, args: tuple[Any, ...], dependencies: Dependencies) -> Version:
        signature = tuple(numba.typeof(argument) for argument in args)
        checks_bounds = dependencies.has_user_code or bool(numba.config.BOUNDSCHECK)
        facts = dependencies.facts
        # Numba's cache misses edits to other files, and processes that add different signatures
        # to one cache file can swap them. A name of its own for each version avoids both.
        summary = repr([str(signature), sorted(facts.items()), checks_bounds, _GLUE])
        function: Any = self.function
        named = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        named.__qualname__ += "_" + hashlib.sha256(summary.encode()).hexdigest()[:16]
        # Without reference counts, passing named tuples of arrays around costs nothing.
        options = {"nogil": True, "error_model": "numpy", "_nrt": self.allocates}
        options |= {"boundscheck": checks_bounds, "no_cfunc_wrapper": True}
        try:
            dispatcher = numba.njit(named, cache=True, **options)
        except RuntimeError:  # no folder for the cache is writable
            dispatcher = numba.njit(named, **options)
        codes = {each: code for each, (code, _) in dependencies.bodies.items()}
        with _compiling({**facts, **codes}, dependencies, checks_bounds):
            machine_code, result = dispatcher.compile(signature), dispatcher.overloads[signature]
        address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
        return Version(machine_code, dependencies, address)


def compiled(function: Callable[Params, Result]) -> Compiled[Params, Result]:
    """An entry to compiled code that works in place: it can neither make nor return an array."""
    return Compiled(function, allocates=False)


def compiled_allocating(function: Callable[Params, Result]) -> Compiled[Params, Result]:
    """An entry to compiled code that makes arrays, and pays for counting references to them."""
    return Compiled(function, allocates=True)


@compiled
def _store(value: object, memory: np.ndarray) -> int:
    return store(value, memory)


def pin(value: Result) -> Result:
    """A named tuple that costs nothing to pass, to an entry that takes it through `unpin`."""
    if not IS_ENABLED:
        return value
    memory = np.empty(512, np.int64)
    while (words := _store(value, memory)) > len(memory):
        memory = np.empty(words, np.int64)
    pinned = Pinned(memory.ctypes.data)
    pinned.value, pinned.memory, pinned.kind = value, memory, (Pinned, _kind(value))
    return pinned  # type: ignore[return-value]


_GLUE = [source_digest(each) for each in (kernel, forget_compiled, source_digest, unpin)]
_FACTS_SO_FAR: dict[bool, dict[Any, Any]] = {True: {}, False: {}}
"""With bounds checks and without, for which Numba keeps each kernel apart."""


@contextlib.contextmanager
def _compiling(
    facts: dict[Any, Any], dependencies: Dependencies, checks_bounds: bool
) -> Iterator[None]:
    """Numba reuses each kernel that it has compiled, so it must forget those that are outdated."""
    with global_compiler_lock, event.install_listener("numba:compile", _Announcer()):
        usual, collects = numba.config.BOUNDSCHECK, gc.isenabled()
        gc.disable()  # or it would pass over torch's many objects again and again
        numba.config.BOUNDSCHECK = 1 if checks_bounds else usual
        try:
            known = _FACTS_SO_FAR[checks_bounds]
            if dependencies.dispatchers:  # which may have been compiled at any time, unchecked
                forget_compiled(SOURCES, with_checks=(True, False))
                for dispatcher in dependencies.dispatchers:
                    dispatcher.recompile()
            elif any(known.get(label, fact) != fact for label, fact in facts.items()):
                forget_compiled(SOURCES, with_checks=(checks_bounds,))
            known.update(facts)
            KernelCompiler.failures.clear()
            yield
        except Exception as error:
            if not (users := dependencies.users_functions):
                raise
            # The innermost failure comes first. If none is a user's, it is of what one returns.
            failures = [*KernelCompiler.failures, (users[0], error)]
            function, cause = next(each for each in failures if each[0] in users)
            cause = failures[0][1] if cause is error else cause
            raise condensed(cause, function.__code__) from None
        finally:
            numba.config.BOUNDSCHECK = usual
            if collects:
                gc.enable()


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
    cls = type(value)
    if cls is np.ndarray:
        return value.dtype, value.ndim, value.flags.num & _LAYOUT_FLAGS
    if cls in _SCALARS:
        return cls
    if isinstance(value, tuple):
        return cls, *map(_kind, value)
    return (
        _kind(np.asarray(value)) if isinstance(value, np.ndarray) else getattr(value, "kind", cls)
    )


_LAYOUT_FLAGS = 0x0501  # C-contiguous, aligned and writeable
_SCALARS = {int, float, bool, type(None)}
