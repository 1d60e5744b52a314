"""Where the schedules stand: exploration and step size, by step and by episode."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods

MOST_KNOTS = 8192
PROGRESS, VALUE, SLOPE = range(3)
LEARNING_RATE, EXPLORATION = range(2)
_SMALLEST_FACTOR = 1e-100  # keeps a long decay out of the slow denormal numbers

READING = np.dtype(
    [
        (name, np.float64)
        for name in (
            "steps",
            "step_share",  # the progress that one step makes
            "pace",  # 1, or 0 while the schedules are held
            "by_episodes",  # whether "steps" counts episodes instead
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
            "slope",  # of exploration, by progress
            "exploration_decay",
            "has_own_schedule",  # or else it follows its row of `tables`
            "held_exploration",  # NaN, unless the user has set it
        )
    ]
    + [("segment", np.uint32, 2)]  # by row of `tables`: the knot that was last passed
)


@kernel_methods
class Clock(NamedTuple):
    """The schedules as compiled code follows them: each is straight lines between knots."""

    reading: np.ndarray  # one `READING`
    tables: np.ndarray  # (schedule, knot, PROGRESS, VALUE or SLOPE). The last knot is at infinity

    def tick(self, episode_ended: bool) -> None:
        """Move on by one step of one environment."""
        if not self.reading[0]["by_episodes"]:
            self.advance()
        if episode_ended:
            self.end_episode()
        self.settle()

    def advance(self) -> None:
        now = self.reading[0]
        now["steps"] += now["pace"]
        now["progress"] = min(now["steps"] * now["step_share"], 1.0)

    def end_episode(self) -> None:
        now = self.reading[0]
        if now["by_episodes"]:
            self.advance()
        now["exploration_factor"] = max(
            now["exploration_factor"] * now["exploration_decay"], _SMALLEST_FACTOR
        )
        now["learning_rate_factor"] = max(
            now["learning_rate_factor"] * now["learning_rate_decay"], _SMALLEST_FACTOR
        )

    def settle(self) -> None:
        """Work out the exploration rate for where the clock now stands."""
        now = self.reading[0]
        if now["has_own_schedule"]:
            now["exploration"] = self.scheduled(EXPLORATION)
        elif now["exploration_decay"] < 1:
            now["exploration"] = max(now["initial"] * now["exploration_factor"], now["final"])
        elif now["progress"] < now["fraction"]:
            now["exploration"] = now["initial"] + now["progress"] * now["slope"]
        else:
            now["exploration"] = now["final"]

    def scheduled(self, row: int) -> float:
        segments, progress = self.reading[0]["segment"], self.progress()
        while progress >= self.tables[row, segments[row] + 1, PROGRESS]:
            segments[row] += 1
        knot = self.tables[row, segments[row]]
        return knot[VALUE] + (progress - knot[PROGRESS]) * knot[SLOPE]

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
    now["steps"] = now["progress"] = now["has_own_schedule"] = now["by_episodes"] = 0
    now["held_exploration"] = np.nan
    now["segment"], tables = 0, np.zeros((2, MOST_KNOTS + 1, 3))
    tables[:, 1, PROGRESS] = np.inf
    return Clock(reading, tables)
