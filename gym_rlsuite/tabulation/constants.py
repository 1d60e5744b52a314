"""Noticing at once, and at little cost, when a call changes what had been constant."""

import bisect
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from gym_rlsuite.tabulation.snapshots import Freezer, Same, Thawer, is_plain_class
from gym_rlsuite.tabulation.unread import Call, Origin, Output, Unread

_FEW = 32
_MUTATORS: dict[type, str] = {
    list: "append clear extend insert pop remove reverse sort "
    "__setitem__ __delitem__ __iadd__ __imul__",
    dict: "clear pop popitem setdefault update __setitem__ __delitem__ __ior__",
    set: "add clear discard pop remove update difference_update intersection_update "
    "symmetric_difference_update __ior__ __iand__ __isub__ __ixor__",
}


def _watched(plain: type) -> type:
    """A subclass that adds itself to `touched` when it is changed."""

    def reporting(method: Callable[..., Any]) -> Callable[..., Any]:
        def report(self: Any, *arguments: Any, **options: Any) -> Any:
            self.touched.append(self)
            return method(self, *arguments, **options)

        return report

    members = {name: reporting(getattr(plain, name)) for name in _MUTATORS[plain].split()}
    members["__reduce_ex__"] = lambda self, _: (plain, (plain(self),))
    return type(plain.__name__, (plain,), members | {"plain": plain, "touched": deque(maxlen=0)})


_WATCHED = {plain: _watched(plain) for plain in _MUTATORS}


class IsolatedThawer(Thawer):
    """Gives the env a stand-in for each object that cannot be copied, to keep the original safe."""

    def __init__(self, kept: list[Any], generators: dict[str, Any], call: Call) -> None:
        self.kept, self.generators, self.call, self.made = kept, generators, call, []

    def uncopied(self, same: Same, is_output: bool) -> Any:
        cause = f"its state includes a {type(same.value).__name__}, which cannot be copied"
        return (Output if is_output else Uncopied)(Origin(self.call, cause))


class Uncopied(Unread):
    """Stands in for an object that cannot be copied. Using it refuses the env."""

    __slots__ = ()
    __getattr__ = __getitem__ = __setitem__ = Unread.read


class Constants(IsolatedThawer):
    """Thaws the values that no call has changed so far, and then watches them.

    Large containers report their own changes, and arrays are read-only. The rest is compared.
    """

    def __init__(
        self, kept: list[Any], generators: dict[str, Any], call: Call, compares_lists: bool
    ) -> None:
        super().__init__(kept, generators, call)
        self._compares_lists = compares_lists
        self._touched: list[Any] = []
        self._n_plain = 0
        self._labels: list[str] = []
        self._ends: list[int] = []

    def add(self, label: str, frozen: Any) -> Any:
        value = self.thaw(frozen)
        self._labels.append(label)
        self._ends.append(len(self.made))
        return value

    def container(self, kind: type, size: int) -> Any:
        if (size <= _FEW and self._n_plain < _FEW) or (kind is list and self._compares_lists):
            self._n_plain += 1
            return self.new(kind())
        made = self.new(_WATCHED[kind]())
        made.touched = self._touched
        return made

    def watch(self, compares_arrays: bool) -> None:
        """Begin, once all constants are added. `ids` then numbers the kept objects and these."""
        self.objects = self.kept + self.made
        self.ids = {id(each): index for index, each in enumerate(self.objects)}
        self._containers, self._owners, self._others = [], [], []
        for each in self.made:
            kind = type(each)
            if kind in _MUTATORS or is_plain_class(kind):
                self._containers.append(each if kind in _MUTATORS else vars(each))
                self._owners.append(each)
            elif kind is np.ndarray and not (each.dtype.hasobject or compares_arrays):
                each.flags.writeable = False
            elif kind not in _WATCHED.values():
                self._others.append((each, self._frozen(each)))
        self._copies = [each.copy() for each in self._containers]

    def changed(self) -> set[str]:
        """The labels of the values that have changed."""
        if not (self._touched or self._others) and _are_equal(self._containers, self._copies):
            return set()
        compared = zip(self._owners, self._containers, self._copies, strict=True)
        objects = self._touched + [each for each, old in self._others if self._frozen(each) != old]
        if not _are_equal(self._containers, self._copies):
            objects += [owner for owner, now, old in compared if not _are_equal(now, old)]
        numbers = [self.ids[id(each)] - len(self.kept) for each in objects]
        return {self._labels[bisect.bisect(self._ends, number)] for number in numbers}

    def _frozen(self, value: object) -> Any:
        number = self.ids.pop(id(value))
        try:
            return _Shallow(self.ids, None).freeze(value)
        finally:
            self.ids[id(value)] = number


class _Shallow(Freezer):
    def unread(self, value: Unread) -> Same:
        return Same(value)


def _are_equal(one: Any, other: object) -> bool:
    try:
        return bool(one == other)
    except ValueError:  # an array has taken another's place
        return False
