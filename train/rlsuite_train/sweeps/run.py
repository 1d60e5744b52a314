"""One run of a sweep. Its result depends on its job alone."""

import bisect
import math
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, CallbackList

from gym_rlsuite import exact
from gym_rlsuite.exact.optimum import by_row
from gym_rlsuite.exact.policies import choices_of
from gym_rlsuite.plot import likeliest_route
from rlsuite_agents import PacedCallback
from rlsuite_agents.core.learning import LearningAgent
from rlsuite_train.episodes import EpisodeRecorder, solved_score
from rlsuite_train.runs.folder import MODEL, save_model
from rlsuite_train.scoring import (
    CURVE_BUDGET,
    FINAL_BUDGET,
    SCORING_SEED,
    STEP_CAP,
    Budget,
    Score,
    fresh_seed,
    score,
    try_score,
)
from rlsuite_train.sweeps.inputs import files_read
from rlsuite_train.sweeps.plan import Job

CURVE = np.dtype(
    [
        ("step", "<i8"),
        ("episode", "<i8"),
        ("return", "<f8"),
        ("success", "<f8"),
        ("residual", "<f8"),
    ]
)
BINS = np.dtype(
    [("episode", "<i8"), ("step", "<i8"), ("return", "<f8"), ("length", "<f8"), ("success", "<f8")]
)
_SCHEDULE_STAIRS = 50


class Result(NamedTuple):
    number: int
    curve: np.ndarray
    bins: np.ndarray
    final: dict[str, Any]
    route: list[int] | None  # states; empty if the policy never succeeds
    seconds: float
    files: Mapping[str, str] = {}  # that the run read, each with its hash


class Failure(NamedTuple):
    number: int
    error: str
    model: bytes = b""  # the file of one that trained, but could not be scored


def attempt(job: Job) -> Result | Failure:
    try:
        with files_read() as files:
            result = _run(job)
        return result._replace(files=files) if isinstance(result, Result) else result
    except Exception as error:
        return Failure(job.number, f"{type(error).__name__}: {error}")


def marks(total: int, points: int, is_planner: bool) -> list[int]:
    """The steps or episodes at which the greedy policy is scored, the end included."""
    if is_planner:  # it may converge after 5 sweeps or 50,000
        return np.unique(np.minimum(np.geomspace(1, 1e9, 400).round(), total)).astype(int).tolist()
    return sorted({-(-total * point // points) for point in range(1, points + 1)})


def _run(job: Job) -> Result | Failure:
    experiment, recording = job.experiment, job.recording
    is_planner = experiment.algorithm.family == "planner"
    episodes = None if is_planner else recording.episodes
    env, model = experiment.make_env(), experiment.make_model()
    recorder = EpisodeRecorder(solved_score(env), recording.episode_rows)
    scored_at = marks(episodes or experiment.steps, recording.points, is_planner)
    curve = _Curve(env, recorder, scored_at[:-1], bool(episodes), job)
    callbacks: list[BaseCallback] = [recorder, *experiment.callbacks(), curve]
    steps = experiment.steps
    if episodes:
        callbacks.append(_EpisodeBudget(recorder, episodes))
        steps = episodes * ((env.spec and env.spec.max_episode_steps) or STEP_CAP) + 100 * STEP_CAP
    together = CallbackList(callbacks)
    try:
        model.learn(steps, together)
    finally:
        together.locals.clear()  # or a cycle would keep every finished model until a collection
    if episodes and model.num_timesteps >= steps:
        raise ValueError(f"only {recorder.episodes:,} episodes ended in {steps:,} steps")
    try:
        return _result(job, curve)
    except Exception as error:
        with tempfile.TemporaryDirectory() as folder:  # a cluster's worker shares no disk with us
            save_model(experiment, model, path := Path(folder, MODEL))
            return Failure(job.number, f"{type(error).__name__}: {error}", path.read_bytes())


def _result(job: Job, curve: "_Curve") -> Result:
    env, model, recorder, measure = curve.env, curve.model, curve.recorder, job.recording.measure
    if math.isnan((last := curve.finish()).mean_return):
        raise ValueError("the greedy return is NaN")
    bins = np.zeros(len((table := recorder.table())["episode"]), BINS)
    for name in table:
        bins[name] = table[name]
    final = _final_row(model, recorder, bins, last)
    if measure:
        final |= {key: float(each) for key, each in measure(env, model).items()}
    route = _route(env, model) if job.keeps_route and last.returns is None else None
    return Result(job.number, np.array(curve.rows, CURVE), bins, final, route, curve.seconds)


def _final_row(model: Any, recorder: EpisodeRecorder, bins: np.ndarray, last: Score) -> dict:
    row = {"step": model.num_timesteps, "episode": recorder.episodes, "return": last.mean_return}
    if last.returns is None:
        row |= {"optimal_return": last.optimal_return, "regret": last.regret}
    widths = np.diff(bins["episode"], prepend=0)
    training = float(np.average(bins["return"], weights=widths)) if len(bins) else None
    row |= {"success": last.success_probability, "training_return": training}
    row |= last.details()
    return row if recorder.threshold is None else row | {"solved_after": recorder.solved_after}


def _route(env: gym.Env, model: Any) -> list[int]:
    mdp = exact.model_of(env).mdp
    policy = by_row(mdp, choices_of(model, mdp, True).actions[:, 0], 0)
    return [stop.state for stop in likeliest_route(mdp, policy)]


class _Curve(PacedCallback):
    """Scores the greedy policy at each mark, and counts the processor time spent on training."""

    fuses = True

    def __init__(
        self,
        env: gym.Env,
        recorder: EpisodeRecorder,
        scored_at: list[int],
        counts_episodes: bool,
        job: Job,
    ) -> None:
        super().__init__()
        self.env, self.recorder = env, recorder
        self.counts_episodes = counts_episodes
        self.marks = [*scored_at, math.inf]
        self.next_mark = self.marks[0]
        self.seed, self.gamma = job.experiment.seed, job.gamma
        self.rows: list[tuple[Any, ...]] = []
        self.seconds = 0.0
        self.since: float | None = None

    def calls_until_due(self) -> float:
        return math.inf if self.counts_episodes else self.next_mark - self.model.num_timesteps

    def episodes_until_due(self) -> float:
        return self.next_mark - self.recorder.episodes if self.counts_episodes else math.inf

    def _on_step(self) -> bool:
        if self.since is None:  # only now, since what came before may have been compiling
            self.since = time.thread_time()
        position = self.recorder.episodes if self.counts_episodes else self.num_timesteps
        if position >= self.next_mark:
            self._add_row(try_score, CURVE_BUDGET, fresh_seed(self.seed, self.num_timesteps))
            self.next_mark = self.marks[bisect.bisect(self.marks, position)]
        return True

    def finish(self) -> Score:
        self.rows = [row for row in self.rows if row[0] < self.model.num_timesteps]
        # Each run is tested on episodes of its own, so intervals over seeds include that noise.
        return self._add_row(score, FINAL_BUDGET, SCORING_SEED + FINAL_BUDGET.episodes * self.seed)

    def _add_row(self, scorer: Callable[..., Score], budget: Budget, seed: int) -> Score:
        self.seconds += time.thread_time() - (self.since or time.thread_time())
        greedy = scorer(self.env, self.model, budget, seed, self.gamma)
        counts = self.model.num_timesteps, self.recorder.episodes
        residual = getattr(self.model, "residual", None)
        self.rows.append((*counts, greedy.mean_return, greedy.success_probability, residual))
        self.since = time.thread_time()
        return greedy


class _EpisodeBudget(PacedCallback):
    """Ends training after some episodes, and makes schedules follow them rather than steps."""

    fuses = True

    def __init__(self, recorder: EpisodeRecorder, episodes: int) -> None:
        super().__init__()
        self.recorder, self.episodes = recorder, episodes
        self.stair = math.ceil(episodes / _SCHEDULE_STAIRS)
        self.next_stair = 0

    def _on_training_start(self) -> None:
        if not isinstance(self.model, LearningAgent):  # SB3's own would go by the steps
            vars(self.model)["_update_current_progress_remaining"] = lambda *_: None
        self._on_step()

    def episodes_until_due(self) -> float:
        return self.next_stair - self.recorder.episodes

    def _on_step(self) -> bool:
        if (done := self.recorder.episodes) >= self.next_stair:
            self.next_stair = min(done + self.stair, self.episodes)
            self.model._current_progress_remaining = 1 - done / self.episodes
            if isinstance(self.model, LearningAgent):
                self.model.hold_progress(done / self.episodes)
        return done < self.episodes
