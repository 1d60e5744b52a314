"""Where the schedules stand: exploration and step size, by step and by episode."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from stable_baselines3.common.utils import ConstantSchedule

from gym_rlsuite import checks
from gym_rlsuite.jit import kernel_methods, unsigned
from rlsuite_agents.files.allowed import storable_record

SCHEDULE_POINTS = 1000
_SMALLEST_FACTOR = 1e-100  # keeps a long decay out of the slow denormal numbers

READING = np.dtype(
    [
        ("progress", np.float64),  # from 0 to 1 over the planned run
        ("pace", np.float64),  # progress per step
        ("exploration", np.float64),  # epsilon, or the temperature
        ("exploration_factor", np.float64),
        ("learning_rate_factor", np.float64),
    ]
)


@kernel_methods
class Clock(NamedTuple):
    """Exploration moves from `initial` to `final` over `fraction` of the run, or by episode."""

    reading: np.ndarray
    learning_rates: np.ndarray
    initial: float
    final: float
    fraction: float
    exploration_decay: float
    learning_rate_decay: float

    def tick(self, episode_ended: bool) -> None:
        """Move on by one step of one environment."""
        now = self.reading[0]
        now["progress"] = min(now["progress"] + now["pace"], 1.0)
        if episode_ended:
            now["exploration_factor"] = max(
                now["exploration_factor"] * self.exploration_decay, _SMALLEST_FACTOR
            )
            now["learning_rate_factor"] = max(
                now["learning_rate_factor"] * self.learning_rate_decay, _SMALLEST_FACTOR
            )
        self.settle()

    def settle(self) -> None:
        now = self.reading[0]
        if self.exploration_decay < 1:
            now["exploration"] = max(self.initial * now["exploration_factor"], self.final)
        elif now["progress"] < self.fraction:
            share = now["progress"] / self.fraction
            now["exploration"] = self.initial + share * (self.final - self.initial)
        else:
            now["exploration"] = self.final

    def exploration(self) -> float:
        return self.reading[0]["exploration"]

    def progress(self) -> float:
        return self.reading[0]["progress"]

    def learning_rate(self) -> float:
        position = self.progress() * SCHEDULE_POINTS
        point = unsigned(position)
        before, after = self.learning_rates[point], self.learning_rates[point + 1]
        scheduled = before + (position - point) * (after - before)
        return scheduled * self.rate_factor()

    def rate_factor(self) -> float:
        return self.reading[0]["learning_rate_factor"]


def first_reading() -> np.ndarray:
    reading = np.zeros(1, READING)
    reading["exploration_factor"] = reading["learning_rate_factor"] = 1.0
    return reading


@storable_record
@dataclass(frozen=True, eq=False)
class SampledSchedule:
    """What a model file keeps of a schedule written in Python: all that training reads of it."""

    rates: np.ndarray = field(repr=False)

    def __call__(self, progress_remaining: float) -> float:
        position = (1 - progress_remaining) * SCHEDULE_POINTS
        return float(np.interp(position, np.arange(len(self.rates)), self.rates))


def tabulate(schedule: Callable[[float], float], largest: float) -> np.ndarray:
    """An SB3 schedule as a table by progress, so that any Python function can run compiled."""
    schedule = getattr(schedule, "value_schedule", schedule)
    if isinstance(schedule, ConstantSchedule):
        rates = np.full(SCHEDULE_POINTS + 2, float(schedule.val))
    elif isinstance(schedule, SampledSchedule):
        rates = schedule.rates
    else:
        remaining = [*np.linspace(1, 0, SCHEDULE_POINTS + 1).tolist(), 0.0]
        rates = np.array([schedule(each) for each in remaining], dtype=np.float64)
        rates[abs(rates) < 1e-15] = 0  # a line down to zero may round to just below it
    for extreme in (rates.min(), rates.max()):
        checks.number("learning_rate", float(extreme), 0, largest)
    return rates
