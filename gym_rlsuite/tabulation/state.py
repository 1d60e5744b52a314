"""An env's state: those of its changing attributes that its rules depend on."""

import datetime
import re
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator
from typing import Any, Literal, NoReturn

import numpy as np

from gym_rlsuite.tabulation.branches import Chooser
from gym_rlsuite.tabulation.constants import IsolatedThawer, Uncopied
from gym_rlsuite.tabulation.draws import RESEEDED, NumpyDraws, PythonDraws
from gym_rlsuite.tabulation.errors import Restart
from gym_rlsuite.tabulation.places import Survey
from gym_rlsuite.tabulation.snapshots import PLAIN, Freezer, Node
from gym_rlsuite.tabulation.unread import (
    Call,
    Count,
    Origin,
    Output,
    Trail,
    Unread,
    UnreadArray,
    length_of,
)

# `is` cannot be intercepted, so None, flags and objects are always a part of the state.
_SCALARS = PLAIN - {type(None), bool, np.bool_} | {uuid.UUID, datetime.datetime}
_CONTAINERS = {tuple, list, set, frozenset, dict, deque, defaultdict, Counter, np.ndarray}
_SEEDED = {np.random.Generator, np.random.RandomState}

Moment = Literal["start", "step", "end", "any"]


class Attribute(Origin):
    """What is known of one changing attribute, which is left out of the state until `is_read`.

    An integer that a rule tests, or a list whose length it tests, is first tried as a step count.
    """

    def __init__(self, call: Call, path: str) -> None:
        super().__init__(call)
        self.path, self.line = path, ""
        self.is_read = self.is_count = self.is_integer = self.is_list = False
        self.start: int | None = None  # of a step count: its value after a reset,
        self.rate: int | None = None  # and what each step adds
        self.sample: Hashable = None  # a real value, frozen, to tell whose fault an error is
        self.shows_sample = self.has_stood_in = False
        self.token = Node(("unread", path))  # what a snapshot holds in place of the value
        self.stand_in = Unread  # the class of what the env is given in place of it
        self._is_indexed = self._holds_objects = False

    def on_read(self, line: str, is_test: bool = False) -> NoReturn:
        if self.call.interruption is None:
            self.is_count = is_test and (self.is_integer or self.is_list) and not self.is_count
            self.is_read, self.line = not self.is_count, line or self.line
        self.call.interrupt(Restart())

    def on_store(self, value: Any) -> None:
        kind = type(value)
        if kind is tuple:
            for each in value:
                self.on_store(each)
        elif kind is UnreadArray:
            self.on_array()
        elif kind is Trail or not (kind in _SCALARS or issubclass(kind, Unread)):
            self.on_objects()

    def on_array(self) -> None:
        """The attribute may be a NumPy array, or hold one."""
        if self.stand_in is Unread:
            self.stand_in = UnreadArray
            if self.has_stood_in:
                self.call.interrupt(Restart())

    def on_objects(self) -> None:
        """The attribute may hold mutable objects, None or flags, so taking an item out reads it."""
        self._holds_objects = True
        if self._is_indexed:
            self.on_read("")

    def on_index(self) -> None:
        self._is_indexed = True
        if self._holds_objects:
            Unread(self).read()

    def check_count(self, value: Any, moment: Moment) -> None:
        """Every reset must set a step count to the same number, and every step add the same."""
        if self.is_list:
            value = length_of(value) if type(value) in (list, Trail) else None
        if moment == "start":
            if not issubclass(type(value), Count.numbers) or self.start not in (None, value):
                self.on_read("")
            self.start = int(value)
        elif moment == "step":
            if type(value) is not Count or value.origin is not self:
                self.on_read("")
            rate, assumed = value.shift - self.start, self.rate or 1
            if value.scale != assumed or not rate or (self.rate and rate != assumed):
                self.on_read("")
            self.rate = rate
            if rate != assumed:
                self.call.interrupt(Restart())


class Findings(dict[str, Attribute]):
    """All that is known of an env's attributes, by path. It outlasts a restart of the search."""

    def __init__(self, survey: Survey) -> None:
        self.call = Call(survey.read_keys | {"action_mask", "is_success"})
        self.chooser = Chooser(self.call, {each.__wrapped__.__code__ for each in survey.caches})
        self.changing: list[str] = []  # the labels of the places that some call has changed
        self.compares_arrays = False  # or else constant arrays are read-only, which is quicker
        self.stops_at_limit = False  # whether states past the time limit go unexplored
        self.action_type: type = int
        self._identified = survey.identified

    def __missing__(self, path: str) -> Attribute:
        attribute = self[path] = Attribute(self.call, path)
        attribute.is_read = re.findall(r"\w+", path)[-1] in self._identified
        return attribute

    def describe(self, label: str) -> str:
        """For messages: a place's label, with a line on which a rule reads it."""
        lines = [
            each.line for path, each in self.items() if re.match(rf"{re.escape(label)}\b", path)
        ]
        return label + next(filter(None, lines), "")


class StateFreezer(Freezer):
    """Freezes what is unread as a mere token, so that states which differ only there are one."""

    def __init__(self, kept: dict[int, int], functions: set[Any], findings: Findings) -> None:
        super().__init__(kept, functions)
        self.findings = findings

    def snapshot(self, values: list[Any], moment: Moment) -> tuple[Hashable, ...]:
        """Freeze the values of `findings.changing`, as they are at that moment of an episode."""
        self.seen, self.code, self._moment = {}, [], moment
        self._left_out: list[tuple[Attribute, Any]] = []
        frozen = tuple(map(self.attribute, values, self.findings.changing))
        for attribute, container in self._left_out:
            self._check_unshared(attribute, container)
        return frozen

    def attribute(self, value: Any, path: str | None) -> Hashable:
        if path is None:
            return self.freeze(value)
        attribute, kind = self.findings[path], type(value)
        if attribute.is_read:
            return value if kind in PLAIN else self.freeze(value, path)
        if attribute.is_count:
            attribute.check_count(value, self._moment)
            if kind is list:
                self._left_out.append((attribute, value))
        elif issubclass(kind, Unread):
            if kind in (Output, Uncopied, Trail):
                return self.unread(value)
            if kind is UnreadArray:
                attribute.on_array()
            if value.origin is not attribute:
                attribute.on_objects()
        elif (
            kind in _SCALARS
            or kind in _SEEDED
            or (kind in _CONTAINERS and id(value) not in self.kept)
        ):
            attribute.is_integer |= issubclass(kind, Count.numbers)
            attribute.is_list |= kind is list
            if attribute.sample is None:
                attribute.sample = _Sampler(self.kept, self.functions).freeze(value)
            if kind in _CONTAINERS:
                self._left_out.append((attribute, value))
        else:
            return self.freeze(value, path)
        return attribute.token

    def generator(self, value: object, kind: str) -> Hashable:
        if type(value) not in (NumpyDraws, PythonDraws):
            self.findings.call.refuse(RESEEDED)
        return super().generator(value, kind)

    def unread(self, value: Unread) -> Hashable:
        if type(value) not in (Output, Uncopied):
            value.read()
        return Node(("uncopyable", value.origin.cause, type(value)))

    def _other(self, value: object, kind: type, path: str | None) -> Any:
        frozen = super()._other(value, kind, path)
        if type(frozen) is Node and frozen[0] == "uncopied":  # each call may make another
            return self.unread(IsolatedThawer([], {}, self.findings.call).thaw(frozen))
        return frozen

    def _check_unshared(self, attribute: Attribute, container: Any) -> None:
        """A container can be left out only if no part of the state is an alias of it."""
        if attribute.is_count:
            left_out = (part for _, each in self._left_out for part in _parts(each))
            if sum(part is container for part in left_out) > 1:
                attribute.on_read("")
        for part in _parts(container):
            is_own = part is container or part is getattr(container, "base", None)
            if id(part) in self.seen or id(part) in self.kept:
                attribute.on_read("") if is_own else attribute.on_objects()
            elif type(part) in (np.ndarray, UnreadArray):
                attribute.on_array()
            elif type(part) not in _CONTAINERS:
                attribute.on_objects()


class _Sampler(Freezer):
    def unread(self, value: Unread) -> Hashable:
        return 0


class StateThawer(IsolatedThawer):
    """Thaws a snapshot, with a stand-in for each attribute that it leaves out."""

    def __init__(self, kept: list[Any], generators: dict[str, Any], findings: Findings) -> None:
        super().__init__(kept, generators, findings.call)
        self.findings = findings
        self.is_for_step = False

    def unread(self, path: str) -> Any:
        attribute = self.findings[path]
        if attribute.shows_sample and attribute.sample is not None:
            return IsolatedThawer(self.kept, self.generators, self.call).thaw(attribute.sample)
        if attribute.is_count and self.is_for_step:
            count = Count(attribute, attribute.rate or 1, attribute.start)
            return Trail(count) if attribute.is_list else count
        attribute.has_stood_in = True
        return attribute.stand_in(attribute)

    def uncopyable(self, cause: str, kind: type[Unread]) -> Unread:
        return kind(Origin(self.call, cause))


def _parts(value: Any) -> Iterator[Any]:
    """The containers, flags and objects in a value, itself included."""
    kind = type(value)
    if kind in _SCALARS or kind in (Unread, Count):
        return
    if kind is not tuple:
        yield value
    if kind is np.ndarray:
        yield from _parts(value.base) if type(value.base) is np.ndarray else ()
        yield from [None] * value.dtype.hasobject
    elif kind in _CONTAINERS:
        if kind is defaultdict and value.default_factory not in (int, float, list, set):
            yield None
        items = value.values() if issubclass(kind, dict) else value
        if not _SCALARS.issuperset(map(type, items)):
            for item in items:
                yield from _parts(item)
