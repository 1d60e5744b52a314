"""Every place in which an env can keep state: its layers' attributes, and what their code names."""

import contextlib
import dis
import enum
import functools
import importlib.util
import itertools
import operator
import os
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import gymnasium as gym

from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.jit.sources import instructions_of
from gym_rlsuite.stock import module_name
from gym_rlsuite.tabulation.snapshots import MISSING, Freezer, contents_of, with_generator
from gym_rlsuite.tabulation.source import is_envs_own

_CACHE: Any = type(functools.cache(len))


class Place(NamedTuple):
    """An entry of a dict, or an attribute of anything else: a class, a module, a closure's cell."""

    owner: Any
    name: str

    def read(self) -> Any:
        if type(self.owner) is dict:
            return self.owner.get(self.name, MISSING)
        if self.name == "cell_contents":
            return contents_of(self.owner)
        return getattr(self.owner, self.name, MISSING)

    def write(self, value: object) -> None:
        is_dict = type(self.owner) is dict
        if value is not MISSING:
            (operator.setitem if is_dict else setattr)(self.owner, self.name, value)
        elif self.read() is not MISSING:
            (operator.delitem if is_dict else delattr)(self.owner, self.name)


def attributes_of(layer: gym.Env) -> dict[str, Any]:
    """The attributes to explore with: no render mode, and our own envs' kernels as plain Python."""
    attributes = dict(with_generator(layer))
    if isinstance(layer, FiniteEnv):
        attributes = layer.in_python(attributes["_np_random"]) | {
            name: attributes[name] for name in ("_np_random", "_np_random_seed")
        }
    if attributes.get("render_mode") is not None:
        attributes["render_mode"] = None
    return attributes


class Survey:
    """Follows an env's attributes and code to all the globals and closures that they name."""

    def __init__(self, values: list[Any], kept: dict[int, int]) -> None:
        self.places: dict[str, Place] = {}
        """By the name that a user knows each by. The layers' own attributes are not among them."""
        self.functions: set[FunctionType] = set()
        self.classes: dict[type, set[str]] = {}
        """With the names that each defines."""
        self.members: list[Any] = []
        """Methods, code and the like, which the cache compares to notice an edit of the env."""
        self.identified: set[str] = set()
        """Names of attributes whose identity or type is tested, which no stand-in would notice."""
        self.has_heaps = False
        """`heapq` changes a list without calling its methods."""
        self.read_keys = {each for each in values if type(each) is str}
        """Texts that may be looked up in a dict, such as a key of `info` that a wrapper reads."""
        self.caches: set[Any] = set()
        """The functions under `functools.cache`."""
        self._modules: set[ModuleType] = set()
        self._attributes: set[str] = set()
        self._freezer, self._known = Freezer(kept, None), set[tuple[int, str]]()
        for value in values:
            self._freezer.freeze(value)
        while self._freezer.code:
            self._visit(self._freezer.code.pop())
            if not self._freezer.code:
                self._add_named()

    def _visit(self, code: Any) -> None:
        if isinstance(code, type):
            for cls in code.__mro__:
                if cls not in self.classes and is_envs_own(module_name(cls)):
                    self._visit_class(cls)
        elif isinstance(code, FunctionType) and code not in self.functions:
            self.functions.add(code)
            self._visit(getattr(code, "__wrapped__", None))
            if is_envs_own(code.__globals__.get("__name__")):
                self._visit_function(code)
        elif isinstance(code, ModuleType) and code not in self._modules:
            if _is_local(code.__name__, getattr(code, "__file__", None)):
                self._visit_module(code)
            elif is_envs_own(code.__name__):
                self._modules.add(code)
        elif type(code) is _CACHE and isinstance(code.__wrapped__, FunctionType):
            self.caches |= {code} if is_envs_own(code.__module__) else set()
            self._visit(code.__wrapped__)

    def _visit_class(self, cls: type) -> None:
        self.classes[cls] = set(vars(cls))
        for name, member in list(vars(cls).items()):
            if hasattr(type(member), "__get__"):
                self.members.append(member)
                self._visit(member)
                for part in ("fget", "fset", "func", "__func__", "__wrapped__"):
                    self._visit(getattr(member, part, member))
            elif not (name.startswith(("__", "_abc_")) or issubclass(cls, enum.Enum)):
                self._add(f"{cls.__name__}.{name}", cls, name)

    def _visit_function(self, function: FunctionType) -> None:
        names = _names_in(function.__code__)
        self.identified |= names.identified
        self.read_keys |= names.keys
        self._attributes.update(names.attributes)
        self.members.append(function.__code__)  # which a reload replaces in the same function
        if {"environ", "getenv"} & {*names.attributes, *names.globals}:
            self.members.append(dict(os.environ))
        if {"eval", "exec", "globals"} & {*names.globals}:
            self.members.append(object())  # it may read any global, so no table is remembered
        for name in names.imports:
            self._visit(_imported(name, function.__globals__.get("__package__")))
        self.has_heaps |= any(each.startswith("heap") for each in names.globals + names.attributes)
        for name in names.globals:
            if name in function.__globals__ or name in names.assigned or name == "len":
                self._add(f"the global {name}", function.__globals__, name)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            self._add(f"the variable {name}", cell, "cell_contents")
        for name in ("__defaults__", "__kwdefaults__", *vars(function)):
            value = getattr(function, name)
            if name != "__wrapped__" and self._freezer.freeze(value) is not value:
                self._add(f"{function.__name__}.{name}", function, name)
            else:
                self.members.append(value if isinstance(value, tuple) else None)

    def _visit_module(self, module: ModuleType) -> None:
        """Add all of a module's data, since the env may pass the module around."""
        self._modules.add(module)
        for name, value in list(vars(module).items()):
            if not (name.startswith("__") or callable(value) or isinstance(value, ModuleType)):
                self._add(f"{module.__name__}.{name}", vars(module), name)

    def _add_named(self) -> None:
        for module in list(self._modules):
            for name in sorted(self._attributes & vars(module).keys()):
                self._add(f"{module.__name__}.{name}", vars(module), name)

    def _add(self, label: str, owner: object, name: str) -> None:
        place = Place(owner, name)
        if (id(owner), name) not in self._known:
            self._known.add((id(owner), name))
            while label in self.places:
                label += "'"
            self.places[label] = place
            self._freezer.freeze(place.read())


class _Names(NamedTuple):
    """What a function's bytecode names. `identified` and `keys` are as in `Survey`."""

    globals: tuple[str, ...]
    assigned: frozenset[str]
    attributes: tuple[str, ...]
    identified: frozenset[str]
    keys: frozenset[str]
    imports: tuple[str, ...]


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> _Names:
    instructions = list(instructions_of(code))

    def names(is_wanted: Callable[[dis.Instruction], bool]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.argval for each in instructions if is_wanted(each)))

    def line(instruction: dis.Instruction) -> int | None:
        return instruction.positions.lineno if instruction.positions else None

    identifying = {
        line(each)
        for before, each in itertools.pairwise(instructions)
        if (each.opname == "IS_OP" and type(before.argval) not in (bool, type(None)))
        or (each.opname == "LOAD_GLOBAL" and each.argval in ("type", "id"))
    }
    threes = list(zip(instructions, instructions[1:], instructions[2:], strict=False))
    loads = ("LOAD_ATTR", "LOAD_GLOBAL", "LOAD_DEREF")
    return _Names(
        names(lambda each: each.opname.endswith("_GLOBAL")),
        frozenset(names(lambda each: each.opname == "STORE_GLOBAL")),
        names(lambda each: each.opname.endswith(("_ATTR", "_METHOD"))),
        frozenset(names(lambda each: each.opname in loads and line(each) in identifying)),
        frozenset(
            each.argval
            for before, each, after in threes
            if type(each.argval) is str
            and each.opname == "LOAD_CONST"
            and (
                after.opname == "BINARY_SUBSCR"
                or before.argval in ("get", "pop")
                or after.argrepr == "[]"
            )
        ),
        tuple(
            "." * level.argval + each.argval
            for level, _, each in threes
            if each.opname == "IMPORT_NAME"
        ),
    )


def _is_local(name: str, file: str | None) -> bool:
    """Whether a module is the user's own, rather than an installed one."""
    return is_envs_own(name) and name != "__main__" and "-packages" not in (file or "")


def _imported(name: str, package: str | None) -> ModuleType | None:
    """A module that a function imports. The user's own is loaded now, before it can be changed."""
    with contextlib.suppress(Exception):
        full_name = importlib.util.resolve_name(name, package)
        top = full_name.partition(".")[0]
        if full_name in sys.modules or _is_local(top, importlib.util.find_spec(top).origin):  # type: ignore[union-attr]
            return importlib.import_module(full_name)
    return None
