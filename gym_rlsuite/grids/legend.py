"""Grids that are written cell by cell, as numbers or symbols, and the legend that names them."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

Legend = str | Mapping[Any, str] | None

_NUMBER = re.compile(r"-?\d+(\.\d*)?(e[-+]?\d+)?", re.IGNORECASE)
_SEPARATOR = re.compile(r"\s*[,;|]\s*|\s+")


class Line(NamedTuple):
    number: int
    text: str


class LineError(Exception):
    """A line's number and what is wrong with it."""


def symbols_by_cell(legend: Legend) -> dict[str, str]:
    """A string lists the symbols for 0, 1, 2 and so on. A mapping may name any number or symbol."""
    pairs: Any = dict(enumerate(legend)) if isinstance(legend, str) else legend or {}
    if not (
        isinstance(pairs, Mapping)
        and all(isinstance(s, str) and len(s) == 1 for s in pairs.values())
    ):
        raise ValueError(f'legend must be like "#.SF" or {{-1: "#", 0: "."}}, not {legend!r:.60}')
    return {_plain(str(cell)): symbol for cell, symbol in pairs.items()}


def is_numeric(lines: list[Line]) -> bool:
    """Whether the last row is mostly numbers, which no row of symbols is."""
    last = next((text for _, text in reversed(lines) if text.strip(" \t`")), "")
    cells = _cells(last)
    is_header = len(lines) == 1 and len(cells) == 2
    return not is_header and sum(map(bool, map(_NUMBER.fullmatch, cells))) * 2 > len(cells)


def numbers_as_symbols(lines: list[Line], symbols: dict[str, str]) -> list[Line]:
    """Rows of symbols, without the titles, header and index that came with the numbers."""
    rows = [
        (number, cells)
        for number, text in lines
        for part in re.split(r"\]\s*,?\s*\[", text)
        if any(cells := _cells(part)) and not text.startswith("```")
    ]
    while len(rows) > 1 and sum(map(bool, map(_NUMBER.fullmatch, rows[0][1]))) * 2 <= len(
        rows[0][1]
    ):
        del rows[0]
    if (
        len(rows) > 2
        and set(rows[0][1]) == {str(len(rows) - 1), str(len(rows[1][1]))}
        and len(rows[0][1]) == 2 != len(rows[1][1])
    ):
        del rows[0]  # rows,cols
    if all(len(cells) == 1 and cells[0].isdigit() for _, cells in rows):
        rows = [(number, list(cells[0])) for number, cells in rows]
    else:
        rows = _without_labels([(n, list(map(_plain, cells))) for n, cells in rows], symbols)
    if not symbols:
        raise LineError(
            rows[0][0],
            "the grid is numbers, and people number cells differently. Give a legend with the "
            'symbols that 0, 1, 2 and so on stand for, such as legend="#.SF"',
        )
    for number, cells in rows:
        for column, cell in enumerate(cells, 1):
            if cell not in symbols:
                raise LineError(number, f"{cell!r:.30} in column {column} is not in the legend")
    return [Line(number, "".join(map(symbols.__getitem__, cells))) for number, cells in rows]


def joined(lines: list[Line]) -> list[Line]:
    """Rows such as `S,.,F` without their separators. Any others stay as they are."""
    rows = [(number, _cells(text)) for number, text in lines if text.strip()]
    is_separated = all(len(cells) > 1 and all(len(c) == 1 for c in cells) for _, cells in rows)
    if not is_separated or (len(rows) == 1 and "," not in lines[0].text):
        return lines
    return [Line(number, "".join(cells)) for number, cells in rows]


def _without_labels(
    rows: list[tuple[int, list[str]]], symbols: dict[str, str]
) -> list[tuple[int, list[str]]]:
    """pandas numbers the columns and the rows. Such labels soon run past the legend."""

    def are_labels(cells: list[str]) -> bool:
        return cells == list(map(str, range(len(cells)))) and not set(cells) <= symbols.keys()

    first, has_corner = rows[0][1], rows[0][1][0] == "" and rows[0][1][1:2] == ["0"]
    if len(rows) > 1 and (has_corner or are_labels(first)):
        rows = rows[1:]
    if (has_corner and all(c[0] for _, c in rows)) or are_labels([cells[0] for _, cells in rows]):
        rows = [(number, cells[1:]) for number, cells in rows]
    return rows


def _cells(text: str) -> list[str]:
    return _SEPARATOR.split(re.sub(r"""[]["']""", "", text).strip().rstrip(",; "))


def _plain(cell: str) -> str:
    """`1` for `1.0` or `1.000e+00`."""
    return f"{float(cell):.15g}" if _NUMBER.fullmatch(cell) else cell
