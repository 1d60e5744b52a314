"""When a call of `learn()` writes its logs."""

import math
from typing import Literal

from rlsuite_agents.loops.state import RunState

LOGS_PER_RUN = 200

LogInterval = int | Literal["auto"] | None


class LogTimer:
    """Every `interval` episodes, about 200 times in all if it is "auto", and never if None."""

    def __init__(self, state: RunState, last_step: int, interval: LogInterval) -> None:
        self.state, self.last_step, self.interval = state, last_step, interval
        self.period = math.ceil((last_step - state.steps) / LOGS_PER_RUN)
        self.step = self.episode = math.inf
        self.plan_next()

    def is_due(self) -> bool:
        return self.state.steps >= self.step or self.state.episodes >= self.episode

    def plan_next(self) -> None:
        steps, episodes = self.state.steps, self.state.episodes
        if self.interval == "auto":
            is_over = steps >= self.last_step
            self.step = math.inf if is_over else min(steps + self.period, self.last_step)
        elif self.interval is not None:
            self.episode = (episodes // self.interval + 1) * self.interval
