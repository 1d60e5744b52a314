"""Where the schedules stand: exploration and step size, by step and by episode."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods, unsigned

SCHEDULE_POINTS = 1000
LEARNING_RATE, EXPLORATION = range(2)
_SMALLEST_FACTOR = 1e-100  # keeps a long decay out of the slow denormal numbers

READING = np.dtype(
    [
        (name, np.float64)
        for name in (
            "steps",
            "planned_steps",
            "pace",  # 1, or 0 while the schedules are held
            "progress",  # from 0 to 1 over the planned steps
            "exploration",  # epsilon, or the temperature
            "exploration_factor",
            "learning_rate_factor",
            "learning_rate_decay",
            "last_learning_rate",  # of the deep agents' last update
            # Exploration goes from `initial` to `final`, over `fraction` of the run or by episode.
            "initial",
            "final",
            "fraction",
            "exploration_decay",
            "has_own_schedule",  # or else it follows its row of `tables`
            "held_exploration",  # NaN, unless the user has set it
        )
    ]
)


@kernel_methods
class Clock(NamedTuple):
    reading: np.ndarray
    tables: np.ndarray  # the schedules at evenly spaced points, a row each

    def tick(self, episode_ended: bool) -> None:
        """Move on by one step of one environment."""
        now = self.reading[0]
        now["steps"] += now["pace"]
        now["progress"] = min(now["steps"] / now["planned_steps"], 1.0)
        if episode_ended:
            self.end_episode()
        self.settle()

    def end_episode(self) -> None:
        now = self.reading[0]
        now["exploration_factor"] = max(
            now["exploration_factor"] * now["exploration_decay"], _SMALLEST_FACTOR
        )
        now["learning_rate_factor"] = max(
            now["learning_rate_factor"] * now["learning_rate_decay"], _SMALLEST_FACTOR
        )

    def settle(self) -> None:
        now = self.reading[0]
        if now["has_own_schedule"]:
            now["exploration"] = self.scheduled(EXPLORATION)
        elif now["exploration_decay"] < 1:
            now["exploration"] = max(now["initial"] * now["exploration_factor"], now["final"])
        elif now["progress"] < now["fraction"]:
            share = now["progress"] / now["fraction"]
            now["exploration"] = now["initial"] + share * (now["final"] - now["initial"])
        else:
            now["exploration"] = now["final"]

    def scheduled(self, row: int) -> float:
        position = self.progress() * SCHEDULE_POINTS
        point = unsigned(position)
        before, after = self.tables[row, point], self.tables[row, point + 1]
        return before + (position - point) * (after - before)

    def exploration(self) -> float:
        return self.reading[0]["exploration"]

    def progress(self) -> float:
        return self.reading[0]["progress"]

    def learning_rate(self) -> float:
        return self.scheduled(LEARNING_RATE) * self.rate_factor()

    def rate_factor(self) -> float:
        return self.reading[0]["learning_rate_factor"]


def new_clock() -> Clock:
    reading = np.ones(1, READING)
    now = reading[0]
    now["steps"] = now["progress"] = now["has_own_schedule"] = 0
    now["held_exploration"] = np.nan
    return Clock(reading, np.zeros((2, SCHEDULE_POINTS + 2)))
