"""The one recorder of learning curves: it scores the policy at given steps or episodes."""

import bisect
import math
from collections.abc import Callable, Sequence

from rlsuite_agents.loops.pacing import PacedCallback


class CurveRecorder(PacedCallback):
    """Calls `record` at each mark, and keeps the fused loop running in between.

    A callback runs before its step is learned from, and an episode's last step may hold all that
    there is to learn. So a mark in episodes is recorded one step later.

    :param marks: in ascending order.
    :param count_episodes: gives the episodes that have ended. With it, the marks count those.
    """

    def __init__(
        self, marks: Sequence[int] = (), count_episodes: Callable[[], int] | None = None
    ) -> None:
        super().__init__()
        self.marks, self.count_episodes = marks, count_episodes
        self._passed = 0
        self._ended_at: int | None = None  # the step of an episode that waits to be recorded

    def record(self, step: int, position: int) -> bool:
        """Score `self.model`, and say whether training goes on."""
        raise NotImplementedError

    def position(self) -> int:
        """What the marks count."""
        return self.count_episodes() if self.count_episodes else self.model.num_timesteps

    def mark_after(self, position: int) -> float:
        index = bisect.bisect(self.marks, position)
        return self.marks[index] if index < len(self.marks) else math.inf

    def calls_until_due(self) -> float:
        if self.count_episodes:
            return math.inf if self._ended_at is None else 1
        return self.mark_after(self._passed) - self.position()

    def episodes_until_due(self) -> float:
        return self.mark_after(self._passed) - self.position() if self.count_episodes else math.inf

    def _on_training_start(self) -> None:
        self._passed = self.position()

    def _on_step(self) -> bool:
        ended_at, self._ended_at = self._ended_at, None
        goes_on = ended_at is None or self.record(ended_at, self._passed)
        if (position := self.position()) >= self.mark_after(self._passed):
            self._passed = position
            if not self.count_episodes:
                return self.record(self.num_timesteps, position)
            self._ended_at = self.num_timesteps
        return goes_on
