"""Training episodes in bounded memory, and when they solved the task."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gym_rlsuite import checks
from rlsuite_agents.loops.pacing import PacedCallback

SOLVED_WINDOW = 100
_MEANS = ("return", "length", "success")


def solved_score(env: gym.Env) -> float | None:
    """The mean return over 100 episodes at which the task counts as solved, if it has one."""
    return env.spec.reward_threshold if env.spec else None


def solved_after(returns: Any, threshold: float, window: int = SOLVED_WINDOW) -> int | None:
    """The episodes before the first `window` in a row whose mean return reaches `threshold`."""
    if len(returns) < window:
        return None
    reaches = sliding_window_view(np.asarray(returns, float), window).mean(axis=1) >= threshold
    return int(reaches.argmax()) if reaches.any() else None


class EpisodeRecorder(PacedCallback):
    """Keeps every episode until `most_rows` are full, then merges neighbours into ever wider bins.

    It works with any SB3 algorithm. What it holds does not depend on the fused loop's chunks.

    :param threshold: the task's solved score, for `solved_after`.
    """

    fuses = True

    def __init__(self, threshold: float | None = None, most_rows: int = 2048) -> None:
        super().__init__()
        self.threshold = threshold
        self.solved_after: int | None = None
        self.episodes = 0
        self._width = 1
        self._sums = np.zeros((len(_MEANS), checks.integer("most_rows", most_rows, 2) // 2 * 2))
        self._last_steps = np.zeros(self._sums.shape[1], np.int64)
        self._recent = np.zeros(0)

    def _on_step(self) -> bool:
        self.add(self.ended_episodes())
        return True

    def add(self, episodes: np.ndarray) -> None:
        """Take records with a return, length, success and step."""
        while len(episodes):
            if self.episodes == self._width * len(self._last_steps):
                self._merge_neighbours()
            room = self._width * len(self._last_steps) - self.episodes
            self._fill_bins(episodes[:room])
            episodes = episodes[room:]

    def table(self) -> dict[str, np.ndarray]:
        """A row per bin: its last `episode` and `step`, and mean `return`, `length`, `success`."""
        firsts = np.arange(0, self.episodes, self._width)
        lasts = np.minimum(firsts + self._width, self.episodes)
        means = self._sums[:, : len(firsts)] / (lasts - firsts)
        ends = {"episode": lasts, "step": self._last_steps[: len(firsts)].copy()}
        return ends | dict(zip(_MEANS, means, strict=True))

    def state(self) -> dict[str, Any]:
        """All that it has recorded, for `restore`."""
        names = ("solved_after", "episodes", "_width", "_sums", "_last_steps", "_recent")
        return {name: getattr(self, name) for name in names}

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in self.state()})

    def _fill_bins(self, episodes: np.ndarray) -> None:
        returns = episodes["return"].round(6)  # as a Monitor reports them on the stepped loop
        self._watch_for_solving(returns)
        bins = (self.episodes + np.arange(len(episodes))) // self._width
        columns = returns, episodes["length"].astype(float), episodes["success"].copy()
        for sums, column in zip(self._sums, columns, strict=True):
            np.add.at(sums, bins, column)  # one by one, so that rounding ignores the chunks
        self._last_steps[bins] = episodes["step"]
        self.episodes += len(episodes)

    def _watch_for_solving(self, returns: np.ndarray) -> None:
        if self.threshold is None or self.solved_after is not None:
            return
        joined = np.concatenate([self._recent, returns])
        if (found := solved_after(joined, self.threshold)) is not None:
            self.solved_after = self.episodes - len(self._recent) + found
        self._recent = joined[1 - SOLVED_WINDOW :]

    def _merge_neighbours(self) -> None:
        half = len(self._last_steps) // 2
        self._sums = np.pad(self._sums[:, ::2] + self._sums[:, 1::2], [(0, 0), (0, half)])
        self._last_steps = np.pad(self._last_steps[1::2], (0, half))
        self._width *= 2
