"""The rows of progress.csv: the model's own log and its greedy policy's score, at fixed steps."""

import bisect
import contextlib
import csv
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numba.core import event
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import configure_logger

from rlsuite_agents.loops.pacing import PacedCallback
from rlsuite_train.environments import count_states
from rlsuite_train.episodes import EpisodeRecorder
from rlsuite_train.experiment import Experiment
from rlsuite_train.scoring import CURVE_BUDGET, Score, fresh_seed, try_score
from rlsuite_train.spreadsheets import inert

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

    def __init__(self, model: Any) -> None:
        outputs = []
        if model.verbose or model.tensorboard_log:
            name = type(model).__name__
            outputs = configure_logger(model.verbose, model.tensorboard_log, name).output_formats
        super().__init__(None, outputs)
        self.latest: Row = {}

    def dump(self, step: int = 0) -> None:
        self.latest |= self.name_to_value
        super().dump(step)


class Progress(PacedCallback):
    """Adds a row at each of some steps that depend on the planned total alone."""

    fuses = True

    def __init__(
        self,
        experiment: Experiment,
        env: gym.Env,
        recorder: EpisodeRecorder,
        on_row: Callable[[Row], None],
        gamma: float,
    ) -> None:
        super().__init__()
        self.env, self.recorder, self.on_row = env, recorder, on_row
        self.seed, self.gamma = experiment.seed, gamma
        self.stopwatch = Stopwatch()
        self.rows: list[Row] = []
        self._steps = [*_row_steps(experiment, count_states(env)), math.inf]
        self._next_step = math.inf

    def _on_training_start(self) -> None:
        self._plan_next_row()

    def calls_until_due(self) -> float:
        return self._next_step - self.model.num_timesteps

    def _on_step(self) -> bool:
        if self.num_timesteps >= self._next_step:
            with self.stopwatch.paused():
                seed = fresh_seed(self.seed, self.num_timesteps)
                self._add_row(try_score(self.env, self.model, CURVE_BUDGET, seed, self.gamma))
                self.on_row(self.rows[-1])
            self._plan_next_row()
        return True

    def finish(self, model: Any, final: Score) -> None:
        """End on the score that the summary gives."""
        self.model = model
        self.rows = [row for row in self.rows if row[STEP] < model.num_timesteps]
        self._add_row(final)

    def write_csv(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8") as file:
            keys = dict.fromkeys(key for row in reversed(self.rows) for key in row)
            writer = csv.DictWriter(file, list(keys))
            writer.writeheader()
            writer.writerows({key: inert(each) for key, each in row.items()} for row in self.rows)

    def _plan_next_row(self) -> None:
        self._next_step = self._steps[bisect.bisect(self._steps, self.model.num_timesteps)]

    def _add_row(self, greedy: Score) -> None:
        model: Any = self.model
        model.dump_logs()
        logged = sorted(model.logger.latest.items())
        row = {
            STEP: model.num_timesteps,
            EPISODES: self.recorder.episodes,
            SECONDS: round(self.stopwatch.seconds, 3),
            GREEDY: None if greedy.error else greedy.mean_return,
            "greedy/regret": greedy.regret,
            "greedy/success_rate": greedy.success_probability,
        }
        row |= {f"greedy/{key}": each for key, each in greedy.details().items()}
        row |= {key: np.asarray(each).item() for key, each in logged if not key.startswith("time/")}
        self.rows.append({key: value for key, value in row.items() if value is not None})


def _row_steps(experiment: Experiment, n_states: int) -> list[int]:
    """Closer together early on, where most changes and where a run may stop by itself."""
    if experiment.algorithm.family == "planner":
        steps = np.geomspace(1, 1e9, 250).round()
    else:
        count = 50 if n_states else 20
        shares = np.r_[np.array([0.1, 0.25, 0.5, 1.5]), np.arange(1, count)] / count
        # In a short run, scoring that often would take far longer than training.
        per_state = 1 if experiment.algorithm.family == "network" else 100
        if experiment.steps < max(_SHORT_RUN, per_state * n_states):
            shares = np.arange(1, 5) / 5
        steps = np.ceil((shares * experiment.steps).round(3))
    return np.unique(steps).astype(int).tolist()
