"""Time limits of other kinds than Gymnasium's."""

from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TimeLimit

from gym_rlsuite import checks


class TerminatingTimeLimit(TimeLimit):
    """Reports the limit as `terminated`, as many a hand-written env does."""

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        is_time = self._elapsed_steps >= self._max_episode_steps  # type: ignore[operator]
        return observation, reward, terminated or is_time, truncated and not is_time, info


class ShrinkingTimeLimit(TimeLimit):
    """Truncates the first episode at `start` steps, and each later one sooner, down to `end`.

    Long episodes find a distant goal; short ones then practise the way to it. The limit is
    multiplied by `factor` whenever an episode ends. Other time limits still apply.
    """

    def __init__(
        self, env: gym.Env, start: int = 1500, end: int = 150, factor: float = 0.975
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, start=start, end=end, factor=factor)
        super().__init__(env, checks.integer("start", start, 1))
        self.end = checks.integer("end", end, 1, start)
        self.factor = checks.number("factor", factor, 0, 1, above=True)
        self.limit = float(start)

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return gym.Wrapper.spec.fget(self)  # type: ignore[attr-defined]

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._max_episode_steps = int(self.limit)
        observation, reward, terminated, truncated, info = super().step(action)
        if terminated or truncated:
            self.shrink()
        return observation, reward, terminated, truncated, info

    def shrink(self) -> None:
        self.limit = max(self.limit * self.factor, self.end)
