"""Doing the runs that a sweep's folder still lacks."""

import contextlib
import shutil
import sys
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from rlsuite_train.runs.folder import sole_writer
from rlsuite_train.sweeps import journal
from rlsuite_train.sweeps.comparison import Comparison
from rlsuite_train.sweeps.folder import claim, keep_only_current_runs, keep_unscored
from rlsuite_train.sweeps.inputs import Inputs, inputs_of
from rlsuite_train.sweeps.plan import Sweep
from rlsuite_train.sweeps.run import Failure
from rlsuite_train.sweeps.workers import Outcomes, run_all

_LINES = 5  # of progress, where there is no place for a bar
_MOST_FAILURES_PRINTED = 20


def run_sweep(
    sweep: Sweep,
    files: Mapping[str, str],
    out: Path | None,
    level: float,
    repeat: str,
    jobs: int,
    scheduler: str | None,
    progress: bool,
) -> Comparison:
    """Without `out`, the runs are kept for as long as the comparison is."""
    folder = out or Path(tempfile.mkdtemp(prefix="rlsuite-"))
    claim(folder, sweep.to_json())
    with sole_writer(folder):
        inputs = inputs_of(sweep)
        keep_only_current_runs(folder, sweep, inputs, files)
        comparison = Comparison(sweep, folder, level, repeat)
        if out is None:
            weakref.finalize(comparison, shutil.rmtree, folder, ignore_errors=True)
        _run_the_rest(sweep, folder, inputs, jobs, scheduler, progress)
        if out is not None:
            comparison.write()
    return comparison


def _run_the_rest(
    sweep: Sweep, folder: Path, inputs: Inputs, jobs: int, scheduler: str | None, progress: bool
) -> None:
    with journal.opened(folder) as finished:
        waiting, failed = sorted(set(range(sweep.n_runs)) - finished.numbers()), []
        with _counter(sweep.n_runs - len(waiting), sweep.n_runs, progress) as count:

            def keep(outcomes: Outcomes) -> None:
                for place, outcome in enumerate(outcomes):
                    if isinstance(outcome, Failure):
                        if outcome.model:
                            outcomes[place] = outcome = keep_unscored(folder, sweep, outcome)
                        failed.append(name := sweep.run_name(outcome.number))
                        if len(failed) <= _MOST_FAILURES_PRINTED:
                            print(f"Failed: {name}: {outcome.error}", file=sys.stderr)
                finished.keep(outcomes)
                count(len(outcomes))

            try:
                if waiting:
                    run_all(sweep, waiting, jobs, scheduler, keep)
            finally:
                # What the runs themselves did to a user's globals, such as a log, is no change.
                if waiting and inputs.has_foreign_code:
                    finished.add_inputs(inputs_of(sweep).facts, {})
    if len(failed) > _MOST_FAILURES_PRINTED:
        print(f"In all, {len(failed):,} runs failed", file=sys.stderr)


@contextlib.contextmanager
def _counter(done: int, total: int, shown: bool) -> Iterator[Callable[[int], object]]:
    """Yields what to call with each count of newly finished runs."""
    if done and shown:
        print(f"{done:,} of {total:,} runs were already finished", file=sys.stderr)
    if shown and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        with warnings.catch_warnings(action="ignore"):  # that it has no ipywidgets, and uses text
            from tqdm.auto import tqdm

        unwatched = type("Bar", (tqdm,), {"monitor_interval": 0})  # a thread would rule out forking
        with unwatched(total=total, initial=done, unit=" runs", leave=False) as bar:
            yield bar.update
        return

    def count(more: int) -> None:
        nonlocal done
        done += more
        if shown and done * _LINES // total > (done - more) * _LINES // total:
            print(f"{done:,} of {total:,} runs", file=sys.stderr)

    yield count
