"""The numbers in a CSV file, as pandas, NumPy and spreadsheets save them.

A header or an index column can look just like data. The shapes that the env allows tell which.
"""

import array
import csv
import math
import re
from collections.abc import Collection, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gym_rlsuite.rows import RowIndex

_SEPARATORS = "\t;|,"
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}\b")
_SURE_INDEX = 8  # among fewer rows, a column of actions may count upwards by chance


class Sheet(NamedTuple):
    heading: list[str]  # the last line of text above the numbers
    numbers: np.ndarray  # NaN for an empty cell


def read_csv(
    path: Path,
    shapes: Collection[tuple[int, ...]],
    index: RowIndex | None,
    action_names: Sequence[str],
) -> Sheet:
    """The table without title, header or index. If it fits none of `shapes`, as it stands."""
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("The file is not UTF-8 text: save it as CSV UTF-8")
    sheet = _parse(text.replace("\N{MINUS SIGN}", "-").splitlines())
    widths: dict[int, set[int]] = {}
    for height, width in (shape for shape in shapes if len(shape) == 2):
        widths.setdefault(height, set()).add(width)
    heading, table = _without_header(sheet, widths)
    if len(table) not in widths:
        return Sheet(heading, table)
    table = _without_index(table, widths[len(table)], index)
    return Sheet(heading, _in_action_order(table, heading, action_names))


def _parse(lines: list[str]) -> Sheet:
    filled = list(filter(str.strip, lines))
    sample = filled[len(filled) * 2 // 3] if filled else ""  # below any title, above any footer
    separator = next((mark for mark in _SEPARATORS if mark in sample), None)
    _check_commas(filled, separator)
    heading: list[str] = []
    values, width = array.array("d"), 0
    for number, line in enumerate(lines, 1):
        cells = _cells(line, separator)
        if not line.strip() and len(cells) <= 1:
            continue
        try:
            row = [float(cell.replace(",", ".").strip() or "nan") for cell in cells]
        except ValueError as error:
            if all(map(math.isnan, values)):
                heading, values, width = cells, array.array("d"), 0
            elif not line.startswith("#"):
                raise ValueError(f"Line {number}: {error!s:.80}") from None
            continue
        width = width or len(row)
        if len(row) < width or not all(map(math.isnan, row[width:])):
            raise ValueError(f"Line {number} has {len(row)} cells, but those above it have {width}")
        values.extend(row[:width])
    table = np.array(values).reshape(-1, width or 1)
    if np.isnan(table).all():
        raise ValueError(f"The file has no line of numbers alone; one reads {sample!r:.80}")
    return Sheet(heading, table[:, ~np.isnan(table).all(axis=0)])


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in line.split()]
    if '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def _check_commas(lines: list[str], separator: str | None) -> None:
    """A comma inside a number is a decimal mark, unless every one could mark thousands."""
    suspects = (line for line in lines if "," in line and (separator != "," or '"' in line))
    cells = (cell.strip(" -") for line in suspects for cell in _cells(line, separator))
    numbers = filter(re.compile(r"[\d.]*,[\d,]+").match, cells)
    if (first := next(numbers, None)) and all(map(_THOUSANDS.match, chain([first], numbers))):
        raise ValueError(
            f"The comma in {first} may mark decimals or thousands: save with a decimal point alone"
        )


def _without_header(sheet: Sheet, widths: dict[int, set[int]]) -> Sheet:
    """Take off empty rows, and a header of numbers, as far as the table is too long with them."""
    heading, table = sheet
    first = int(np.isnan(table).all(axis=1).argmin())
    labels = table[first][~np.isnan(table[first])]
    has_corner = table.shape[1] > 1 and np.isnan(table[first, 0])  # as above an index
    is_named = sum(bool(cell.strip()) for cell in heading) >= table.shape[1] - 1 > 0
    may_be_header = not is_named and _counted_order(labels) is not None
    below = _fitted(table[first + 1 :], widths)
    if may_be_header and (has_corner or len(below) in widths):
        return Sheet([f"{label:g}" for label in labels], below)
    table = _fitted(table, widths)
    if may_be_header and len(table) in widths and len(labels) > 2 and all(np.diff(labels) == 1):
        raise ValueError(
            f"The first row, {' '.join(f'{label:g}' for label in labels[:12])}, may be data, or a "
            "header above a table that lacks a row. Give the file a header of words"
        )
    return Sheet(heading, table)


def _fitted(table: np.ndarray, heights: Collection[int]) -> np.ndarray:
    """An empty row is a spacer, or the NaNs of a state that was never visited."""
    is_filled = ~np.isnan(table).all(axis=1)
    if len(table) in heights or is_filled.sum() in heights:
        return table if len(table) in heights else table[is_filled]
    tallest = max(heights)
    return table if is_filled[tallest:].any() else table[:tallest]


def _without_index(table: np.ndarray, widths: set[int], index: RowIndex | None) -> np.ndarray:
    """Order the rows by the columns that number them, or that hold their observations."""
    if len(table) >= _SURE_INDEX or table.shape[1] not in widths:
        for column in range(table.shape[1] * (table.shape[1] > 1)):
            if (order := _counted_order(table[:, column])) is not None:
                return _without_index(np.delete(table, column, axis=1)[order], widths, index)
    if index is None or table.shape[1] in widths or table.shape[1] - len(index.sizes) not in widths:
        return table
    observations, rest = np.hsplit(table, [len(index.sizes)])
    if not np.isfinite(observations).all():
        return table
    try:
        order = _counted_order(index.rows(observations))
    except ValueError:
        return table
    return table if order is None else rest[order]


def _in_action_order(table: np.ndarray, heading: list[str], names: Sequence[str]) -> np.ndarray:
    """Follow a header such as `a0, a2, a1` or `up, down, left, right`."""
    labels = [cell.strip().lower() for cell in heading]
    actions = [names.index(label) for label in labels if label in names]
    if len(actions) != table.shape[1]:
        numbered = (re.fullmatch(r"\D*(\d{1,9})", label) for label in labels)
        actions = [int(found[1]) for found in numbered if found][-table.shape[1] :]
    order = _counted_order(np.array(actions)) if len(actions) == table.shape[1] else None
    return table if order is None else table[:, order]


def _counted_order(numbers: np.ndarray) -> np.ndarray | None:
    """The order that sorts numbers which count from 0 or from 1. None for any others."""
    order = np.argsort(numbers, kind="stable")
    first = numbers[order[0]]
    is_count = first in (0, 1) and np.array_equal(numbers[order], first + np.arange(len(order)))
    return order if is_count else None
