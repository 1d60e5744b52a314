"""Python schedules, read into the clock's tables so that compiled code can follow them."""

import dis
import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import ConstantSchedule, FloatSchedule, LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from gym_rlsuite import checks
from rlsuite_agents.core.clock import EXPLORATION, SCHEDULE_POINTS, Clock, new_clock
from rlsuite_agents.files.allowed import storable_record

Schedule = Callable[[float], float]

_REMAINING = [*np.linspace(1, 0, SCHEDULE_POINTS + 1).tolist(), 0.0]
_DEEPEST = 6


@storable_record
@dataclass(frozen=True, eq=False)
class SampledSchedule:
    """What a model file keeps of a schedule written in Python: all that training reads of it."""

    rates: np.ndarray = field(repr=False)

    def __call__(self, progress_remaining: float) -> float:
        position = (1 - progress_remaining) * SCHEDULE_POINTS
        return float(np.interp(position, np.arange(len(self.rates)), self.rates))


class Reader(NamedTuple):
    """Keeps one row of the clock's tables in step with its schedule."""

    name: str
    schedule: Any
    largest: float
    is_live: bool
    """Whether it depends on more than its argument, so that it cannot be read ahead."""

    @classmethod
    def of(cls, name: str, schedule: Schedule, largest: float) -> "Reader":
        schedule = _unwrapped(schedule)
        is_ours = type(schedule) in (ConstantSchedule, LinearSchedule, SampledSchedule)
        return cls(name, schedule, largest, not is_ours and _is_live(schedule))

    def read(self, clock: Clock, row: int, steps_ahead: float) -> None:
        """Fill in the points that the next `steps_ahead` steps will pass."""
        now = clock.reading[0]
        progress = now["progress"]
        reach = min(progress + steps_ahead / now["planned_steps"], 1.0)
        points = slice(int(progress * SCHEDULE_POINTS), int(reach * SCHEDULE_POINTS) + 2)
        if self.is_live:
            clock.tables[row, points] = self._checked(self.schedule(1 - float(progress)))
        else:
            clock.tables[row, points] = self.values(points)

    def values(self, points: slice) -> Any:
        schedule = self.schedule
        if type(schedule) is ConstantSchedule:
            return self._checked(schedule.val)
        if type(schedule) is SampledSchedule:
            return schedule.rates[points]
        return [self._checked(schedule(remaining)) for remaining in _REMAINING[points]]

    def storable(self, clock: Clock, row: int) -> Any:
        """The schedule as a file can hold it. Of a live one, that is its present value."""
        if type(self.schedule) in (ConstantSchedule, LinearSchedule, SampledSchedule):
            return self.schedule
        if self.is_live:
            return ConstantSchedule(float(clock.scheduled(row)))
        return SampledSchedule(np.array(self.values(slice(None))))

    def _checked(self, value: Any) -> float:
        value = float(value)
        if abs(value) < 1e-15:  # a line down to zero may round to just below it
            return 0.0
        if 0 <= value <= self.largest and value < math.inf:
            return value
        return checks.number(self.name, value, 0, self.largest)


def _unwrapped(schedule: Schedule) -> Schedule:
    while type(schedule) is FloatSchedule:
        schedule = schedule.value_schedule
    return schedule


def _is_live(schedule: Schedule) -> bool:
    """Whether it can see the model or the env, or answers one question in two ways."""
    level, seen = [schedule], set()
    for _ in range(_DEEPEST):
        if any(isinstance(each, BaseAlgorithm | gym.Env | VecEnv) for each in level):
            return True
        seen |= set(map(id, level))
        level = [part for each in level for part in _parts(each) if id(part) not in seen]
    return _sets_variables(schedule) or repr(schedule(1.0)) != repr(schedule(1.0))


def _parts(value: Any) -> list[Any]:
    if inspect.isfunction(value):
        variables = inspect.getclosurevars(value)
        return [*variables.nonlocals.values(), *variables.globals.values(), value.__defaults__]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, list | tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
        return list(parts) if len(value) <= SCHEDULE_POINTS else []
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

    def plan(self, steps: int, planned_steps: int) -> None:
        """Progress is the steps so far over the planned total, as in SB3, unless it is held."""
        now = self.now
        if now["pace"]:
            now["steps"], now["planned_steps"] = steps, max(planned_steps, 1)
            now["progress"] = min(steps / max(planned_steps, 1), 1.0)

    def hold(self, progress: float) -> None:
        now = self.now
        now["steps"], now["planned_steps"], now["pace"], now["progress"] = progress, 1, 0, progress

    def follow(self, row: int, reader: Reader | float | None, steps: int) -> None:
        """Make a row of the tables follow a constant, nothing, or for `steps` a schedule."""
        self.readers.pop(row, None)
        if isinstance(reader, Reader):
            self.readers[row] = reader
            reader.read(self.clock, row, steps)
        elif reader is not None:
            self.clock.tables[row] = reader

    def read_ahead(self, steps: float) -> None:
        """A user's code may have changed what the schedules read."""
        for row, reader in self.readers.items():
            reader.read(self.clock, row, steps)

    def read_now(self, row: int) -> None:
        if row in self.readers:
            self.readers[row].read(self.clock, row, 0)

    def aim_exploration(self, initial: float, final: float, fraction: float, decay: float) -> None:
        now, has_own = self.now, EXPLORATION in self.readers
        if not math.isnan(held := now["held_exploration"]):
            initial, final, decay, has_own = held, held, 1.0, False
        aims = (initial, final, fraction, decay, has_own)
        if aims != tuple(now[name] for name in _AIMS):
            for name, aim in zip(_AIMS, aims, strict=True):
                now[name] = aim
            self.clock.settle()

    def why_live(self) -> str | None:
        live = [reader.name for reader in self.readers.values() if reader.is_live]
        return f"the {live[0]} depends on more than the progress" if live else None

    def restore(self, reading: np.ndarray) -> None:
        """Format 1 kept fewer fields, and another kind of pace."""
        is_whole = reading.dtype == self.clock.reading.dtype
        for name in set(reading.dtype.names or ()) - (set() if is_whole else {"pace"}):
            self.clock.reading[name] = reading[name]
        if not (
            0 <= self.now["progress"] <= 1 and self.now["steps"] >= 0 < self.now["planned_steps"]
        ):
            raise LookupError("its schedules stand outside the run")


_AIMS = ("initial", "final", "fraction", "exploration_decay", "has_own_schedule")
