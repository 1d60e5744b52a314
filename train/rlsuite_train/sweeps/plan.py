"""Which runs a sweep consists of: agents x grid points x seeds."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from gym_rlsuite import checks
from rlsuite_train.algorithms import algorithm, algorithm_name
from rlsuite_train.context import Context
from rlsuite_train.experiment import LARGEST_SEED, Experiment, as_plain_data
from rlsuite_train.metrics import GAIN, RETURN, TRAINING_RETURN, Metric
from rlsuite_train.settings import takes

MOST_ARMS, MOST_RUNS = 10_000, 1_000_000
KEPT_ROUTES = 10
RUN_SEED = "{seed}"
"""As an env's argument: the seed of the run, so that each run gets, say, a maze of its own."""

Measure = Callable[[gym.Env, Any], Mapping[str, float]]
"""A function of the bare env and the model, which gives further columns of a table."""


@dataclass(frozen=True)
class Contender:
    """An algorithm with settings and a grid of its own, which override those given for all.

    `wrappers` and `callbacks` are written as in a preset file, and add to the preset's.
    """

    algo: Any
    settings: Mapping[str, Any] = field(default_factory=dict)
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    preset: bool = True
    wrappers: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    callbacks: Mapping[str, dict[str, Any]] = field(default_factory=dict)


class Arm(NamedTuple):
    """One agent at one grid point."""

    label: str
    point: dict[str, Any]
    experiment: Experiment  # with its first seed

    @property
    def is_planner(self) -> bool:
        return self.experiment.algorithm.is_planner

    @property
    def unit(self) -> str:
        """What its budget counts."""
        return "episodes" if self.experiment.episodes else self.experiment.algorithm.unit

    @property
    def has_env_per_seed(self) -> bool:
        return any(map(_is_run_seed, self.experiment.env_args.values()))

    @property
    def name(self) -> str:
        return f"{self.label} ({settings_text(self.point)})" if self.point else self.label

    def experiment_for(self, repeat: int) -> Experiment:
        seed = self.experiment.seed + repeat
        return self.experiment.replace(seed=seed, env_args=_seeded(self.experiment.env_args, seed))


class Recording(NamedTuple):
    """When a run ends, and what is kept of it."""

    episodes: int | None
    points: int
    episode_rows: int
    measure: Measure | None
    track: Measure | None = None


class Job(NamedTuple):
    number: int
    experiment: Experiment
    recording: Recording
    keeps_route: bool
    gamma: float  # at which it is scored
    metric: Metric
    key_columns: list[str]  # which name a run in the tables


@dataclass(frozen=True)
class Sweep:
    arms: tuple[Arm, ...]
    seeds: int
    recording: Recording
    file_names: Mapping[str, str]  # by env argument; the arms hold what was in the files
    gamma: float = 1.0  # at which every run is scored
    is_gamma_given: bool = False
    metric: Metric = RETURN

    @property
    def env(self) -> str:
        return self.arms[0].experiment.env

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(arm.label for arm in self.arms))

    @cached_property
    def grid_keys(self) -> list[str]:
        return list(dict.fromkeys(key for arm in self.arms for key in arm.point))

    @property
    def key_columns(self) -> list[str]:
        """The columns that name a run in the tables."""
        return ["algo", *self.grid_keys, "seed"]

    def key_cells(self, number: int) -> list[Any]:
        """A run's values in `key_columns`. A list or a dict becomes JSON."""
        index, repeat = divmod(number, self.seeds)
        arm = self.arms[index]
        point = {
            key: value if isinstance(value, int | float) else value_text(value)
            for key, value in arm.point.items()
        }
        return [arm.label, *map(point.get, self.grid_keys), arm.experiment.seed + repeat]

    @property
    def n_runs(self) -> int:
        return len(self.arms) * self.seeds

    def numbers(self, arm: int) -> range:
        """The numbers of an arm's runs."""
        return range(arm * self.seeds, (arm + 1) * self.seeds)

    def job(self, number: int) -> Job:
        arm, repeat = divmod(number, self.seeds)
        keeps_route = repeat >= self.seeds - KEPT_ROUTES
        experiment = self.arms[arm].experiment_for(repeat)
        scoring = self.gamma, self.metric
        return Job(number, experiment, self.recording, keeps_route, *scoring, self.key_columns)

    def run_name(self, number: int) -> str:
        arm, repeat = divmod(number, self.seeds)
        return f"{self.arms[arm].name}, seed {self.arms[arm].experiment.seed + repeat}"

    def to_json(self) -> dict[str, Any]:
        """What was asked for. `inputs.py` has the rest of what decides the results."""
        episodes, points, episode_rows, measure, track = self.recording
        agents = [
            {"name": arm.label, "grid_point": arm.point}
            | arm.experiment.replace(episodes=None).to_json()
            for arm in self.arms
        ]
        return {
            "env": self.env,
            "seeds": self.seeds,
            "episodes": episodes,
            "points": points,
            "episode_rows": episode_rows,
            "measure": measure and _name_of(measure),
            **({"track": _name_of(track)} if track else {}),
            **({"gamma": self.gamma} if self.is_gamma_given else {}),
            "agents": agents,
        }


def _name_of(function: object) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)  # such as a partial
    return f"{named.__module__}:{named.__qualname__}"


def contenders_of(algos: Any, context: Context) -> dict[str, Contender]:
    """The `algos` argument of `compare`, in any of its forms, as contenders by label."""
    algos = algos if isinstance(algos, Iterable) and not isinstance(algos, str) else [algos]
    given = algos.values() if isinstance(algos, Mapping) else algos
    contenders = [each if isinstance(each, Contender) else Contender(each) for each in given]
    if not contenders:
        raise ValueError("Give at least one agent, such as q-learning")
    named = [replace(each, algo=algorithm_name(each.algo, context.objects)) for each in contenders]
    labels = list(algos) if isinstance(algos, Mapping) else [label_of(e.algo) for e in named]
    return dict(zip(distinct(labels), named, strict=True))


def label_of(algo: str) -> str:
    return algo.rpartition(":")[2]


def distinct(labels: Sequence[str]) -> list[str]:
    """The labels, with a number after each repeat: "sarsa", "sarsa (2)"."""
    found: list[str] = []
    for label in labels:
        if not (isinstance(label, str) and label.strip() and label.isprintable()):
            raise ValueError(f"An agent's name must be one line of text, not {label!r}")
        numbered = itertools.chain([label], (f"{label} ({n})" for n in itertools.count(2)))
        found.append(next(name for name in numbered if name not in found))
    return found


def arms_of(
    create: Callable[..., Experiment],
    env_args: Mapping[str, Any],
    contenders: Mapping[str, Contender],
    seeds: range,
) -> tuple[Arm, ...]:
    """All agents share their seeds, except that an exact repeat of one gets the next ones."""
    grids = {label: _checked_grid(each.grid) for label, each in contenders.items()}
    _check_size(sum(math.prod(map(len, grid.values())) for grid in grids.values()), len(seeds))
    arms: list[Arm] = []
    earlier: list[list[Experiment]] = []
    for label, contender in contenders.items():
        points = list(_points(grids[label]))
        experiments = [
            _experiment(create, env_args, contender, point, seeds.start) for point in points
        ]
        first = seeds.start + len(seeds) * earlier.count(experiments)
        checks.integer("The last seed", first + len(seeds) - 1, 0, LARGEST_SEED)
        earlier.append(experiments)
        arms += [
            Arm(label, point, experiment.replace(seed=first))
            for point, experiment in zip(points, experiments, strict=True)
        ]
    return tuple(arms)


def common_scoring(arms: Sequence[Arm], points: int, given: float | None) -> tuple[Metric, float]:
    """The metric and gamma of all scores. If the env never ends: the highest gamma below 1."""
    scorer, gamma = arms[0].experiment_for(0).scorer, 1.0
    classes = [arm.experiment.algorithm.maker for arm in arms]
    metric = scorer.metric_for(classes) if points else TRAINING_RETURN
    if given is not None:
        if metric not in (RETURN, GAIN):
            raise ValueError(f"gamma discounts returns, but these agents go by their {metric.noun}")
        metric, gamma = RETURN, float(checks.number("gamma", given, 0, 1))
    elif metric == RETURN and scorer.never_ends:
        own = {getattr(arm.experiment_for(0).make_model(), "gamma", 1) for arm in arms}
        gamma = float(max(own - {1}, default=1))
    if metric == RETURN:
        scorer.optimum(gamma)  # an infinite one is refused now, before any training
    elif metric == TRAINING_RETURN and any(arm.is_planner for arm in arms):
        raise ValueError("A planner plays no episodes, so it has no training return to go by")
    return metric, gamma


def with_shared(
    contenders: Mapping[str, Contender],
    settings: Mapping[str, Any],
    grid: Mapping[str, Any],
    context: Context,
) -> dict[str, Contender]:
    """Each shared key goes to the agents that have such a setting, and at least one must."""
    known = {
        label: takes(algorithm(each.algo, context.objects)) for label, each in contenders.items()
    }
    for key in (*settings, *grid):
        checks.choice("setting", _root(key), dict.fromkeys(itertools.chain(*known.values())))
    if both := settings.keys() & grid.keys():
        raise ValueError(f"{both.pop()} is both set and in the grid: give it in one place")

    def completed(each: Contender, names: list[str]) -> Contender:
        def inherited(shared: Mapping[str, Any]) -> dict[str, Any]:
            own = {*each.settings, *each.grid}
            return {key: shared[key] for key in shared if _root(key) in names and key not in own}

        return replace(
            each,
            settings=inherited(settings) | dict(each.settings),
            grid=inherited(grid) | dict(each.grid),
        )

    return {label: completed(each, known[label]) for label, each in contenders.items()}


def file_names_in(env_args: Mapping[str, Any], arm: Arm) -> dict[str, str]:
    """The file name of each env argument, such as a track, that the arm now holds as rows."""
    paths = {key: str(value) for key, value in env_args.items() if isinstance(value, str | Path)}
    return {
        key: Path(path).name
        for key, path in paths.items()
        if "\n" not in path and isinstance(arm.experiment.env_args[key], list)
    }


def value_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def settings_text(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value_text(value)}" for key, value in settings.items())


def _root(key: str) -> str:
    return key.partition(".")[0]


def _seeded(env_args: Mapping[str, Any], seed: int) -> dict[str, Any]:
    return {key: seed if _is_run_seed(value) else value for key, value in env_args.items()}


def _is_run_seed(value: object) -> bool:
    return isinstance(value, str) and value == RUN_SEED


def _experiment(
    create: Callable[..., Experiment],
    env_args: Mapping[str, Any],
    contender: Contender,
    point: Mapping[str, Any],
    seed: int,
) -> Experiment:
    experiment = create(
        contender.algo,
        env_args=_seeded(env_args, seed),
        settings={**contender.settings, **point},
        seed=seed,
        preset=contender.preset,
    )
    by_run = {key: value for key, value in env_args.items() if _is_run_seed(value)}
    return experiment.replace(
        env_args=experiment.env_args | by_run,
        wrappers=experiment.wrappers | dict(contender.wrappers),
        training_callbacks=experiment.training_callbacks | dict(contender.callbacks),
    )


def _checked_grid(grid: Mapping[str, Any]) -> dict[str, list[Any]]:
    checked = {}
    for key, given in grid.items():
        if isinstance(given, str | Mapping) or not hasattr(given, "__len__") or not len(given):
            raise ValueError(f"The grid's {key} takes a list of values, not {given!r}")
        values = as_plain_data({key: list(given)})[key]
        if len(set(map(value_text, values))) < len(values):
            raise ValueError(f"The grid's {key} has a value twice: {values!r:.200}")
        checked[key] = values
    return checked


def _points(grid: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))


def _check_size(arms: int, seeds: int) -> None:
    if arms > MOST_ARMS or arms * seeds > MOST_RUNS:
        raise ValueError(
            f"{arms:,} agents and grid points x {seeds:,} seeds is over the limit of "
            f"{MOST_ARMS:,} and of {MOST_RUNS:,} runs: use a smaller grid or fewer seeds"
        )
