"""When a call of `learn()` writes its logs, and when it is over."""

import math
from typing import Literal

from rlsuite_agents.loops.state import RunState

LOGS_PER_RUN, TABLES_PER_RUN = 200, 10

LogInterval = int | Literal["auto"] | None


class LogTimer:
    """Every `interval` episodes, about 200 times in all if it is "auto", and never if None."""

    def __init__(
        self, state: RunState, last_step: int, last_episode: int | None, interval: LogInterval
    ) -> None:
        self.state, self.last_step, self.interval = state, last_step, interval
        self.last_episode = math.inf if last_episode is None else last_episode
        self.first_step, self.first_episode, self.n_tables = state.steps, state.episodes, 0
        self.step = self.episode = math.inf
        self.plan_next()

    def is_over(self) -> bool:
        return self.state.steps >= self.last_step or self.state.episodes >= self.last_episode

    def is_due(self) -> bool:
        return self.state.steps >= self.step or self.state.episodes >= self.episode

    def plan_next(self) -> None:
        steps, episodes = self.state.steps, self.state.episodes
        if self.interval == "auto":
            self.step = _next_log(self.first_step, steps, self.last_step)
            self.episode = _next_log(self.first_episode, episodes, self.last_episode)
        elif self.interval is not None:
            self.episode = (episodes // self.interval + 1) * self.interval

    def takes_table(self) -> bool:
        """Whether the logs that are now due should also be printed, as one of ten tables."""
        share = max(
            (self.state.steps - self.first_step) / max(self.last_step - self.first_step, 1),
            (self.state.episodes - self.first_episode)
            / max(self.last_episode - self.first_episode, 1),
        )
        before, self.n_tables = self.n_tables, int(share * TABLES_PER_RUN)
        return self.interval != "auto" or self.n_tables > before


def _next_log(first: int, now: int, last: float) -> float:
    if now >= last or last == math.inf:
        return math.inf
    return min(now + math.ceil((last - first) / LOGS_PER_RUN), last)
