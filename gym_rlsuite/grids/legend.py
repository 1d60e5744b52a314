"""Grids that are written cell by cell, as numbers or symbols, and the legend that names them."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

Legend = str | Mapping[Any, str] | None
Row = tuple[int, list[str]]  # a line's number and its cells

_NUMBER = re.compile(r"-?\d+(\.\d*)?(e[-+]?\d+)?", re.IGNORECASE)
_SEPARATOR = re.compile(r"\s*[,;|]\s*|\s+")
_IN_DOUBT = (
    "the first {} may be cells, or {}. If it is no part of the grid, delete it. Otherwise write "
    "the grid as symbols, or save it with np.save"
)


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
    return not is_header and _are_mostly_numbers(cells)


def numbers_as_symbols(lines: list[Line], symbols: dict[str, str], is_text: bool) -> list[Line]:
    """Rows of symbols. Only text may come with titles, a header and an index, which are dropped."""
    rows = _rows(lines)
    if len(last := rows[-1][1]) == 1 and last[0].isdigit():  # digits with no separator
        rows = [
            (number, [*cells[0]] if len(cells) == 1 and len(cells[0]) == len(last[0]) else cells)
            for number, cells in rows
        ]
        may_have_labels = False
    else:
        rows = [(number, list(map(_plain, cells))) for number, cells in rows]
        may_have_labels = is_text and "]" not in lines[-1].text  # NumPy prints none
    if is_text:
        rows = _without_titles(rows, symbols)
    if may_have_labels:
        rows = _without_labels(rows, symbols)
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
    """Rows such as `S,.,F` without their separators and labels. Any others stay as they are."""
    rows = _without_labels(_rows(lines), {})
    is_separated = all(len(cells) > 1 and all(len(c) == 1 for c in cells) for _, cells in rows)
    if not is_separated or (len(rows) == 1 and "," not in lines[0].text):
        return lines
    return [Line(number, "".join(cells)) for number, cells in rows]


def _rows(lines: list[Line]) -> list[Row]:
    return [
        (number, cells)
        for number, text in lines
        for part in re.split(r"\]\s*,?\s*\[", text)
        if any(cells := _cells(part)) and not text.startswith("```")
    ]


def _without_titles(rows: list[Row], symbols: dict[str, str]) -> list[Row]:
    """A title is mostly words. A line as wide as the grid is a row, unless it names the columns."""
    width = len(rows[-1][1])
    while len(rows) > 1 and not _are_mostly_numbers(first := rows[0][1]):
        are_names = len(set(first)) == len(first) and max(map(len, first)) > 1
        if len(first) == width and not are_names:
            break
        rows = rows[1:]
    number, first = rows[0]
    if len(rows) > 2 and sorted(first) == sorted([str(len(rows) - 1), str(width)]):  # rows,cols
        if width == 2 and set(first) <= symbols.keys():
            raise LineError(number, _IN_DOUBT.format("row", "the grid's size"))
        return rows[1:]
    return rows


def _without_labels(rows: list[Row], symbols: dict[str, str]) -> list[Row]:
    """pandas numbers the columns and the rows. On a small grid such labels could be cells."""

    def are_labels(cells: list[str], place: str) -> bool:
        is_count = len(cells) > 1 and cells == _count(len(cells))
        if is_count and set(cells) <= symbols.keys():
            raise LineError(rows[0][0], _IN_DOUBT.format(place, "labels from pandas"))
        return is_count

    if len(rows) < 2:
        return rows
    header = rows[0][1][rows[0][1][0] == "" :]  # without the corner above an index
    index = [cells[0] for _, cells in rows[1:]]
    if header == _count(len(rows[1][1]) - 1) and index == _count(len(index)):
        return [(number, cells[1:]) for number, cells in rows[1:]]
    if are_labels(rows[0][1], "row"):
        return rows[1:]
    if are_labels([cells[0] for _, cells in rows], "column"):
        return [(number, cells[1:]) for number, cells in rows]
    return rows


def _count(length: int) -> list[str]:
    return list(map(str, range(length)))


def _are_mostly_numbers(cells: list[str]) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) * 2 > len(cells)


def _cells(text: str) -> list[str]:
    text = re.sub(r"""[]["']""", "", text).strip().rstrip(",; ")
    if re.search(r"\d[;\t]", text):  # then a comma is a decimal mark
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    return _SEPARATOR.split(text)


def _plain(cell: str) -> str:
    """`1` for `1.0` or `1.000e+00`."""
    return f"{float(cell):.15g}" if _NUMBER.fullmatch(cell) else cell
