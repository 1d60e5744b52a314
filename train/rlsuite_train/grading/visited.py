"""A table whose first columns say which state each row is for, and which may lack some states."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from rlsuite_train.grading.csv_table import Sheet, counted_order

if TYPE_CHECKING:
    from rlsuite_train.grading.tables import Layout


def listed_rows(sheet: Sheet, layout: "Layout") -> tuple[np.ndarray, np.ndarray] | None:
    """Each line's row in the env's table, and its values. None if no columns name the states."""
    heading, table = sheet
    table = table[~np.isnan(table).all(axis=1)]
    parts = len(layout.row_index.sizes) if layout.row_index else 1
    for n_keys in (parts, 1):
        for n_values in (layout.n_actions, 1):
            spare = table.shape[1] - n_keys - n_values  # pandas' own index may come first
            if not (spare == 0 or (spare == 1 and _are_distinct(table[:, 0]))):
                continue
            keys, values = np.hsplit(table[:, spare:], [n_keys])
            is_numbering = n_keys == 1 and counted_order(keys[:, 0]) is not None
            is_whole = (np.abs(keys) < 2**53) & (keys == keys.round())
            if is_whole.all() and not is_numbering and table.shape[1] != layout.n_actions:
                keys = _in_part_order(keys.astype(np.int64), heading, layout)
                return _rows_of(keys, layout), values
    return None


def _in_part_order(keys: np.ndarray, heading: list[str], layout: "Layout") -> np.ndarray:
    """Follow a header such as `y, x, vy, vx`."""
    names = [name for cell in heading if (name := cell.strip().lower()) in layout.parts]
    if not len(set(names)) == len(names) == keys.shape[1] == len(layout.parts):
        return keys
    return keys[:, [names.index(part) for part in layout.parts]]


def _rows_of(keys: np.ndarray, layout: "Layout") -> np.ndarray:
    """A table that lacks states must list only possible ones, or it may be for another env."""
    readings = list(_readings(keys, layout))
    if not _are_distinct(keys):
        twice, counts = np.unique(keys, axis=0, return_counts=True)
        raise ValueError(f"The state {_shown(twice[counts.argmax()])} is listed more than once")
    fitting = [
        rows
        for rows in readings
        if (rows >= 0).all()
        and (layout.is_used[rows].sum() == layout.is_used.sum() or layout.is_possible[rows].all())
    ]
    if len(fitting) > 1:
        raise ValueError("The velocities may be signed, or as they are observed: list every state")
    if not fitting:
        is_outside = min((rows < 0 for rows in readings), key=np.sum)
        is_alien = min(((rows < 0) | ~layout.is_possible[rows] for rows in readings), key=np.sum)
        alien = _shown(keys[(is_outside if is_outside.any() else is_alien).argmax()])
        raise ValueError(
            f"The table lists the state {alien}, which {layout.name} does not have. "
            "Is it for another env, or cut short?"
        )
    return fitting[0]


def _readings(keys: np.ndarray, layout: "Layout") -> Iterator[np.ndarray]:
    """The rows, with -1 for none: as observed, and on a Racetrack with signed velocities too."""
    index = layout.row_index
    if index is None or keys.shape[1] != len(index.sizes):
        yield _raveled(keys, (layout.n_rows,))
        return
    yield _raveled(keys - index.starts, index.sizes)
    if layout.parts:
        yield _raveled(keys + list(layout.parts.values()), index.sizes)


def _raveled(digits: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    is_inside = ((digits >= 0) & (digits < sizes)).all(axis=1)
    return np.where(is_inside, np.ravel_multi_index(tuple(digits.T), sizes, mode="clip"), -1)


def _are_distinct(keys: np.ndarray) -> bool:
    return len(np.unique(keys, axis=0)) == len(keys)


def _shown(key: np.ndarray) -> str:
    return f"({', '.join(map(str, key))})" if len(key) > 1 else str(key[0])
