"""`rlsuite_train.compare`."""

import contextlib
import dataclasses
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import joblib

from gym_rlsuite import checks
from rlsuite_train.runs.folder import sole_writer
from rlsuite_train.statistics import LEVEL
from rlsuite_train.sweeps import journal, plan
from rlsuite_train.sweeps.comparison import Comparison
from rlsuite_train.sweeps.folder import claim, keep_only_current_runs, keep_unscored
from rlsuite_train.sweeps.inputs import Inputs, files_read, inputs_of
from rlsuite_train.sweeps.plan import Contender, Measure, Recording, Sweep
from rlsuite_train.sweeps.run import Failure, Result
from rlsuite_train.sweeps.workers import run_all
from rlsuite_train.terminal import progress_bar

_REDRAWS = 200
_LINES = 5  # of progress, where there is no terminal for a bar


def compare(
    env: str,
    algos: Sequence[str | Contender] | Mapping[str, str | Contender],
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    settings: Mapping[str, Any] | None = None,
    env_args: Mapping[str, Any] | None = None,
    seeds: int = 10,
    first_seed: int = 0,
    steps: int | None = None,
    episodes: int | None = None,
    preset: bool = True,
    points: int = 10,
    gamma: float | None = None,
    episode_rows: int = 200,
    measure: Measure | None = None,
    level: float = LEVEL,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: str | Path | Callable[[Sweep], Path] | None = None,
    progress: bool = True,
) -> Comparison:
    """Train every agent at every grid point on every seed, and return the tables.

    :param algos: names as `rlsuite train` takes them, or a mapping from your own names to those.
    :param grid: values to try for some settings. It and `settings` go to the agents that have them.
    :param points: how often along a run the greedy policy is scored.
    :param gamma: the discount at which all are scored, whatever they train with. By default there
        is none, except on an env that never ends: there it is the agents' highest below 1.
    :param episode_rows: the most rows that a run adds to `episodes`; longer runs are binned.
    :param measure: a function of the env and the trained model, whose dict joins `finals`.
    :param jobs: runs at a time; by default one for each core.
    :param scheduler: the address of a Dask scheduler, whose workers then do the runs.
    :param out: a folder for the tables and the report, from which a stopped sweep resumes.
    """
    if steps is not None and episodes is not None:
        raise ValueError("Give steps or episodes, not both")
    if jobs is not None and scheduler is not None:
        raise ValueError("Give jobs or a scheduler, not both: a cluster uses all its workers")
    jobs = joblib.cpu_count() if jobs is None else checks.integer("jobs", jobs, 1)
    level = checks.number("level", level, 0.5, 0.9999)
    first_seed, seeds = checks.integer("first_seed", first_seed), checks.integer("seeds", seeds, 1)
    recording = Recording(
        None if episodes is None else checks.integer("episodes", episodes, 1),
        checks.integer("points", points, 1, 10_000),
        checks.integer("episode_rows", episode_rows, 2, 1_000_000),
        measure,
    )
    contenders = plan.with_shared(plan.contenders_of(algos), settings or {}, grid or {})
    if not preset:
        contenders = {
            label: dataclasses.replace(each, preset=False) for label, each in contenders.items()
        }
    seed_range = range(first_seed, first_seed + seeds)
    with files_read() as files:  # a user's module may read its data once, and keep it
        arms = plan.arms_of(env, env_args or {}, contenders, steps, seed_range)
        scored_at = plan.common_gamma(arms, gamma)
    file_names = plan.file_names_in(env_args or {}, arms[0])
    sweep = Sweep(arms, seeds, recording, file_names, scored_at, gamma is not None)
    for key in sweep.file_names:  # the sweep holds their contents, so they may be moved
        files.pop(str((env_args or {})[key]), None)

    if out is None:
        folder = Path(tempfile.mkdtemp(prefix="rlsuite-"))
    else:
        folder = Path(out(sweep) if callable(out) else out)
    claim(folder, sweep)
    with sole_writer(folder):
        inputs = inputs_of(sweep)
        keep_only_current_runs(folder, sweep, inputs, files)
        comparison = Comparison(sweep, folder, level)
        if out is None:
            weakref.finalize(comparison, shutil.rmtree, folder, ignore_errors=True)
        _run_the_rest(sweep, folder, inputs, jobs, scheduler, progress)
        if out is not None:
            from rlsuite_train.sweeps.report import write_report

            comparison.write_tables()
            write_report(comparison)
    return comparison


def _run_the_rest(
    sweep: Sweep, folder: Path, inputs: Inputs, jobs: int, scheduler: str | None, progress: bool
) -> None:
    with journal.opened(folder) as finished:
        waiting = sorted(set(range(sweep.n_runs)) - finished.numbers())
        with _counter(sweep.n_runs - len(waiting), sweep.n_runs, progress) as count:

            def keep(outcome: Result | Failure) -> None:
                if isinstance(outcome, Failure) and outcome.model:
                    outcome = keep_unscored(folder, sweep, outcome)
                finished.keep(outcome)
                if isinstance(outcome, Failure):
                    name = sweep.run_name(outcome.number)
                    print(f"Failed: {name}: {outcome.error}", file=sys.stderr)
                count()

            try:
                if waiting:
                    run_all(sweep, waiting, inputs, jobs, scheduler, keep)
            finally:
                # What the runs themselves did to a user's globals, such as a log, is no change.
                if waiting and inputs.has_foreign_code:
                    finished.add_inputs(inputs_of(sweep).facts, {})


@contextlib.contextmanager
def _counter(done: int, total: int, shown: bool) -> Iterator[Callable[[], None]]:
    """Yields what to call after each run."""
    if not shown:
        yield lambda: None
        return
    bar = progress_bar()
    bar.live.auto_refresh = False  # its thread would rule out forking
    task = bar.add_task(f"{done:,} of {total:,} runs", total=total, completed=done)
    if done:
        print(f"{done:,} of {total:,} runs were already finished", file=sys.stderr)

    def count() -> None:
        nonlocal done
        done += 1
        text = f"{done:,} of {total:,} runs"
        is_due = done * _REDRAWS // total > (done - 1) * _REDRAWS // total
        bar.update(task, completed=done, description=text, refresh=is_due)
        if bar.disable and done * _LINES // total > (done - 1) * _LINES // total:
            print(text, file=sys.stderr)

    with contextlib.nullcontext() if bar.disable else bar:
        yield count
