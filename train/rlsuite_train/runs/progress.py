"""The rows of progress.csv: the model's own log and its greedy policy's score, at fixed steps."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numba.core import event
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import configure_logger

from rlsuite_agents.callbacks.curve import CurveRecorder
from rlsuite_train.episodes import EpisodeRecorder
from rlsuite_train.experiment import Experiment
from rlsuite_train.metrics import TRAINING_RETURN, VALUE_ERROR, Metric, Score
from rlsuite_train.writing import write_csv

Row = dict[str, Any]
STEP, EPISODES, SECONDS = "time/total_timesteps", "time/episodes", "time/time_elapsed"
TRAINING, GREEDY, RESIDUAL = "rollout/ep_rew_mean", "greedy/return", "train/residual"
LOW, HIGH, GAMMA = "greedy/return_low", "greedy/return_high", "greedy/scoring_gamma"
SAMPLED, ERROR = "greedy/test_episodes", "greedy/scoring_error"

_SHORT_RUN = 10_000


class Stopwatch:
    """The seconds spent on training itself. Compiling does not count."""

    def __init__(self) -> None:
        self.seconds = self._since = 0.0
        self._compiling = event.TimingListener()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with event.install_listener("numba:compiler_lock", self._compiling):
            self._since = self._now()
            yield
            self.seconds += self._now() - self._since

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.seconds += self._now() - self._since
        yield
        self._since = self._now()

    def _now(self) -> float:
        return time.perf_counter() - (self._compiling.duration if self._compiling.done else 0.0)


class LatestValues(Logger):
    """Remembers the last value of each key, and writes what `verbose` and TensorBoard ask for."""

    def __init__(self, model: BaseAlgorithm) -> None:
        outputs = []
        if model.verbose or model.tensorboard_log:
            name = type(model).__name__
            outputs = configure_logger(model.verbose, model.tensorboard_log, name).output_formats
        super().__init__(None, outputs)
        self.latest: Row = {}

    def dump(self, step: int = 0) -> None:
        self.latest |= self.name_to_value
        super().dump(step)


class Progress(CurveRecorder):
    """Adds a row at fixed shares of the run, so that a resumed run has the same rows."""

    fuses = True

    def __init__(
        self,
        experiment: Experiment,
        recorder: EpisodeRecorder,
        on_row: Callable[[Row], None],
        gamma: float,
        metric: Metric,
    ) -> None:
        count_episodes = (lambda: recorder.episodes) if experiment.episodes else None
        super().__init__(_marks(experiment), count_episodes)
        self.scorer, self.recorder, self.on_row = experiment.scorer, recorder, on_row
        self.seed, self.gamma, self.metric = experiment.seed, gamma, metric
        self.stopwatch = Stopwatch()
        self.rows: list[Row] = []

    def record(self, step: int, position: int) -> bool:
        with self.stopwatch.paused():
            score = self.scorer.on_curve(self.model, self.seed, step, self.gamma, self.metric)
            self._add_row(step, position if self.count_episodes else self.recorder.episodes, score)
            self.on_row(self.rows[-1])
        return True

    def finish(self, model: BaseAlgorithm, final: Score) -> None:
        """End on the score that the summary gives."""
        self.model = model
        self.rows = [row for row in self.rows if row[STEP] < model.num_timesteps]
        self._add_row(model.num_timesteps, self.recorder.episodes, final)

    def write_csv(self, path: Path) -> None:
        keys = dict.fromkeys(key for row in reversed(self.rows) for key in row)
        write_csv(path, keys, (map(row.get, keys) for row in self.rows))

    def _add_row(self, step: int, episode: int, greedy: Score) -> None:
        model: Any = self.model
        model.dump_logs()
        logged = sorted(model.logger.latest.items())
        row = {
            STEP: step,
            EPISODES: episode,
            SECONDS: round(self.stopwatch.seconds, 3),
            key_of(self.metric): None if greedy.error else greedy.mean_return,
            "greedy/regret": greedy.regret,
            "greedy/success_rate": greedy.success_probability,
        }
        row |= {f"greedy/{key}": each for key, each in greedy.details().items()}
        row |= {key: np.asarray(each).item() for key, each in logged if not key.startswith("time/")}
        self.rows.append({key: value for key, value in row.items() if key and value is not None})


def key_of(metric: Metric) -> str | None:
    """The metric's column in progress.csv. None for the training return, which SB3 logs."""
    keys = {VALUE_ERROR: "exact/value_error", TRAINING_RETURN: None}
    return keys.get(metric, f"greedy/{metric.column}")


def _marks(experiment: Experiment) -> list[int]:
    """The steps or episodes at which to score: closer early on, where learning is fastest."""
    if experiment.algorithm.is_planner:
        return np.unique(np.geomspace(1, 1e9, 250).round()).astype(int).tolist()
    n_states = experiment.scorer.n_states
    count = 50 if n_states else 20
    shares = np.r_[np.array([0.1, 0.25, 0.5, 1.5]), np.arange(1, count)] / count
    # In a short run, scoring that often would take far longer than training.
    per_state = 1 if experiment.algorithm.has_network else 100
    if not experiment.episodes and experiment.steps < max(_SHORT_RUN, per_state * n_states):
        shares = np.arange(1, 5) / 5
    total = experiment.episodes or experiment.steps
    return np.unique(np.ceil((shares * total).round(3))).astype(int).tolist()
