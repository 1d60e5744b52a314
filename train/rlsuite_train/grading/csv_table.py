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

_SEPARATORS = "\t;|,"
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}\b")
_TUPLE = re.compile(r'"?[(\[]([-\d, ]+)[)\]]"?')
_NUMPY_INTEGER = re.compile(r"np\.u?int\d+\((-?\d+)\)")
_SURE_INDEX = 8  # among fewer rows, a column of actions may count upwards by chance


class Sheet(NamedTuple):
    heading: list[str]  # the last line of text above the numbers
    numbers: np.ndarray  # NaN for an empty cell


def read_csv(path: Path, shapes: Collection[tuple[int, ...]], n_parts: int) -> Sheet:
    """Without title, header or index. An observation's `n_parts` integers get a column each."""
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("The file is not UTF-8 text: save it as CSV UTF-8")
    sheet = _parse(text.replace("\N{MINUS SIGN}", "-").splitlines(), n_parts)
    widths: dict[int, set[int]] = {}
    for height, width in (shape for shape in shapes if len(shape) == 2):
        widths.setdefault(height, set()).add(width)
    heading, table = _without_header(sheet, widths)
    if len(table) in widths:
        table = _without_index(table, widths[len(table)])
    return Sheet(heading, table)


def _parse(lines: list[str], n_parts: int) -> Sheet:
    filled = list(filter(str.strip, lines))
    sample = filled[len(filled) * 2 // 3] if filled else ""  # below any title, above any footer
    separator = next((mark for mark in _SEPARATORS if mark in sample), None)
    n_titles = 0  # above tuples, a header of numbers has fewer cells than the rows
    if _spread(sample, separator, n_parts) != sample:
        spread = [_spread(line, separator, n_parts) for line in lines]
        n_titles = next(place for place, line in enumerate(lines) if line != spread[place])
        lines = spread
    _check_commas(lines, separator)
    heading: list[str] = []
    values, width = array.array("d"), 0
    for number, line in enumerate(lines, 1):
        cells = _cells(line, separator)
        if not line.strip() and len(cells) <= 1:
            continue
        if number <= n_titles:
            heading = cells
            continue
        try:
            row = [_number(cell) for cell in cells]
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
        raise ValueError(
            f"The file has no line of numbers alone, or after a state of {n_parts} integer(s); "
            f"one reads {sample!r:.80}"
        )
    return Sheet(heading, table[:, ~np.isnan(table).all(axis=0)])


def _spread(line: str, separator: str | None, n_parts: int) -> str:
    """With a cell for each entry of `(1, 2)`, `[1 2]` or `(np.int64(1), np.int64(2))`."""

    def entries(found: re.Match) -> str:
        numbers = re.split(r"[\s,]+", found[1].strip(" ,"))
        return (separator or " ").join(numbers) if len(numbers) == n_parts else found[0]

    return _TUPLE.sub(entries, _NUMPY_INTEGER.sub(r"\1", line))


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").strip() or "nan")
    except ValueError:
        raise ValueError(f"{cell!r:.60} is not a number") from None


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
    may_be_header = not is_named and counted_order(labels) is not None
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


def _without_index(table: np.ndarray, widths: set[int]) -> np.ndarray:
    """Order the rows by the columns that number them."""
    if len(table) >= _SURE_INDEX or table.shape[1] not in widths:
        for column in range(table.shape[1] * (table.shape[1] > 1)):
            if (order := counted_order(table[:, column])) is not None:
                return _without_index(np.delete(table, column, axis=1)[order], widths)
    return table


def in_action_order(table: np.ndarray, heading: list[str], names: Sequence[str]) -> np.ndarray:
    """Follow a header such as `a0, a2, a1` or `up, down, left, right`."""
    labels = [cell.strip().lower() for cell in heading]
    actions = [names.index(label) for label in labels if label in names]
    if len(actions) != table.shape[1]:
        numbered = (re.fullmatch(r"\D*(\d{1,9})", label) for label in labels)
        actions = [int(found[1]) for found in numbered if found][-table.shape[1] :]
    order = counted_order(np.array(actions)) if len(actions) == table.shape[1] else None
    return table if order is None else table[:, order]


def counted_order(numbers: np.ndarray) -> np.ndarray | None:
    """The order that sorts numbers which count from 0 or from 1. None for any others."""
    order = np.argsort(numbers, kind="stable")
    first = numbers[order[0]]
    is_count = first in (0, 1) and np.array_equal(numbers[order], first + np.arange(len(order)))
    return order if is_count else None
