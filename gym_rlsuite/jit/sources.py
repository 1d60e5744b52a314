"""All that a piece of machine code depends on: source files, and the values that it has frozen."""

import dis
import enum
import functools
import hashlib
import inspect
import linecache
import operator
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

from gym_rlsuite.jit.pinning import Pinned
from gym_rlsuite.stock import is_library

# Each function's source is hashed as it is loaded. Later, the file may be a newer release's.
SOURCES: dict[Callable[..., Any], str] = {}


def source_digest(function: Callable[..., Any]) -> str:
    """A hash of the function's whole file, or of its notebook cell."""
    file = function.__code__.co_filename
    linecache.checkcache(file)
    return hashlib.sha256("".join(linecache.getlines(file)).encode()).hexdigest()


def bytecode_of(function: Any) -> str:
    """Tells apart functions that have no source, share a line, or are older than their file."""
    return _bytecode(function.__code__)


@functools.lru_cache(maxsize=1024)
def _bytecode(code: CodeType) -> str:
    constants = [
        _bytecode(each)
        if isinstance(each, CodeType)
        else sorted(map(repr, each))
        if isinstance(each, frozenset)
        else each
        for each in code.co_consts
    ]
    parts = code.co_code, constants, code.co_names, code.co_varnames, code.co_argcount
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def instructions_of(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of its inner functions too."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions_of(constant)


def users_functions(function: Callable[..., Any]) -> list[FunctionType]:
    """`function` and all that it may call, but for the libraries' own."""
    return Dependencies(function, ()).users_functions


class Dependencies:
    """What is reachable from an entry and its arguments, through globals, closures and modules.

    Numba reads each such value once, while it compiles. `facts` describes them all, and
    `have_changed()` tells when the machine code is out of date.
    """

    def __init__(self, entry: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.facts: dict[str, str] = {}
        self.users_functions: list[FunctionType] = []
        self.dispatchers: list[Dispatcher] = []
        self._seen: set[Any] = set()
        self._places: dict[tuple[int, str], tuple[Mapping[str, Any], str, Any]] = {}
        self._cells: list[tuple[Any, Any]] = []
        self._arrays: list[tuple[np.ndarray, bytes]] = []
        self._describe(entry)
        self._visit_classes(arguments)
        self._namespaces: list[Any] = [namespace for namespace, _, _ in self._places.values()]
        self._names = [name for _, name, _ in self._places.values()]
        self._values = [value for _, _, value in self._places.values()]
        # A notebook's `%autoreload` puts new code into the old functions.
        self.bodies = {each: (each.__code__, each.__defaults__) for each in self.users_functions}

    @property
    def has_user_code(self) -> bool:
        return bool(self.users_functions)

    def have_changed(self) -> bool:
        try:
            values = map(operator.getitem, self._namespaces, self._names)
            return (
                not all(map(operator.is_, values, self._values))
                or any(
                    each.__code__ is not code or each.__defaults__ is not defaults
                    for each, (code, defaults) in self.bodies.items()
                )
                or any(cell.cell_contents is not value for cell, value in self._cells)
                or any(array.tobytes() != contents for array, contents in self._arrays)
            )
        except KeyError:
            return True

    def _visit_classes(self, argument: Any) -> None:
        if isinstance(argument, Pinned):
            argument = argument.value
        elif isinstance(argument, int) and hasattr(argument, "functions"):  # a `Struct`
            self.facts["structs"] = source_digest(type(argument).__new__)
            self._describe(tuple(argument.functions.values()))
            argument = tuple(argument.values.values())  # type: ignore[attr-defined]
        if isinstance(argument, tuple):
            self._describe(type(argument))
            for part in argument:
                self._visit_classes(part)

    def _describe(self, value: object) -> str:
        """Equal for values that compile alike. It also visits the code that `value` holds."""
        if isinstance(value, np.ndarray):
            self._arrays.append((value, contents := value.tobytes()))
            return f"{value.dtype}{value.shape}{hashlib.sha256(contents).hexdigest()}"
        if isinstance(value, tuple):
            return f"{self._describe(type(value))}{[self._describe(part) for part in value]}"
        if isinstance(value, Dispatcher):
            self.dispatchers.append(value)
            return self._describe(value.py_func)
        if isinstance(value, enum.EnumMeta):
            return repr(list(value))
        if isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | None):
            return repr(value)
        if isinstance(value, type) and issubclass(value, tuple):
            return self._visit_class(value)
        if inspect.isfunction(value) and (value in SOURCES or not is_library(value.__module__)):
            return self._visit_function(value)
        return getattr(value, "__name__", type(value).__name__)

    def _visit_class(self, cls: type) -> str:
        label = f"{cls.__module__}.{cls.__qualname__}"
        if cls not in self._seen:
            self._seen.add(cls)
            for base in cls.__mro__:
                for name, member in vars(base).items():
                    if inspect.isfunction(member) and not name.startswith("_"):
                        self._note(f"{label}({base.__name__})", vars(base), name)
        return label

    def _visit_function(self, function: Any) -> str:
        code, namespace = function.__code__, function.__globals__
        name = f"{function.__module__}.{function.__qualname__}:{code.co_firstlineno}"
        if function in self._seen:
            return name
        self._seen.add(function)
        # Closures of one function share its name.
        label = name + "'" * sum(each.rstrip("'") == name for each in self.facts)
        source = SOURCES.get(function) or source_digest(function)
        if not is_library(function.__module__):
            self.users_functions.append(function)
            source += bytecode_of(function)
        self.facts[label] = source + self._describe(function.__defaults__)
        names = list(dict.fromkeys(_names_in(code)))
        self._note_all(label, namespace, names)
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._cells.append((cell, cell.cell_contents))
            self.facts[f"{label} {variable}"] = self._describe(cell.cell_contents)
            self._look_into(f"{label} {variable}", cell.cell_contents, names)
        return name

    def _note_all(self, label: str, namespace: Mapping[str, Any], names: list[str]) -> None:
        for name in names:
            if name in namespace and name not in label.split()[1:]:
                self._note(label, namespace, name)
                self._look_into(f"{label} {name}", namespace[name], names)

    def _look_into(self, label: str, value: object, names: list[str]) -> None:
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in _FIXED:
            self._note_all(label, vars(value), names)

    def _note(self, label: str, namespace: Mapping[str, Any], name: str) -> None:
        self._places[id(namespace), name] = namespace, name, namespace[name]
        self.facts[f"{label} {name}"] = self._describe(namespace[name])


_FIXED = ("numpy", "math", "numba")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
