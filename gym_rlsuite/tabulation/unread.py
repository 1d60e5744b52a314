"""Stand-in values, which an env may store and add to, but which notice when a rule reads them.

An attribute is left out of the state only while the env runs with one of these in its place.
"""

import inspect
import io
import itertools
import logging
import math
import operator
from collections.abc import Callable, Container, Iterator, Sequence
from types import FrameType, GeneratorType
from typing import Any, NoReturn

import numpy as np
from numba.extending import overload

from gym_rlsuite.tabulation.errors import Interruption, Refusal
from gym_rlsuite.tabulation.source import Line, at_line, calling_lines, is_in_try, report_of

_MOST_GUESSES = 64
_ARITHMETIC = ("add", "sub", "mul", "pow", "and", "or", "xor")
COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_PURE_FUNCTIONS = {np.mean, np.sum, np.std, np.median, np.round, np.around, np.copy}
_UFUNCS = {
    **{"less": "gt", "less_equal": "ge", "greater": "lt", "greater_equal": "le"},
    **{"equal": "eq", "not_equal": "ne", "add": "radd", "subtract": "rsub", "multiply": "rmul"},
}


class Call:
    """What is known about the call of `reset` or `step` that is in progress."""

    def __init__(self, read_keys: Container[str] = ()) -> None:
        self.read_keys = read_keys  # the texts that the env's code may look up in a dict
        self.clock: tuple[Origin, list[Line]] = Origin(self), []  # the step count last tested
        self.begin()

    def begin(self, guesses: Sequence[bool] = (), time: int = 0) -> None:
        """`guesses` answer the tests of unread values. `time` is the number of steps so far."""
        self.guesses, self.time = guesses, time
        self.interruption: Interruption | None = None  # kept, in case the env swallows it
        self.asked: list[tuple[Origin, list[Line]]] = []
        self.next_change = math.inf  # the first time at which a step count would test otherwise
        self._for_reports: bool | None = None
        self.has_continuous_draw = False

    def interrupt(self, interruption: Interruption) -> NoReturn:
        self.interruption = self.interruption or interruption
        raise self.interruption

    def refuse(self, cause: str) -> NoReturn:
        self.interrupt(Refusal(cause + at_line(calling_lines())))

    def guess(self, value: "Unread") -> bool:
        """Answer a test of `value`. The call is then run again with the other answer."""
        count = len(self.asked)
        if count == _MOST_GUESSES:
            value.read()
        self.asked.append((value.origin, _innermost()))
        return count < len(self.guesses) and self.guesses[count]

    def guess_for_report(self, value: "Unread") -> bool:
        """Python wants a real number or text for `value`, and two guesses cannot cover them all.

        So this counts as reading it, unless it goes straight into `info`, a log or a print.
        """
        frame, _ = next(calling_lines(), (None, 0))
        report = frame and report_of(frame)
        if frame is None or report is None or report.key in self.read_keys:
            value.read()
        if report.log and not _is_log(report.log, frame):
            value.read()
        if self._for_reports is None:
            self._for_reports = self.guess(value)
        return self._for_reports


class Origin:
    """Where an unread value comes from, which decides what follows when it is read."""

    def __init__(self, call: Call, cause: str = "") -> None:
        self.call, self.cause = call, cause

    def on_read(self, line: str, is_test: bool = False) -> NoReturn:
        self.call.interrupt(Refusal(self.cause + line))

    def on_store(self, value: object) -> None:
        """The env puts `value` into the unread container."""

    def on_index(self) -> None:
        """The env takes an item out of the unread container."""


class Unread:
    """An unknown value. Arithmetic gives another, a test is guessed, and any other use reads it."""

    __slots__ = ("origin",)
    origin: Origin

    def __init__(self, origin: Origin) -> None:
        object.__setattr__(self, "origin", origin)

    def read(self, *_: object, **__: object) -> NoReturn:
        self.origin.on_read(at_line(calling_lines()))

    def _derived(self, *operands: Any) -> "Unread":
        """Always a new object: `in`, and `==` on tuples, take an object to be equal to itself."""
        kind = UnreadArray if any(map(_is_array, (self, *operands))) else Unread
        return kind(self.origin)

    def _compared(self, other: object) -> "bool | Unread":
        """Arrays are compared entry by entry, and no guess could stand for the result."""
        return result if type(result := self._derived(other)) is UnreadArray else self._guess()

    def _guess(self, *_: Any) -> bool:
        return self.origin.call.guess(self)

    def _store(self, *values: object) -> None:
        for value in values:  # a generator may change the state as it runs
            self.origin.on_store(tuple(value) if type(value) is GeneratorType else value)

    def _part(self, _key: object, default: object) -> "Unread":
        self.origin.on_index()
        self.origin.on_store(default)
        return self._derived()

    def _may_raise(self) -> None:
        """In a `try` block, the env could tell from an error what the real value is."""
        if is_in_try():
            self.read()

    def _length(self) -> "Unread":
        self._may_raise()
        return Unread(self.origin)

    def __getitem__(self, key: object) -> "Unread":
        self._may_raise()
        return self._part(key, 0)

    def __setitem__(self, key: object, value: object) -> None:
        self._may_raise()
        self._store(key, value)

    def _divided(self, other: object) -> "Unread":
        self._may_raise()
        return self._derived(other)

    def __getattr__(self, name: str) -> Any:
        if name in ("append", "appendleft", "add", "extend", "insert", "clear", "fill"):
            return self._store
        if name in ("copy", "tolist", "item", "sum", "mean"):
            return self._derived
        if name == "get":
            return lambda key, default=None: self._part(key, default)
        self.read()

    def __iadd__(self, other: Any) -> Any:
        self.origin.on_store(other)
        return self + other

    def __len__(self) -> int:
        return 1000 if self.origin.call.guess_for_report(self) else 1

    def __float__(self) -> float:
        return float(Unread.__len__(self))

    def __iter__(self) -> Iterator["Unread"]:
        return iter([self._derived()] * (1 + self.origin.call.guess_for_report(self)))

    def __format__(self, *_: object) -> str:
        return str(Unread.__len__(self))

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function not in _PURE_FUNCTIONS or "out" in options:
            self.origin.call.guess_for_report(self)
        return UnreadArray(self.origin)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or "out" in options:
            self.read()
        if ufunc.__name__ in _UFUNCS and inputs[-1] is self:
            return getattr(self, f"__{_UFUNCS[ufunc.__name__]}__")(inputs[0])
        return UnreadArray(self.origin)

    __int__ = __len__
    __str__ = __repr__ = __format__
    __bool__ = __contains__ = _guess
    __neg__ = __pos__ = __abs__ = __round__ = __copy__ = __deepcopy__ = _derived
    __hash__ = __index__ = __call__ = __next__ = __setattr__ = __delitem__ = __reduce_ex__ = read
    __class__ = property(read)  # which `isinstance` asks for


for _name in _ARITHMETIC:
    setattr(Unread, f"__{_name}__", Unread._derived)
    setattr(Unread, f"__r{_name}__", Unread._derived)
for _name in ("truediv", "floordiv", "mod"):
    setattr(Unread, f"__{_name}__", Unread._divided)
    setattr(Unread, f"__r{_name}__", Unread._divided)
for _name in COMPARISONS:
    setattr(Unread, f"__{_name}__", Unread._compared)
Sequence.register(Unread)  # or a sequence pattern would fail without reading it


class UnreadArray(Unread):
    """An unread value that may be a NumPy array, or hold one."""

    __slots__ = ()


class Output(Unread):
    """A file, a window or a lock: whatever is done to it is swallowed."""

    __slots__ = ()

    def __getattr__(self, name: str) -> "Output":
        return self

    def __call__(self, *_: Any, **__: Any) -> "Output":  # type: ignore[override]
        return self

    def __exit__(self, *_: object) -> None:
        pass

    __enter__ = __call__
    __setattr__ = __exit__  # type: ignore[assignment]


class Linear(Unread):
    """`scale * x + shift`, for an unknown x that can be compared with a number exactly."""

    __slots__ = ("scale", "shift")
    numbers: Any = (int, float, np.integer, np.floating)

    def __init__(self, origin: Origin, scale: Any, shift: Any) -> None:
        super().__init__(origin)
        object.__setattr__(self, "scale", scale)
        object.__setattr__(self, "shift", shift)

    def compare(self, test: Callable[[Any, Any], Any], other: Any) -> Any:
        raise NotImplementedError

    def _changed(self, factor: Any, term: Any) -> Any:
        if not (issubclass(type(factor), self.numbers) and issubclass(type(term), self.numbers)):
            return self._derived(factor, term)
        scaled = self.scale * factor, self.shift * factor + term
        return type(self)(self.origin, *scaled) if factor else term

    def __add__(self, term: Any) -> Any:
        return self._changed(1, term)

    def __sub__(self, term: Any) -> Any:
        return -(-self + term)

    def __rsub__(self, term: Any) -> Any:
        return self._changed(-1, term)

    def __mul__(self, factor: Any) -> Any:
        return self._changed(factor, 0)

    def __neg__(self) -> Any:
        return self._changed(-1, 0)

    def __bool__(self) -> bool:
        return bool(self.compare(operator.ne, 0))

    __radd__ = __iadd__ = __add__
    __rmul__ = __mul__


for _name, _test in COMPARISONS.items():
    setattr(Linear, f"__{_name}__", lambda self, other, test=_test: self.compare(test, other))


class Count(Linear):
    """A step count, which changes by the same amount at every step: x is the number of steps."""

    __slots__ = ()
    numbers = (int, np.int64, np.int32)  # narrower ones may overflow

    def compare(self, test: Callable[[Any, Any], Any], other: Any) -> Any:
        call = self.origin.call
        if not issubclass(type(other), Linear.numbers):
            return False if other is None and test is operator.eq else self.read()
        answer = bool(test(self.scale * call.time + self.shift, other))
        if math.isfinite(other):
            crossing = math.floor((other - self.shift) / self.scale)
            for time in (crossing, crossing + 1):
                if time > call.time and test(self.scale * time + self.shift, other) != answer:
                    call.next_change, call.clock = (
                        min(call.next_change, time),
                        (self.origin, _innermost()),
                    )
        return answer


class Trail(Unread):
    """A list that grows by the same number of items at every step, so its length is a `Count`."""

    __slots__ = ("length",)

    def __init__(self, length: Count) -> None:
        super().__init__(length.origin)
        object.__setattr__(self, "length", length)

    def append(self, value: object) -> None:
        self.origin.on_store(value)
        object.__setattr__(self, "length", self.length + 1)

    def _length(self) -> Unread:
        return self.length

    _store = __iadd__ = __imul__ = Unread.read


def length_of(value: Any) -> Any:
    """Stands in for `len`, which could return nothing but an integer."""
    return value._length() if is_unread(value) else len(value)


overload(length_of)(lambda value: lambda value: len(value))  # for an env's own Numba functions


def _is_array(value: Any) -> bool:
    kind = type(value)
    return kind in (UnreadArray, Trail) or (issubclass(kind, np.ndarray) and value.ndim > 0)


def _is_log(expression: str, frame: FrameType) -> bool:
    """Whether the names and dots of `expression` lead to something that nothing reads."""
    name, *attributes = expression.split(".")
    found = frame.f_locals.get(name, frame.f_globals.get(name))
    for attribute in attributes:
        found = found if is_unread(found) else inspect.getattr_static(found, attribute, None)
    is_file = issubclass(type(found), io.IOBase) and not issubclass(type(found), io.StringIO)
    return (
        is_unread(found) or is_file or found is logging or issubclass(type(found), logging.Logger)
    )


def _innermost() -> list[Line]:
    return list(itertools.islice(calling_lines(), 1))


def is_unread(value: object) -> bool:
    """Unlike `isinstance`, this does not read the value."""
    return issubclass(type(value), Unread)
