"""`rlsuite_train.compare`."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import joblib

from gym_rlsuite import checks
from rlsuite_train.context import Context
from rlsuite_train.data_files import FilesRead
from rlsuite_train.environments import EnvSource, env_name, file_stem, with_wrappers
from rlsuite_train.experiment import Experiment
from rlsuite_train.own_code import name_for, short_name
from rlsuite_train.statistics import LEVEL
from rlsuite_train.sweeps import plan, repeating
from rlsuite_train.sweeps.benchmark import checked_bounds
from rlsuite_train.sweeps.comparison import Benchmark, Comparison
from rlsuite_train.sweeps.folder import claim
from rlsuite_train.sweeps.plan import Contender, Measure, Recording, Sweep
from rlsuite_train.sweeps.running import run_sweep

__all__ = ["Benchmark", "Comparison", "Contender", "compare"]


def compare(
    env: EnvSource | Sequence[EnvSource] | Mapping[str, EnvSource],
    algos: Any,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    settings: Mapping[str, Any] | None = None,
    epsilon: float | None = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Sequence[Any] = (),
    tabulate: bool = False,
    seeds: int = 10,
    first_seed: int = 0,
    steps: int | None = None,
    episodes: int | None = None,
    preset: bool = True,
    points: int = 10,
    gamma: float | None = None,
    episode_rows: int = 200,
    measure: Measure | None = None,
    track: Measure | None = None,
    level: float = LEVEL,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: str | Path | Callable[[dict[str, Any]], Path] | None = None,
    progress: bool = True,
) -> Any:
    """Train every agent at every grid point on every seed, and return a `Comparison`.

    :param env: an id, "module:Class", a class, a factory or an env. A list of those, or a mapping
        from your own names to those, gives a `Benchmark` of one comparison for each.
    :param algos: names as `rlsuite train` takes them, classes, "module:Class" or `Contender`s; in
        a list, or in a mapping from your own names.
    :param grid: values to try for some settings. It and `settings` go to the agents that have them.
    :param epsilon: short for that setting, a constant exploration rate.
    :param wrappers: each takes the env and gives it wrapped, for training and scoring alike.
    :param tabulate: train on the env's exact table, which is built once.
    :param points: how often along a run the greedy policy is scored. With 0 it never is, and the
        agents go by their mean training return.
    :param gamma: the discount at which all are scored, whatever they train with. By default there
        is none, except on an env that never ends: there it is the agents' highest below 1.
    :param episode_rows: the most rows that a run adds to `episodes`; longer runs are binned.
    :param measure: a function of the env and the trained model, whose dict joins `finals`.
    :param track: the same at each of the `points`, for `runs`.
    :param bounds: for some of several envs, the returns that count as scores of 0 and 1.
    :param jobs: runs at a time; by default one for each core.
    :param scheduler: the address of a Dask scheduler, whose workers then do the runs.
    :param out: a folder for the tables and the report, from which a stopped sweep resumes.
    """
    if epsilon is not None:
        if "epsilon" in (settings or {}):
            raise ValueError("Give epsilon once: it is in settings too")
        settings, epsilon = {**(settings or {}), "epsilon": epsilon}, None
    defaults = inspect.signature(compare).parameters
    asked = {k: v for k, v in locals().items() if k in defaults and v is not defaults[k].default}
    if steps is not None and episodes is not None:
        raise ValueError("Give steps or episodes, not both")
    if jobs is not None and scheduler is not None:
        raise ValueError("Give jobs or a scheduler, not both: a cluster uses all its workers")
    jobs = joblib.cpu_count() if jobs is None else checks.integer("jobs", jobs, 1)
    level = checks.number("level", level, 0.5, 0.9999)
    first_seed, seeds = checks.integer("first_seed", first_seed), checks.integer("seeds", seeds, 1)
    recording = Recording(
        None if episodes is None else checks.integer("episodes", episodes, 1),
        checks.integer("points", points, 0, 10_000),
        checks.integer("episode_rows", episode_rows, 2, 1_000_000),
        measure,
        track,
    )
    if not isinstance(wrappers, list | tuple):
        raise ValueError(f"wrappers takes a list, not {wrappers!r}")
    seed_range = range(first_seed, first_seed + seeds)
    shared: dict[str, Any] = {"steps": steps, "episodes": episodes, "tabulate": tabulate}

    def planned(given: object) -> tuple[Sweep, dict[str, str]]:
        """The sweep on one env, and the files that making its env and agents read."""
        context = Context()
        with FilesRead() as read:
            name = env_name(given, context.objects)
            wrapped = [name_for(each, context.objects) for each in wrappers]
            contenders = plan.contenders_of(algos, context)
            contenders = plan.with_shared(contenders, settings or {}, grid or {}, context)
            if not preset:
                contenders = {
                    k: dataclasses.replace(c, preset=False) for k, c in contenders.items()
                }
            create = functools.partial(Experiment.create, name, context=context, **shared)
            arguments = with_wrappers(env_args or {}, wrapped)
            arms = plan.arms_of(create, arguments, contenders, seed_range)
            metric, scored_at = plan.common_scoring(arms, points, gamma)
        file_names, files = plan.file_names_in(arguments, arms[0]), read.digests()
        for key in file_names:  # the sweep holds their contents, so they may be moved
            files.pop(str(arguments[key]), None)
        sweep = Sweep(arms, seeds, recording, file_names, scored_at, gamma is not None, metric)
        return sweep, files

    def run(sweep: Sweep, files: dict[str, str], folder: Path | None, given: object) -> Comparison:
        repeat = repeating.repeat_of(asked | {"env": given, "bounds": None})
        return run_sweep(sweep, files, folder, level, repeat, jobs, scheduler, progress)

    def folder_for(description: dict[str, Any]) -> Path | None:
        return None if out is None else Path(out(description) if callable(out) else out)

    if not isinstance(env, list | tuple | Mapping):
        checked_bounds(bounds, [])
        sweep, files = planned(env)
        return run(sweep, files, folder_for(sweep.to_json()), env)

    envs = list(env.values() if isinstance(env, Mapping) else env)
    if not (plans := list(map(planned, envs))):
        raise ValueError("Give at least one env")
    names = [short_name(sweep.env) for sweep, _ in plans]
    labels = plan.distinct(list(env) if isinstance(env, Mapping) else names)
    bounds = checked_bounds(bounds, labels)
    description = {"env": "several", "envs": labels, "sweeps": [s.to_json() for s, _ in plans]}
    if folder := folder_for(description):
        claim(folder, description)
    comparisons = {
        label: run(*each, folder and folder / f"{number}-{file_stem(label)[:60]}", given)
        for number, (label, each, given) in enumerate(zip(labels, plans, envs, strict=True), 1)
    }
    benchmark = Benchmark(comparisons, bounds, folder, level, repeating.repeat_of(asked))
    if folder:
        benchmark.write()
    return benchmark
