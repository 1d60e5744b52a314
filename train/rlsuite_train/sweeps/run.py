"""The runs of a sweep. A run's result depends on its job alone."""

import contextlib
import functools
import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import CallbackList

from gym_rlsuite.exact.optimum import by_row
from gym_rlsuite.exact.policies import choices_of
from gym_rlsuite.plot import likeliest_route
from gym_rlsuite.rows import is_numbered
from gym_rlsuite.stock import replaced_method
from rlsuite_agents import TabularAgent
from rlsuite_agents.callbacks.curve import CurveRecorder
from rlsuite_agents.reruns import CannotRerun, Reruns
from rlsuite_agents.sb3_policy import on_raw_observations
from rlsuite_train.data_files import FilesRead
from rlsuite_train.episodes import EpisodeRecorder, solved_score
from rlsuite_train.metrics import RETURN, TRAINING_RETURN, Score
from rlsuite_train.plain_agent import PlainAgent
from rlsuite_train.runs.folder import MODEL, save_model
from rlsuite_train.scoring import FINAL_BUDGET, SCORING_SEED
from rlsuite_train.sweeps.plan import Job, Measure
from rlsuite_train.sweeps.sharing import LEAK, shared_state

CURVE = np.dtype(
    [
        ("step", "<i8"),
        ("episode", "<i8"),
        ("return", "<f8"),  # or whatever else the sweep's metric is
        ("success", "<f8"),
        ("residual", "<f8"),
    ]
)
_FEWEST_RERUNS = 5  # with fewer, checking the shared model costs more than it saves
_MOST_CACHED_ROWS = 256  # the policies of a larger table seldom repeat
_ACTING = ("predict", "action_probabilities", "greedy_actions", "batch_values", "action_values")


class Result(NamedTuple):
    number: int
    curve: np.ndarray
    bins: np.ndarray
    final: dict[str, Any]
    route: list[int] | None  # states; empty if the policy never succeeds
    seconds: float
    tracked: Sequence[Mapping[str, float]] = ()  # by row of the curve
    files: Mapping[str, str] = {}  # that the run read, each with its hash


class Failure(NamedTuple):
    number: int
    error: str
    model: bytes = b""  # its file, if it trained but could not be scored


def attempt_all(jobs: Sequence[Job]) -> Iterator[Result | Failure]:
    """Do some runs of one arm. They share a model, if that repeats the first run to the bit."""
    yield (first := attempt(jobs[0]))
    reruns = _proven_reruns(jobs, first) if isinstance(first, Result) else None
    by_argmax = reruns is not None and _plays_its_argmax(reruns.model, jobs[0])
    for job in jobs[1:]:
        outcome = None
        if reruns is not None:
            with contextlib.suppress(Exception):  # an ordinary run will tell what went wrong
                outcome = _rerun(job, reruns, by_argmax)
        yield outcome or attempt(job)


def attempt(job: Job) -> Result | Failure:
    try:
        shared = shared_state(job)

        def run() -> Result | Failure:
            with shared.seeded(job.experiment.seed), FilesRead(shared.imports_by_name) as files:
                result = _run(job)
            return result._replace(files=files.digests()) if isinstance(result, Result) else result

        if not shared.leaks and isinstance(first := run(), Result):
            shared.check_for_leaks(
                lambda: isinstance(again := run(), Result) and _are_alike(again, first)
            )
        return Failure(job.number, LEAK) if shared.leaks else first
    except Exception as error:
        return Failure(job.number, f"{type(error).__name__}: {error}")


@functools.lru_cache(maxsize=16)
def marks(total: int, points: int, is_planner: bool) -> Sequence[int]:
    """The steps or episodes at which the greedy policy is scored, the end included."""
    if is_planner:  # it may converge after 5 sweeps or 50,000
        return np.unique(np.minimum(np.geomspace(1, 1e9, 400).round(), total)).astype(int).tolist()
    return sorted({total, *(-(-total * point // points) for point in range(1, points))})


def _run(job: Job) -> Result | Failure:
    experiment = job.experiment
    record = _Record(job, model := experiment.make_model())
    together = CallbackList([record.episodes, *experiment.callbacks(), record])
    try:
        experiment.learn(model, together, record.episodes)
    finally:
        together.locals.clear()  # or a cycle would keep every finished model until a collection
    try:
        return record.result(model.num_timesteps)
    except Exception as error:
        failure = Failure(job.number, f"{type(error).__name__}: {error}")
        if experiment.algorithm.is_plain:
            return failure
        with tempfile.TemporaryDirectory() as folder:  # a cluster's worker shares no disk with us
            save_model(experiment, model, path := Path(folder, MODEL))
            return failure._replace(model=path.read_bytes())


def _proven_reruns(jobs: Sequence[Job], first: Result) -> Reruns | None:
    """A shared model, if it repeats `first` though it was built with another seed."""
    experiment, recording = jobs[-1].experiment, jobs[0].recording
    needs_model = recording.measure or recording.track or experiment.training_callbacks
    is_one_env = experiment.env_args == jobs[0].experiment.env_args
    if (
        len(jobs) < _FEWEST_RERUNS
        or needs_model
        or not (is_one_env and experiment.algorithm.is_ours)
    ):
        return None
    try:
        reruns = Reruns(experiment.make_model(), experiment.most_steps, experiment.episodes)
        again = _rerun(jobs[0], reruns, _plays_its_argmax(reruns.model, jobs[0]))
    except CannotRerun:
        return None
    return reruns if _are_alike(again, first) and repr(again.final) == repr(first.final) else None


def _are_alike(one: Result, other: Result) -> bool:
    return (
        one.curve.tobytes() == other.curve.tobytes() and one.bins.tobytes() == other.bins.tobytes()
    )


def _plays_its_argmax(model: BaseAlgorithm, job: Job) -> bool:
    """Whether the argmax of a small Q-table is all that its score depends on."""
    task = job.experiment.scorer.task
    if not (task and isinstance(model, TabularAgent) and job.metric == RETURN):
        return False
    is_plain = task.mdp.action_mask is None and is_numbered(task.mdp.observation_space)
    is_overridden = replaced_method(model, _ACTING) or replaced_method(model.policy, _ACTING)
    return is_plain and task.mdp.n_rows <= _MOST_CACHED_ROWS and not is_overridden


def _rerun(job: Job, reruns: Reruns, by_argmax: bool) -> Result:
    record = _Record(job, reruns.model, by_argmax)
    by_episodes = job.experiment.episodes is not None
    reruns.restart(job.experiment.seed)
    record.start_clock()
    for mark in record.marks:
        # A callback sees the policy that has yet to learn from its step.
        reruns.advance(*((math.inf, mark) if by_episodes else (mark - 1, math.inf)))
        record.record(reruns.steps if by_episodes else mark, mark)
    reruns.advance()
    if reruns.n_episodes < (job.experiment.episodes or 0):
        raise CannotRerun("Its episodes do not end")
    record.episodes.add(episodes := reruns.episodes())
    result = record.result(reruns.steps)
    result.curve["episode"] = episodes["step"].searchsorted(result.curve["step"], "right")
    return result


class _Record(CurveRecorder):
    """A run's curve, its episodes, and the processor time spent on training."""

    fuses = True
    model: Any

    def __init__(self, job: Job, model: object, by_argmax: bool = False) -> None:
        experiment, recording = job.experiment, job.recording
        self.job, self.scorer, self.by_argmax = job, experiment.scorer, by_argmax
        self.episodes = episodes = EpisodeRecorder(
            solved_score(self.scorer.env), recording.episode_rows
        )
        total = experiment.episodes or experiment.steps
        scored_at = marks(total, recording.points, experiment.algorithm.is_planner)[:-1]
        super().__init__(scored_at, (lambda: episodes.episodes) if experiment.episodes else None)
        self.model = model
        self.env = experiment.make_env() if recording.measure or recording.track else None
        self.rows: list[tuple[Any, ...]] = []
        self.tracked: list[dict[str, float]] = []
        self.seconds, self.since = 0.0, 0.0

    def start_clock(self) -> None:
        self.since = time.thread_time()

    def _on_step(self) -> bool:
        if not self.since:  # only now, since what came before may have been compiling
            self.start_clock()
        return super()._on_step()

    def record(self, step: int, position: int) -> bool:
        job = self.job
        self._stop_clock()
        score = self._score(self.scorer.on_curve, job.experiment.seed, step, job.gamma, job.metric)
        self._add_row(step, position if self.count_episodes else self.episodes.episodes, score)
        self.start_clock()
        return True

    def result(self, steps: int) -> Result:
        job, episodes = self.job, self.episodes
        self._stop_clock()
        if self.rows and self.rows[-1][0] >= steps:
            del self.rows[-1], self.tracked[len(self.rows) :]
        # Each run is tested on episodes of its own, so intervals over seeds include that noise.
        seed = SCORING_SEED + FINAL_BUDGET.episodes * job.experiment.seed
        score = functools.partial(self.scorer.score, as_trained=True)
        last = self._score(score, FINAL_BUDGET, seed, job.gamma, job.metric)
        if job.metric == TRAINING_RETURN:
            last = last._replace(mean_return=episodes.mean_return())
        if math.isnan(last.mean_return):
            why = "no episode ended" if job.metric == TRAINING_RETURN else "its score is NaN"
            raise ValueError(f"it has no {job.metric.noun}: {why}")
        self._add_row(steps, episodes.episodes, last)
        final = self._final_row(steps, last)
        final |= self._measure(job.recording.measure, final)
        has_route = job.keeps_route and job.metric == RETURN and last.returns is None
        route = self._route() if has_route else None
        curve = np.array(self.rows, CURVE)
        return Result(job.number, curve, episodes.table(), final, route, self.seconds, self.tracked)

    def _score(self, score: Callable[..., Score], *arguments: Any) -> Score:
        if self.by_argmax:
            return self.scorer.score_q_table(self.model.q_table, self.job.gamma)
        return score(self.model, *arguments)

    def _stop_clock(self) -> None:
        self.seconds += time.thread_time() - self.since if self.since else 0

    def _add_row(self, step: int, episode: int, score: Score) -> None:
        residual = getattr(self.model, "residual", None)
        self.rows.append((step, episode, score.mean_return, score.success_probability, residual))
        if track := self.job.recording.track:
            self.tracked.append(self._measure(track, [*(CURVE.names or ()), score.metric.column]))

    def _measure(self, measure: Measure | None, columns: Iterable[str]) -> dict[str, float]:
        """Call the user's `measure` or `track`, whose values will stand beside `columns`."""
        if measure is None or self.env is None:
            return {}
        figures = measure(
            self.env, self.model.agent if isinstance(self.model, PlainAgent) else self.model
        )
        if not isinstance(figures, Mapping):
            raise ValueError(
                f'a measure gives a dict, such as {{"name": 1.5}}, not {figures!r:.60}'
            )
        if taken := figures.keys() & {*columns, *self.job.key_columns}:
            raise ValueError(f"a measure gives {min(taken)}, which is already a column: rename it")
        for key in (key for key, each in figures.items() if isinstance(each, str)):
            raise ValueError(f"a measure gives numbers, but its {key} is {figures[key]!r:.60}")
        return {key: float(each) for key, each in figures.items()}

    def _final_row(self, steps: int, last: Score) -> dict[str, Any]:
        episodes, column = self.episodes, last.metric.column
        row: dict[str, Any] = {"step": steps, "episode": episodes.episodes}
        row[column] = last.mean_return
        if last.optimal_return is not None:
            row |= {f"optimal_{column}": last.optimal_return, "regret": last.regret}
        row |= {"success": last.success_probability, "training_return": episodes.mean_return()}
        row |= last.details()
        return row if episodes.threshold is None else row | {"solved_after": episodes.solved_after}

    def _route(self) -> list[int]:
        assert self.scorer.task is not None
        mdp = self.scorer.task.mdp
        model = on_raw_observations(self.model, mdp.observation_space)
        policy = by_row(mdp, choices_of(model, mdp, True).actions[:, 0], 0)
        return [stop.state for stop in likeliest_route(mdp, policy)]
