"""A sweep's tidy tables, as data frames or as CSV files that are written a run at a time."""

import csv
import io
import operator
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlsuite_agents.files.archive import atomic_text_file
from rlsuite_train.sweeps.journal import Journal
from rlsuite_train.sweeps.plan import Sweep
from rlsuite_train.sweeps.run import CURVE, Result
from rlsuite_train.writing import inert, write_csv

Part = Callable[[Result], np.ndarray]

_ROWS_AT_A_TIME = 20_000


def curves_in(sweep: Sweep, journal: Journal) -> tuple[Part, np.dtype]:
    """The part of a run that is its curve: under the metric's name, and with what was tracked."""
    runs = journal.results(range(sweep.n_runs)) if sweep.recording.track else ()
    tracked = list({name: None for each in runs for row in each.tracked for name in row})
    own = [(sweep.metric.column if n == "return" else n, kind) for n, kind, *_ in CURVE.descr]
    dtype = np.dtype([*own, *((name, float) for name in tracked)])

    def part(result: Result) -> np.ndarray:
        if not tracked:
            return result.curve.view(dtype)
        more = [tuple(row.get(name, np.nan) for name in tracked) for row in result.tracked]
        return np.array(list(map(operator.add, result.curve.tolist(), more)), dtype)

    return part, dtype


def long_frame(sweep: Sweep, journal: Journal, part: Part, dtype: np.dtype) -> pd.DataFrame:
    """The rows that `part` picks from each run, behind the columns that name the run."""
    parts = {each.number: part(each) for each in journal.results(range(sweep.n_runs))}
    keys = pd.DataFrame([sweep.key_cells(each) for each in parts], columns=sweep.key_columns)
    repeated = keys.loc[keys.index.repeat([len(each) for each in parts.values()])]
    rows = pd.DataFrame(np.concatenate([np.zeros(0, dtype), *parts.values()]))
    return pd.concat([repeated.reset_index(drop=True), rows], axis=1)


def write_long(
    path: Path, sweep: Sweep, journal: Journal, part: Part, dtype: np.dtype, **constants: float
) -> None:
    """`long_frame` as a file, in constant memory."""
    names, results = dtype.names or (), journal.results(range(sweep.n_runs))
    ending = "".join(f",{each}" for each in constants.values()) + "\n"
    runs_at_a_time = 1 + _ROWS_AT_A_TIME // max(
        sweep.recording.episode_rows, sweep.recording.points
    )
    with atomic_text_file(path) as file:
        file.write(_line([*sweep.key_columns, *names, *constants]) + "\n")
        while parts := {each.number: part(each) for each in islice(results, runs_at_a_time)}:
            rows = np.frombuffer(b"".join(each.tobytes() for each in parts.values()), dtype)
            keys = np.array([_line(sweep.key_cells(number)) for number in parts], object)
            cells = np.column_stack(
                [keys.repeat(list(map(len, parts.values())))]
                + [_as_cells(rows[name]) for name in names]
                + [np.array([ending], object).repeat(len(rows))]
            )
            file.write("".join(cells.ravel().tolist()))


def _as_cells(numbers: np.ndarray) -> np.ndarray:
    """Each with a comma in front. Few are distinct, so this is far faster than `to_csv`."""
    codes, distinct = pd.factorize(numbers)  # NaN gets the code -1, and so an empty cell
    return np.array([*map(",{}".format, distinct.tolist()), ","], object)[codes]


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False)
    write_csv(path, frame.columns, rows)


def _line(cells: Iterable[Any]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(inert, cells))
    return text.getvalue().removesuffix("\r\n")
