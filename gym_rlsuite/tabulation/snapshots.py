"""Freezing Python objects into hashable values, and thawing copies of them.

Unlike a pickle, equal objects freeze alike. Unlike `copy.deepcopy`, NumPy views stay views and
closures are copied too. Two names for one object stay two names for one object.
"""

import copyreg
import enum
import logging
import pathlib
import random
import re
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from fractions import Fraction
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite.dynamics import TableDynamics
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.stock import module_name
from gym_rlsuite.tabulation.patches import PATCH_OF, Patch
from gym_rlsuite.tabulation.source import is_envs_own
from gym_rlsuite.tabulation.unread import Unread

PLAIN = {type(None), bool, int, float, complex, str, bytes, range} | {
    kind for kind in np.sctypeDict.values() if kind not in (np.void, np.object_)
}
_UNCHANGING = (
    *(type, ModuleType, CodeType, enum.Enum, np.dtype, np.ufunc, Fraction, Decimal, FiniteMDP),
    *(pathlib.PurePath, re.Pattern, logging.Logger, Patch, type(...), property),
)
_GENERATORS = {
    np.random.Generator: "numpy",
    np.random.RandomState: "legacy",
    random.Random: "python",
}
_OUTPUTS = ("_io", "_csv", "_thread", "pygame", "matplotlib", "tkinter", "tqdm", "tempfile")
_LONG = 64
MISSING = object()
"""The value of an attribute that does not exist."""


class Node(tuple[Any, ...]):
    """A frozen value that needs thawing: a method of `Thawer`, and its arguments."""

    __slots__ = ()
    __array_ufunc__ = None  # or a NumPy number would compare itself with each part


class Same:
    """Makes any object hashable, by its identity."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.value is self.value


class Thawer:
    """Makes fresh objects from frozen values.

    :param kept: the objects that the `Freezer` did not copy.
    :param generators: by kind, what takes the place of each generator.
    """

    def __init__(self, kept: list[Any], generators: dict[str, Any]) -> None:
        self.kept, self.generators = kept, generators
        self.made: list[Any] = []

    def thaw(self, frozen: Any) -> Any:
        return getattr(self, frozen[0])(*frozen[1:]) if type(frozen) is Node else frozen

    def new(self, value: Any) -> Any:
        self.made.append(value)
        return value

    def container(self, kind: type, size: int) -> Any:
        return self.new(kind())

    def uncopied(self, same: Same, is_output: bool) -> Any:
        return same.value

    def _same(self, same: Same) -> Any:
        return same.value

    def _kept(self, index: int) -> Any:
        return self.kept[index]

    def _again(self, index: int) -> Any:
        return self.made[index]

    def _generator(self, kind: str) -> Any:
        return self.generators[kind]

    def _method(self, owner: Any, name: str) -> Any:
        return getattr(self.thaw(owner), name)

    def _bound(self, function: Any, owner: Any) -> Any:
        return MethodType(self.thaw(function), self.thaw(owner))

    def _tuple(self, kind: type[tuple[Any, ...]], items: tuple[Any, ...]) -> Any:
        return tuple.__new__(kind, map(self.thaw, items))

    def _list(self, items: tuple[Any, ...], is_plain: bool) -> Any:
        list.extend(made := self.container(list, len(items)), self._all(items, is_plain))
        return made

    def _set(self, items: Any, is_plain: bool) -> Any:
        set.update(made := self.container(set, len(items)), self._all(items, is_plain))
        return made

    def _dict(self, items: tuple[Any, ...]) -> Any:
        dict.update(made := self.container(dict, len(items)), self._pairs(items))
        return made

    def _array(self, dtype: np.dtype, shape: tuple[int, ...], order: Any, data: bytes) -> Any:
        return self.new(np.ndarray(shape, dtype, data, order=order).copy(order))

    def _objects(self, shape: tuple[int, ...], items: tuple[Any, ...]) -> Any:
        made = self.new(np.empty(shape, object))
        for index, item in zip(np.ndindex(shape), items, strict=True):
            made[index] = self.thaw(item)
        return made

    def _view(self, base: Any, dtype: np.dtype, shape: Any, offset: int, strides: Any) -> Any:
        return self._later(lambda: np.ndarray(shape, dtype, self.thaw(base), offset, strides))

    def _instance(self, kind: type, attributes: tuple[Any, ...]) -> Any:
        vars(made := self.new(object.__new__(kind))).update(self._pairs(attributes))
        return made

    def _cell(self, contents: Any) -> Any:
        made = self.new(CellType())
        if (value := self.thaw(contents)) is not MISSING:
            made.cell_contents = value
        return made

    def _function(self, code: CodeType, namespace: Same, cells: Any, rest: Any) -> Any:
        made = FunctionType(code, namespace.value, closure=self.thaw(cells))
        made.__defaults__, made.__kwdefaults__ = self.thaw(rest)
        return made

    def _reduced(self, call: Any, state: Any, items: Any, pairs: Any) -> Any:
        """As `pickle` would make it."""

        def construct() -> Any:
            make, arguments = self.thaw(call)
            return make(*arguments)

        made = self._later(construct)
        if (state := self.thaw(state)) is not None and hasattr(made, "__setstate__"):
            made.__setstate__(state)
        elif state is not None:
            attributes, slots = state if isinstance(state, tuple) else (state, None)
            for name, value in (attributes or {}).items():
                vars(made)[name] = value
            for name, value in (slots or {}).items():
                object.__setattr__(made, name, value)
        for item in self.thaw(items):
            made.append(item)
        for key, value in self.thaw(pairs):
            made[key] = value
        return made

    def _later(self, make: Callable[[], Any]) -> Any:
        """For an object that was numbered before the parts that it is made from."""
        index = len(self.made)
        self.made.append(None)
        made = self.made[index] = make()
        return made

    def _all(self, items: Iterable[Any], is_plain: bool) -> Iterable[Any]:
        return items if is_plain else map(self.thaw, items)

    def _pairs(self, items: tuple[Any, ...]) -> list[tuple[Any, Any]]:
        return [(self.thaw(key), self.thaw(value)) for key, value in items]


class Freezer:
    """Values that are frozen by one freezer must be thawed by one thawer, in the same order.

    :param kept: by id, the number of each object that is not to be copied.
    :param functions: those that are not to be copied. If None, that is all, and they are noted.
    """

    def __init__(self, kept: dict[int, int], functions: set[Any] | None) -> None:
        self.kept, self.functions = kept, functions
        self.code: list[Any] = []  # the classes and functions that were met
        self.seen: dict[int, tuple[int, Any]] = {}
        self._long: dict[Hashable, Hashable] = {}

    def attribute(self, value: Any, path: str | None) -> Hashable:
        """An attribute, or an entry of a small dict. `path` is its name in the env."""
        return self.freeze(value)

    def generator(self, value: Any, kind: str) -> Hashable:
        return Node(("_generator", kind))

    def freeze(self, value: Any, path: str | None = None) -> Any:
        if (kind := type(value)) in PLAIN:
            return value
        if kind is tuple and PLAIN.issuperset(map(type, value)):
            return value
        if (key := id(value)) in self.kept:
            return Node(("_kept", self.kept[key]))
        if key in self.seen:
            return Node(("_again", self.seen[key][0]))
        if kind is np.ndarray:
            return self._array(value)
        if (
            issubclass(kind, list | set | dict)
            and (plain := getattr(kind, "plain", kind)) in _BUILT_IN
        ):
            self._note(value)
            frozen = _BUILT_IN[plain](self, value, path)
            return self._long.setdefault(frozen, frozen) if len(value) > _LONG else frozen
        if issubclass(kind, Unread):
            return self.unread(value)
        return self._other(value, kind, path)

    def unread(self, value: Unread) -> Hashable:
        value.read()

    def _note(self, value: Any) -> None:
        self.seen[id(value)] = len(self.seen), value  # which also keeps the id from being reused

    def _items(self, items: Iterable[Any], path: str | None) -> tuple[tuple[Any, ...], bool]:
        """The frozen items, and whether none of them needs thawing."""
        if PLAIN.issuperset(map(type, items)):
            return tuple(items), True
        frozen = tuple([self.freeze(item, path and f"{path}[]") for item in items])
        return frozen, Node not in map(type, frozen)

    def _list(self, value: list[Any], path: str | None) -> Node:
        return Node(("_list", *self._items(value, path)))

    def _set(self, value: set[Any], path: str | None) -> Node:
        items, is_plain = self._items(value, None)
        return Node(("_set", frozenset(items) if is_plain else items, is_plain))

    def _dict(self, value: dict[Any, Any], path: str | None) -> Node:
        if path and len(value) <= _LONG and set(map(type, value)) == {str}:
            items = [(key, self.attribute(each, f"{path}[{key!r}]")) for key, each in value.items()]
        else:
            items = [(self.freeze(key), self.freeze(each)) for key, each in value.items()]
        return Node(("_dict", tuple(items)))

    def _array(self, array: np.ndarray) -> Hashable:
        self._note(array)
        if array.dtype.hasobject:
            return Node(("_objects", array.shape, tuple(map(self.freeze, array.flat))))
        if type(base := array.base) is np.ndarray and base.flags.forc and array.size:
            offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
            layout = array.dtype, array.shape, offset, array.strides
            return Node(("_view", self.freeze(base), *layout))
        order: Any = "F" if array.flags.fnc else "C"
        frozen = Node(("_array", array.dtype, array.shape, order, array.tobytes(order)))
        return self._long.setdefault(frozen, frozen) if array.size > _LONG else frozen

    def _other(self, value: Any, kind: type, path: str | None) -> Any:
        if id(value) in PATCH_OF:
            return PATCH_OF[id(value)]
        if kind is TableDynamics:
            return Node(("_same", Same(value)))
        if issubclass(kind, tuple) and not getattr(value, "__dict__", None):
            self.code.append(kind)
            items, is_plain = self._items(value, path)
            return value if is_plain else Node(("_tuple", kind, items))
        if kind is frozenset and self._items(value, None)[1]:
            return value
        if kind is object or issubclass(kind, _UNCHANGING):
            self.code.append(kind if issubclass(kind, enum.Enum) else value)
            return value
        for generator, name in _GENERATORS.items():
            if issubclass(kind, generator) and kind is not random.SystemRandom:
                return self.generator(value, name)
        if kind in (FunctionType, MethodType, BuiltinFunctionType, CellType):
            return self._callable(value)
        self.code.append(kind)
        if is_plain_class(kind):
            self._note(value)
            attributes = with_generator(value).items()
            items = tuple([(k, self.attribute(v, path and f"{path}.{k}")) for k, v in attributes])
            return Node(("_instance", kind, items))
        return self._reduced(value, kind)

    def _callable(self, value: Any) -> Any:
        if type(value) is CellType:
            self._note(value)
            return Node(("_cell", self.freeze(contents_of(value))))
        if type(value) is FunctionType:
            if self.functions is None or value in self.functions or "<" not in value.__qualname__:
                self.code.append(value)
                return value
            rest = value.__defaults__, value.__kwdefaults__
            parts = Same(value.__globals__), self.freeze(value.__closure__), self.freeze(rest)
            return Node(("_function", value.__code__, *parts))
        if isinstance(owner := value.__self__, ModuleType | type | None):
            self.code.append(owner)
            return value
        if type(value) is MethodType and not isinstance(owner, tuple(_GENERATORS)):
            return Node(("_bound", self.freeze(value.__func__), self.freeze(owner)))
        return Node(("_method", self.freeze(owner), value.__name__))

    def _reduced(self, value: Any, kind: type) -> Any:
        library = module_name(kind).partition(".")[0]
        try:
            if library == "matplotlib":  # which could be copied, at great length
                raise TypeError
            reduce = copyreg.dispatch_table.get(kind)
            reduced: Any = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            return Node(("uncopied", Same(value), library in _OUTPUTS))
        if isinstance(reduced, str):  # a global, such as a cached function
            self.code.append(value)
            return Node(("_same", Same(value)))
        self._note(value)
        make, arguments, state, items, pairs = [*reduced, None, None, None][:5]
        parts = (make, arguments), state, tuple(items or ()), tuple(pairs or ())
        return Node(("_reduced", *map(self.freeze, parts)))


_BUILT_IN: dict[type, Callable[..., Node]] = {
    list: Freezer._list,
    set: Freezer._set,
    dict: Freezer._dict,
}
_ANY_GENERATOR = np.random.default_rng(0)


def with_generator(value: Any) -> dict[str, Any]:
    """The attributes, with the generator that an env or a space makes when it first needs one."""
    if isinstance(value, gym.Space) or (
        isinstance(value, gym.Env) and not isinstance(value, gym.Wrapper)
    ):
        own = vars(value).get("_np_random") or _ANY_GENERATOR
        return {"_np_random": own} | vars(value) | {"_np_random": own, "_np_random_seed": -1}
    return vars(value)


def contents_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def keeps_all_in_dict(kind: type) -> bool:
    """False for a class with slots, or with a base that is written in C."""
    return bool(kind.__dictoffset__) and kind.__basicsize__ <= Same.__basicsize__


def is_plain_class(kind: type) -> bool:
    """Whether to copy an instance by its attributes. Pickling an env often drops its episode."""
    is_known = is_envs_own(module := module_name(kind)) or module.startswith(("gym", "stable_"))
    return is_known and keeps_all_in_dict(kind)
