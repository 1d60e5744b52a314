"""Which runs a sweep consists of: agents x grid points x seeds."""

import contextlib
import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from gym_rlsuite import checks
from rlsuite_agents.core.settings import setting_names
from rlsuite_train.algorithms import algorithm
from rlsuite_train.experiment import LARGEST_SEED, Experiment, as_plain_data
from rlsuite_train.scoring import check_optimum, never_ends

MOST_ARMS, MOST_RUNS = 10_000, 1_000_000
KEPT_ROUTES = 10
RUN_SEED = "{seed}"
"""As an env's argument: the seed of the run, so that each run gets, say, a maze of its own."""

Measure = Callable[[Any, Any], Mapping[str, float]]
"""From the bare env and the trained model to further columns of `finals`."""


@dataclass(frozen=True)
class Contender:
    """An algorithm with settings and a grid of its own, which go over those given for all.

    Without `preset`, or over it, `wrappers` and `callbacks` are as a preset would name them.
    """

    algo: str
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
        return self.experiment.algorithm.family == "planner"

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


class Job(NamedTuple):
    number: int
    experiment: Experiment
    recording: Recording
    keeps_route: bool
    gamma: float  # at which it is scored


@dataclass(frozen=True)
class Sweep:
    arms: tuple[Arm, ...]
    seeds: int
    recording: Recording
    file_names: Mapping[str, str]  # by env argument; the arms hold what was in the files
    gamma: float = 1.0  # at which every run is scored
    is_gamma_given: bool = False

    @property
    def env(self) -> str:
        return self.arms[0].experiment.env

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(arm.label for arm in self.arms))

    @property
    def grid_keys(self) -> list[str]:
        return list(dict.fromkeys(key for arm in self.arms for key in arm.point))

    @property
    def n_runs(self) -> int:
        return len(self.arms) * self.seeds

    def numbers(self, arm: int) -> range:
        """Those of an arm's runs."""
        return range(arm * self.seeds, (arm + 1) * self.seeds)

    def job(self, number: int) -> Job:
        arm, repeat = divmod(number, self.seeds)
        keeps_route = repeat >= self.seeds - KEPT_ROUTES
        return Job(
            number, self.arms[arm].experiment_for(repeat), self.recording, keeps_route, self.gamma
        )

    def run_name(self, number: int) -> str:
        arm, repeat = divmod(number, self.seeds)
        return f"{self.arms[arm].name}, seed {self.arms[arm].experiment.seed + repeat}"

    def to_json(self) -> dict[str, Any]:
        """What was asked for. `inputs.py` has the rest of what decides the results."""
        measure: Any = self.recording.measure
        named = measure if hasattr(measure, "__qualname__") else type(measure)  # such as a partial
        return {
            "env": self.env,
            "seeds": self.seeds,
            **self.recording._asdict(),
            "measure": measure and f"{named.__module__}:{named.__qualname__}",
            **({"gamma": self.gamma} if self.is_gamma_given else {}),
            "agents": [
                {"name": arm.label, "grid_point": arm.point, **arm.experiment.to_json()}
                for arm in self.arms
            ],
        }


def contenders_of(algos: Any) -> dict[str, Contender]:
    """From algorithms' names or contenders, or from a mapping of labels to those."""
    algos = [algos] if isinstance(algos, str) else algos
    given = algos.values() if isinstance(algos, Mapping) else algos
    contenders = [each if isinstance(each, Contender) else Contender(each) for each in given]
    if not contenders:
        raise ValueError("Give at least one agent, such as q-learning")
    labels = list(algos) if isinstance(algos, Mapping) else [each.algo for each in contenders]
    return dict(zip(distinct(labels), contenders, strict=True))


def distinct(labels: Sequence[str]) -> list[str]:
    """With a number after each repeat."""
    found: list[str] = []
    for label in labels:
        if not (isinstance(label, str) and label.strip() and label.isprintable()):
            raise ValueError(f"An agent's name must be one line of text, not {label!r}")
        numbered = itertools.chain([label], (f"{label} ({n})" for n in itertools.count(2)))
        found.append(next(name for name in numbered if name not in found))
    return found


def arms_of(
    env: str,
    env_args: Mapping[str, Any],
    contenders: Mapping[str, Contender],
    steps: int | None,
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
            _experiment(env, env_args, contender, point, steps, seeds.start) for point in points
        ]
        first = seeds.start + len(seeds) * earlier.count(experiments)
        checks.integer("The last seed", first + len(seeds) - 1, 0, LARGEST_SEED)
        earlier.append(experiments)
        arms += [
            Arm(label, point, experiment.replace(seed=first))
            for point, experiment in zip(points, experiments, strict=True)
        ]
    return tuple(arms)


def common_gamma(arms: Sequence[Arm], given: float | None) -> float:
    """The one discount of all scores: on an env that never ends, the agents' highest below 1."""
    with contextlib.closing(arms[0].experiment_for(0).make_env()) as env:
        if given is not None:
            gamma = float(checks.number("gamma", given, 0, 1))
        elif never_ends(env):
            own = {getattr(arm.experiment_for(0).make_model(), "gamma", 1) for arm in arms}
            gamma = float(max(own - {1}, default=1))
        else:
            gamma = 1.0
        check_optimum(env, gamma)
    return gamma


def with_shared(
    contenders: Mapping[str, Contender], settings: Mapping[str, Any], grid: Mapping[str, Any]
) -> dict[str, Contender]:
    """Each shared key goes to the agents that have such a setting, and at least one must."""
    known = {
        label: ["policy", *setting_names(algorithm(each.algo).load())]
        for label, each in contenders.items()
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
    """Of the arguments that were paths, and that the arm holds as rows."""
    paths = {key: str(value) for key, value in env_args.items() if isinstance(value, str | Path)}
    return {
        key: Path(path).name
        for key, path in paths.items()
        if "\n" not in path and isinstance(arm.experiment.env_args[key], list)
    }


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def settings_text(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value_text(value)}" for key, value in settings.items())


def _root(key: str) -> str:
    return key.partition(".")[0]


def _seeded(env_args: Mapping[str, Any], seed: int) -> dict[str, Any]:
    return {key: seed if _is_run_seed(value) else value for key, value in env_args.items()}


def _is_run_seed(value: Any) -> bool:
    return isinstance(value, str) and value == RUN_SEED


def _experiment(
    env: str,
    env_args: Mapping[str, Any],
    contender: Contender,
    point: Mapping[str, Any],
    steps: int | None,
    seed: int,
) -> Experiment:
    experiment = Experiment.create(
        env,
        contender.algo,
        env_args=_seeded(env_args, seed),
        settings={**contender.settings, **point},
        steps=steps,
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
