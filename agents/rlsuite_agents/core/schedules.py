"""Python schedules, read into the clock's tables so that compiled code can follow them."""

import dis
import functools
import inspect
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self
from weakref import WeakMethod

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import ConstantSchedule, FloatSchedule, LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from gym_rlsuite import checks
from rlsuite_agents.core.clock import (
    EXPLORATION,
    MOST_KNOTS,
    PROGRESS,
    READING,
    SLOPE,
    VALUE,
    Clock,
    new_clock,
)
from rlsuite_agents.files.allowed import storable_record

Schedule = Callable[[float], float]

_GRID = np.linspace(0, 1, 1001)
_PROBE = 0.382  # off-centre, so that no period of a schedule falls in step with it
_TOLERANCE, _NEGLIGIBLE, _SHORTEST = 1e-3, 1e-6, 1e-12
_DEEPEST = 6


@storable_record
@dataclass(frozen=True, eq=False)
class SampledSchedule:
    """Straight lines between knots: all that training reads of a schedule written in Python."""

    rates: np.ndarray = field(repr=False)
    knots: np.ndarray | None = field(default=None, repr=False)
    """By progress. Format 1 had evenly spaced ones, and a spare rate at the end."""

    def __post_init__(self) -> None:
        if self.knots is None:
            vars(self).update(rates=self.rates[:-1], knots=_GRID)
        knots: Any = self.knots
        is_ordered = knots[0] == 0 and (np.diff(knots) > 0).all() and knots[-1] <= 1
        if not (is_ordered and knots.shape == self.rates.shape and len(knots) <= MOST_KNOTS):
            raise ValueError("A schedule's knots must rise from 0 to 1, and have a rate each")

    def __call__(self, progress_remaining: float) -> float:
        return float(np.interp(1 - progress_remaining, self.knots, self.rates))  # type: ignore[arg-type]


class Reader:
    """Keeps one row of the clock's tables in step with a Python schedule."""

    def __init__(self, name: str, schedule: Schedule, largest: float) -> None:
        self.name, self.source, self.largest = name, schedule, largest
        self.schedule: Any = _unwrapped(schedule)
        is_ours = type(self.schedule) in (ConstantSchedule, LinearSchedule, SampledSchedule)
        self.samples = None if not is_ours and _is_live(self.schedule) else self._sample()

    @property
    def is_live(self) -> bool:
        """Whether it must be asked at every step: it reads more than its argument, or is jagged."""
        return self.samples is None

    def fill(self, clock: Clock, row: int) -> None:
        if self.samples is None:
            set_table(clock, row, [0.0], [self._at(float(clock.progress()))])
        else:
            set_table(clock, row, self.samples.knots, self.samples.rates)

    def read_ahead(self, clock: Clock, row: int, steps: float) -> None:
        """Sample it again if a user's code has changed what it gives in the next `steps`."""
        if self.samples is not None:
            now, knots = clock.reading[0], self.samples.knots
            progress = float(now["progress"])
            first, last = knots.searchsorted(
                [progress, progress + steps * now["step_share"]], "right"
            )
            ahead = slice(first - 1, last + 1)
            self.schedule = _unwrapped(self.source)
            if type(self.schedule) is SampledSchedule and self.schedule is self.samples:
                return
            if list(map(self._at, knots[ahead].tolist())) == self.samples.rates[ahead].tolist():
                return
            self.samples = self._sample() or self.samples
        self.fill(clock, row)

    def storable(self, clock: Clock, row: int) -> Any:
        """The schedule as a file can hold it. Of a live one, that is its present value."""
        if type(self.schedule) in (ConstantSchedule, LinearSchedule):
            return self.schedule
        return self.samples or ConstantSchedule(float(clock.scheduled(row)))

    def _sample(self) -> Any:
        """A thousand even steps, each split until a straight line fits it. None if too many."""
        if type(self.schedule) is SampledSchedule:
            return self.schedule
        grid = _GRID[:1] if isinstance(self.schedule, ConstantSchedule) else _GRID
        rates = {knot: self._at(knot) for knot in grid.tolist()}
        floor, segments = _NEGLIGIBLE * max(rates.values()), list(itertools.pairwise(rates))
        while segments and len(rates) < MOST_KNOTS:
            start, end = segments.pop()
            rate = self._at(probe := start + _PROBE * (end - start))
            error = abs(rates[start] + _PROBE * (rates[end] - rates[start]) - rate)
            if error > max(_TOLERANCE * rate, floor) and end - start > _SHORTEST:
                rates[probe] = rate
                segments += [(start, probe), (probe, end)]
        knots = sorted(rates)
        return (
            None
            if segments
            else SampledSchedule(np.array([*map(rates.get, knots)]), np.array(knots))
        )

    def _at(self, progress: float) -> float:
        value = float(self.schedule(1 - progress))
        if abs(value) < 1e-15:  # a line down to zero may round to just below it
            return 0.0
        if 0 <= value <= self.largest and value < math.inf:
            return value
        return checks.number(self.name, value, 0, self.largest)


def set_table(clock: Clock, row: int, knots: Sequence[float], rates: Sequence[float]) -> None:
    table, last = clock.tables[row], len(knots) - 1
    table[: last + 1, PROGRESS], table[: last + 1, VALUE] = knots, rates
    if last:
        table[:last, SLOPE] = np.diff(rates) / np.diff(knots)
    table[last, SLOPE], table[last + 1, PROGRESS] = 0, math.inf
    clock.reading[0]["segment"][row] = 0


class _Reporting:
    """One of SB3's schedules that an agent has made, and that tells it of edits."""

    __slots__ = ("_report",)  # outside `vars`, where it would make a schedule look live

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if hasattr(self, "_report") and (report := self._report()):
            report(name, value)

    def __getstate__(self) -> tuple[dict[str, Any], Any]:
        return vars(self), self._report()  # type: ignore[attr-defined]

    def __setstate__(self, state: tuple[dict[str, Any], Any]) -> None:
        vars(self).update(state[0])
        self.reporting_to(state[1])

    def reporting_to(self, method: Callable[[str, Any], None] | None) -> Self:
        """Weakly, so that an agent is freed as soon as it is dropped."""
        object.__setattr__(self, "_report", WeakMethod(method) if method else lambda: None)
        return self


class ReportingFloat(_Reporting, FloatSchedule):
    pass


class ReportingConstant(_Reporting, ConstantSchedule):
    pass


class ReportingLinear(_Reporting, LinearSchedule):
    pass


def _unwrapped(schedule: Any) -> Schedule:
    while type(schedule) in (FloatSchedule, ReportingFloat):
        schedule = schedule.value_schedule
    return schedule


def _is_live(schedule: Schedule) -> bool:
    """Whether it can see the model or the env, or gives two values for the same progress."""
    level, seen = [schedule], set()
    for _ in range(_DEEPEST):
        if any(isinstance(each, BaseAlgorithm | gym.Env | VecEnv) for each in level):
            return True
        seen |= set(map(id, level))
        level = [part for each in level for part in _parts(each) if id(part) not in seen]
    return _sets_variables(schedule) or repr(schedule(1.0)) != repr(schedule(1.0))


def _parts(value: object) -> list[Any]:
    if inspect.isfunction(value):
        variables = inspect.getclosurevars(value)
        return [*variables.nonlocals.values(), *variables.globals.values(), value.__defaults__]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, list | tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
        return list(parts) if len(value) <= len(_GRID) else []
    if inspect.ismodule(value) or inspect.isclass(value):
        return []
    call = inspect.getattr_static(value, "__call__", None)
    return [*getattr(value, "__dict__", {}).values(), *filter(inspect.isfunction, [call])]


def _sets_variables(schedule: Any) -> bool:
    """A schedule that counts its calls may give one value for a long time."""
    function = schedule if inspect.isroutine(schedule) else type(schedule).__call__
    code = getattr(function, "__code__", None)
    return code is not None and any(
        each.opname in ("STORE_GLOBAL", "STORE_ATTR", "STORE_SUBSCR")
        or (each.opname == "STORE_DEREF" and each.argval in code.co_freevars)
        for each in dis.get_instructions(code)
    )


class Schedules:
    """A `Clock`, and the Python schedules behind its tables."""

    def __init__(self) -> None:
        self.clock = new_clock()
        self.readers: dict[int, Reader] = {}

    @property
    def now(self) -> Any:
        return self.clock.reading[0]

    def plan(self, steps: int, planned_steps: int, by_episodes: bool = False) -> None:
        """Progress is the steps so far over the planned total, as in SB3, unless it is held."""
        self.now["by_episodes"] = by_episodes
        if self.now["pace"]:
            self._move_to(max(steps, 0), 1 / max(planned_steps, 1))

    def hold(self, progress: float) -> None:
        self.now["pace"] = 0
        self._move_to(progress, 1)

    def _move_to(self, steps: float, step_share: float) -> None:
        now, progress = self.now, min(steps * step_share, 1.0)
        if progress < now["progress"]:
            now["segment"] = 0
        now["steps"], now["step_share"], now["progress"] = steps, step_share, progress

    def follow(self, row: int, reader: Reader | float | None) -> None:
        """Make a row of the tables follow a schedule, a constant, or nothing."""
        self.readers.pop(row, None)
        if isinstance(reader, Reader):
            self.readers[row] = reader
            reader.fill(self.clock, row)
        elif reader is not None:
            set_table(self.clock, row, [0.0], [reader])

    def reader_for(self, row: int, name: str, schedule: Schedule, largest: float) -> Reader:
        """Sampling takes time, so the reader in hand stays while its schedule does."""
        reader = self.readers.get(row)
        return reader if reader and reader.source is schedule else Reader(name, schedule, largest)

    def read_ahead(self, steps: float) -> None:
        for row, reader in self.readers.items():
            reader.read_ahead(self.clock, row, steps)

    def read_now(self, row: int) -> None:
        if row in self.readers:
            self.readers[row].read_ahead(self.clock, row, 0)

    def aims(self) -> tuple[float, ...]:
        """The settings that the exploration rate follows from."""
        return _READ_AIMS(self.clock.reading.item())

    def aim_exploration(self, initial: float, final: float, fraction: float, decay: float) -> None:
        now, has_own = self.now, EXPLORATION in self.readers
        if not math.isnan(held := now["held_exploration"]):
            initial, final, decay, has_own = held, held, 1.0, False
        aims = (initial, final, fraction, decay, has_own)
        now["slope"] = (final - initial) / fraction if fraction else 0.0
        if aims != self.aims():
            for name, aim in zip(_AIMS, aims, strict=True):
                now[name] = aim
            self.clock.settle()

    def why_live(self) -> str | None:
        live = [reader.name for reader in self.readers.values() if reader.is_live]
        return f"the {live[0]} depends on more than the progress, or is jagged" if live else None

    def restore(self, reading: np.ndarray) -> None:
        """Format 1 kept fewer fields, and another kind of pace."""
        names = set(reading.dtype.names or ())
        for name in names if "segment" in names else names - {"pace"}:
            self.clock.reading[name] = reading[name]
        now = self.now
        now["segment"] = 0
        if not (
            0 <= now["progress"] <= 1 and min(now["steps"], now["step_share"], now["pace"]) >= 0
        ):
            raise LookupError("its schedules stand outside the run")


_AIMS = ("initial", "final", "fraction", "exploration_decay", "has_own_schedule")
_READ_AIMS = operator.itemgetter(*map(list(READING.names or ()).index, _AIMS))
