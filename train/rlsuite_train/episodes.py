"""Training episodes in bounded memory, and when they solved the task."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite import checks
from rlsuite_agents.loops.episode_history import EpisodeHistory
from rlsuite_agents.loops.pacing import PacedCallback

SOLVED_WINDOW = 100
BINS = np.dtype(
    [("episode", "<i8"), ("step", "<i8"), ("return", "<f8"), ("length", "<f8"), ("success", "<f8")]
)
SET_PROGRESS = "_update_current_progress_remaining"


def solved_score(env: gym.Env) -> float | None:
    """The mean return over 100 episodes at which the task counts as solved, if it has one."""
    return env.spec.reward_threshold if env.spec else None


def solved_after(returns: np.ndarray, threshold: float, window: int = SOLVED_WINDOW) -> int | None:
    """The episodes before the first `window` in a row whose mean return reaches `threshold`."""
    if len(returns) < window:
        return None
    reaches = np.convolve(returns, np.ones(window), "valid") / window >= threshold
    return int(reaches.argmax()) if reaches.any() else None


class EpisodeRecorder(PacedCallback):
    """Keeps every episode until `most_rows` are full, then merges neighbours into ever wider bins.

    It works with any SB3 algorithm on one env.

    :param threshold: the task's solved score, for `solved_after`.
    """

    fuses = True

    def __init__(self, threshold: float | None = None, most_rows: int = 2048) -> None:
        super().__init__()
        self.threshold = threshold
        self.solved_after: int | None = None
        self.episodes, self.total_return = 0, 0.0
        self._history = EpisodeHistory(most_rows=checks.integer("most_rows", most_rows, 2))
        self._recent = np.zeros(0)

    def _on_step(self) -> bool:
        self.add(self.ended_episodes())
        return True

    def add(self, episodes: np.ndarray) -> None:
        """Take records with a return, length, success and step."""
        if len(episodes):
            returns = episodes["return"].round(6)  # as a Monitor reports them
            self._watch_for_solving(returns)
            self._history.extend(episodes)
            self.episodes += len(episodes)
            # One by one, so that rounding ignores the fused loop's chunks.
            self.total_return = np.append(self.total_return, returns).cumsum().item(-1)

    def mean_return(self) -> float:
        return self.total_return / self.episodes if self.episodes else math.nan

    def table(self) -> np.ndarray:
        """A row per bin: its last `episode` and `step`, and mean `return`, `length`, `success`."""
        sizes = self._history.sizes()
        bins = np.empty(len(sizes), BINS)
        _, bins["return"], bins["length"], bins["success"] = self._history.means().T
        bins["episode"], bins["step"] = sizes.cumsum(), np.rint(bins["length"] * sizes).cumsum()
        return bins

    def state(self) -> dict[str, Any]:
        """The counts that `restore` takes. They leave out the table, which starts afresh."""
        names = ("solved_after", "episodes", "total_return", "_recent")
        return {name: getattr(self, name) for name in names}

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in self.state().keys() & state})

    def _watch_for_solving(self, returns: np.ndarray) -> None:
        if self.threshold is None or self.solved_after is not None:
            return
        joined = np.concatenate([self._recent, returns])
        if (found := solved_after(joined, self.threshold)) is not None:
            self.solved_after = self.episodes - len(self._recent) + found
        self._recent = joined[1 - SOLVED_WINDOW :]


class EpisodeBudget(PacedCallback):
    """`learn(episodes=)` for others' agents: it ends training, and SB3's schedules follow it."""

    def __init__(self, recorder: EpisodeRecorder, episodes: int) -> None:
        super().__init__()
        self.recorder, self.episodes = recorder, episodes

    def _on_training_start(self) -> None:
        vars(self.model)[SET_PROGRESS] = lambda *_: None
        self._on_step()

    def _on_step(self) -> bool:
        self.model._current_progress_remaining = 1 - self.recorder.episodes / self.episodes
        return self.recorder.episodes < self.episodes

    def _on_training_end(self) -> None:
        del vars(self.model)[SET_PROGRESS]
