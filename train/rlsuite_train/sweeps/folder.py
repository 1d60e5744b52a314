"""A sweep's folder: claiming it, and setting its runs aside once they are out of date."""

import hashlib
import itertools
import json
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlsuite_agents.files.archive import atomic_file
from rlsuite_train.data_files import changed_files
from rlsuite_train.environments import file_stem
from rlsuite_train.runs.folder import (
    EXPERIMENT,
    MODEL,
    description_of,
    read_description,
    write_json,
)
from rlsuite_train.sweeps import journal
from rlsuite_train.sweeps.inputs import Inputs
from rlsuite_train.sweeps.plan import Sweep
from rlsuite_train.sweeps.run import Failure

DESCRIPTION, REPORT, FIGURES = "sweep.json", "report.html", "figures"
UNSCORED = "unscored"
LONG_TABLES = ("runs", "episodes")
TABLES = ("finals", "times", "failures", "summary", "differences")
SWEEP_FORMAT = 2
_OPTIONAL = dict.fromkeys(("gamma", "track"))


def default_folder(description: dict[str, Any]) -> Path:
    """A name made from the sweep, alike in every release, so that a repeated command resumes."""
    as_first_named = json.dumps(description | {"version": "0.1.0"}, sort_keys=True)
    digest = hashlib.sha256(as_first_named.encode()).hexdigest()
    return Path("runs", f"{file_stem(description['env'])}_compare_{digest[:8]}")


def claim(folder: Path, ours: dict[str, Any]) -> None:
    """Make the folder this sweep's, unless it holds anything else."""
    path = folder / DESCRIPTION
    if not path.is_file():
        if folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
            raise ValueError(f"{folder} is not empty and holds no sweep: choose another folder")
        write_json(path, {"format": SWEEP_FORMAT} | ours)
        return
    theirs = read_description(path, SWEEP_FORMAT)
    if differing := [key for key in ours | _OPTIONAL if ours.get(key) != theirs.get(key)]:
        raise ValueError(
            f"{folder} holds a different sweep (see {', '.join(differing)} in its {DESCRIPTION}). "
            "Choose another folder, or repeat that sweep exactly to resume it"
        )


def keep_only_current_runs(
    folder: Path, sweep: Sweep, inputs: Inputs, files: Mapping[str, str]
) -> None:
    """Set the finished runs aside if anything that decides them has changed, and say what."""
    with journal.opened(folder) as finished:
        has_runs, reason = bool(finished.numbers()), _why_stale(finished, inputs)
        if has_runs and not reason and not finished.facts():
            finished.mark_as_inherited()
    if reason and has_runs:
        earlier = _set_aside(folder)
        print(
            f"Running all again, since {reason}. The old results are in {earlier}", file=sys.stderr
        )
    elif reason:
        (folder / journal.DATABASE).unlink()
    with journal.opened(folder) as finished:
        finished.add_inputs(inputs.facts, files)
    write_json(folder / DESCRIPTION, {"format": SWEEP_FORMAT} | sweep.to_json())


def keep_unscored(folder: Path, sweep: Sweep, failure: Failure) -> Failure:
    """Save a model that trained but was not scored, as a run that `rlsuite evaluate` opens."""
    name = f"{UNSCORED}/run-{failure.number}"
    (folder / name).mkdir(parents=True, exist_ok=True)
    write_json(folder / name / EXPERIMENT, description_of(sweep.job(failure.number).experiment))
    with atomic_file(folder / name / MODEL) as file:
        file.write(failure.model)
    return Failure(failure.number, f"{failure.error} (the model is kept in {name})")


def next_earlier_folder(folder: Path) -> Path:
    """Where the results that are now in `folder` will go when they are out of date."""
    numbered = (folder / f"earlier-{number}" for number in itertools.count(1))
    return next(each for each in numbered if not each.exists())


def _why_stale(finished: journal.Journal, inputs: Inputs) -> str | None:
    if not (known := finished.facts()):  # a new folder, or one of format 1
        unknown = "this folder does not record which code of yours its runs were made with"
        return unknown if inputs.has_foreign_code else None
    changed = [fact[0] for fact in inputs.facts.items() if fact not in known]
    changed += changed_files(finished.files())
    return f"{' and '.join(changed)} changed" if changed else None


def _set_aside(folder: Path) -> Path:
    """Move the results to `earlier-N`. The database goes last, so a kill leaves it stale here."""
    (earlier := next_earlier_folder(folder)).mkdir()
    shutil.copy(folder / DESCRIPTION, earlier)
    tables = [f"{name}.csv" for name in (*LONG_TABLES, *TABLES)]
    for name in (REPORT, FIGURES, UNSCORED, *tables, journal.DATABASE):
        if (folder / name).exists():
            (folder / name).rename(earlier / name)
    return earlier
