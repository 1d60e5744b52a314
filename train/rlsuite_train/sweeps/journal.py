"""The SQLite database of a sweep's finished runs and their inputs, which survives a kill."""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from rlsuite_train.episodes import BINS
from rlsuite_train.sweeps.run import CURVE, Failure, Result

DATABASE = "runs.sqlite"

# A write-ahead log needs shared memory, which a network folder lacks. Format 1 has such a log, and
# only under an exclusive lock can SQLite leave it without that memory.
_SCHEMA = """
pragma locking_mode = exclusive;
pragma journal_mode = delete;
pragma locking_mode = normal;
begin;
create table if not exists results (number integer primary key, curve, bins, final, route, seconds);
create table if not exists tracked (number integer primary key, rows);
create table if not exists failures (number integer primary key, error);
create table if not exists facts (name, value, primary key (name, value));
create table if not exists files (name primary key, digest);
create table if not exists inherited (number integer primary key);
commit;
"""


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def keep(self, outcomes: Iterable[Result | Failure]) -> None:
        with self.database as database:
            for outcome in outcomes:
                if isinstance(outcome, Failure):
                    database.execute("replace into failures values (?, ?)", outcome[:2])
                    continue
                number, curve, bins, final, route, seconds, tracked, files = outcome
                row = number, curve.tobytes(), bins.tobytes(), json.dumps(final), json.dumps(route)
                database.execute("insert into results values (?, ?, ?, ?, ?, ?)", (*row, seconds))
                database.execute("delete from failures where number = ?", (number,))
                if tracked:
                    rows = json.dumps(tracked)
                    database.execute("insert into tracked values (?, ?)", (number, rows))
                self._add_files(files)

    def numbers(self) -> set[int]:
        """The numbers of the finished runs. Failed runs are left out, so they are tried again."""
        return {number for (number,) in self.database.execute("select number from results")}

    def results(self, numbers: range) -> Iterator[Result]:
        query = (
            "select * from results left join tracked using (number) "
            "where number >= ? and number < ? order by number"
        )
        rows = self.database.execute(query, (numbers.start, numbers.stop))
        for number, curve, bins, final, route, seconds, tracked in rows:
            arrays = np.frombuffer(curve, CURVE), np.frombuffer(bins, BINS)
            final, route, tracked = json.loads(f"[{final}, {route}, {tracked or '[]'}]")
            yield Result(number, *arrays, final, route, seconds, tracked)

    def failures(self) -> list[Failure]:
        rows = self.database.execute("select * from failures order by number")
        return [Failure(*row) for row in rows]

    def add_inputs(self, facts: Mapping[str, str], files: Mapping[str, str]) -> None:
        with self.database as database:
            database.executemany("insert or ignore into facts values (?, ?)", facts.items())
            self._add_files(files)

    def facts(self) -> set[tuple[str, str]]:
        return set(self.database.execute("select * from facts"))

    def files(self) -> dict[str, str]:
        return dict(self.database.execute("select * from files"))

    def mark_as_inherited(self) -> None:
        """Note that the runs so far come from format 1, which did not record their inputs."""
        with self.database as database:
            database.execute("insert or ignore into inherited select number from results")

    def count_inherited(self) -> int:
        return self.database.execute("select count(*) from inherited").fetchone()[0]

    def _add_files(self, files: Mapping[str, str]) -> None:
        self.database.executemany("insert or ignore into files values (?, ?)", files.items())


@contextlib.contextmanager
def opened(folder: Path) -> Iterator[Journal]:
    try:
        with contextlib.closing(sqlite3.connect(folder / DATABASE)) as database:
            database.executescript(_SCHEMA)
            yield Journal(database)
    except sqlite3.DatabaseError as error:
        raise ValueError(f"Cannot use {folder / DATABASE}: {error}") from None
