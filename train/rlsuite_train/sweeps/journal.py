"""A sweep's folder, and the database in it that holds every finished run through any kill."""

import contextlib
import hashlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rlsuite_train.environments import file_stem
from rlsuite_train.runs.folder import write_json
from rlsuite_train.sweeps.plan import Sweep
from rlsuite_train.sweeps.run import BINS, CURVE, Failure, Result

DESCRIPTION, DATABASE = "sweep.json", "runs.sqlite"

_SCHEMA = """
pragma journal_mode = wal;
pragma synchronous = normal;
create table if not exists results (number integer primary key, curve, bins, final, route, seconds);
create table if not exists failures (number integer primary key, error);
"""


def default_folder(sweep: Sweep) -> Path:
    """The same for the same sweep, so that repeating a command resumes it."""
    digest = hashlib.sha256(json.dumps(sweep.to_json(), sort_keys=True).encode()).hexdigest()
    return Path("runs", f"{file_stem(sweep.env)}_compare_{digest[:8]}")


def claim(folder: Path, sweep: Sweep) -> None:
    """Make the folder this sweep's, unless it holds anything else."""
    ours, path = sweep.to_json(), folder / DESCRIPTION
    if not path.is_file():
        if folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
            raise ValueError(f"{folder} is not empty and holds no sweep: choose another folder")
        write_json(path, ours)
        return
    try:
        theirs = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error}): choose another folder") from None
    if differing := [key for key in ours if ours[key] != theirs.get(key)]:
        raise ValueError(
            f"{folder} holds a different sweep (see {', '.join(differing)} in its {DESCRIPTION}). "
            "Choose another folder, or repeat that sweep exactly to resume it"
        )


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def keep(self, outcome: Result | Failure) -> None:
        with self.database as database:
            if isinstance(outcome, Failure):
                database.execute("replace into failures values (?, ?)", outcome)
                return
            number, curve, bins, final, route, seconds = outcome
            row = number, curve.tobytes(), bins.tobytes(), json.dumps(final), json.dumps(route)
            database.execute("insert into results values (?, ?, ?, ?, ?, ?)", (*row, seconds))
            database.execute("delete from failures where number = ?", (number,))

    def unfinished(self, n_runs: int) -> list[int]:
        """Failed runs too, since their cause may have passed."""
        finished = {number for (number,) in self.database.execute("select number from results")}
        return [number for number in range(n_runs) if number not in finished]

    def results(self, numbers: range) -> Iterator[Result]:
        query = "select * from results where number >= ? and number < ? order by number"
        rows = self.database.execute(query, (numbers.start, numbers.stop))
        for number, curve, bins, final, route, seconds in rows:
            arrays = np.frombuffer(curve, CURVE), np.frombuffer(bins, BINS)
            yield Result(number, *arrays, json.loads(final), json.loads(route), seconds)

    def failures(self) -> list[Failure]:
        rows = self.database.execute("select * from failures order by number")
        return [Failure(*row) for row in rows]


@contextlib.contextmanager
def opened(folder: Path) -> Iterator[Journal]:
    try:
        with contextlib.closing(sqlite3.connect(folder / DATABASE)) as database:
            database.executescript(_SCHEMA)
            yield Journal(database)
    except sqlite3.DatabaseError as error:
        raise ValueError(f"Cannot use {folder / DATABASE}: {error}") from None
