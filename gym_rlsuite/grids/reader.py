"""Reads tracks and maps, in the forms in which courses and planners hand them out."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gym_rlsuite.grids.grid import FINISH, START, Grid

MAX_CELLS = 250_000
MAX_FILE_BYTES = 40 * MAX_CELLS

GridSource = str | os.PathLike[str] | Iterable[str] | Grid

_TWO_NUMBERS = re.compile(r"[^\w#.]*(?:dim\W*)?(\d{1,9})[\Wx]+(\d{1,9})[^\w#.]*", re.IGNORECASE)
_ONE_NUMBER = re.compile(r"\s*(\d{1,9})\s*")
_SPELLINGS = str.maketrans("xXsfgGc ", "##SFFFC.")
_MEANINGS = {"#": "# or x (wall)", ".": ". (free)", "S": "S (start)", "F": "F or G (finish)"}


class _Line(NamedTuple):
    number: int
    text: str


class _Header(NamedTuple):
    line: _Line
    height: int
    width: int


class _LineError(Exception):
    """A line's number and what is wrong with it."""


def read_grid(source: GridSource, argument: str, *, has_cliffs: bool = False) -> Grid:
    """The grid in a file, a list of rows or a string of several lines, given as `argument`."""
    name, texts = _load(source, argument)
    texts = (text.rstrip(",;") for text in texts)  # a spreadsheet pads rows to the header's width
    lines = [_Line(number, text) for number, text in enumerate(texts, 1) if text]
    meanings = _MEANINGS | {"C": "C (cliff)"} if has_cliffs else _MEANINGS
    try:
        header, body = _split_header(lines)
        _check_symbols(body, meanings, has_header=header is not None)
        rows = _rows_without_header(body) if header is None else _rows_under(header, body)
    except _LineError as error:
        raise ValueError("{}, line {}: {}".format(name, *error.args)) from None
    numbers, texts = zip(*rows, strict=True)
    grid = Grid(tuple(text.translate(_SPELLINGS) for text in texts), name, numbers)
    if (size := grid.height * grid.width) > MAX_CELLS:
        raise grid.error(f"the grid has {size:,} cells, and the limit is {MAX_CELLS:,}")
    for symbol, missing in [(START, "start (S)"), (FINISH, "finish (F or G)")]:
        if symbol not in grid.cells:
            raise grid.error(f"the grid has no {missing}")
    return grid


def _load(source: GridSource, argument: str) -> tuple[str, Iterable[str]]:
    """What to call the source in an error, and its lines."""
    if isinstance(source, Grid) or (isinstance(source, str) and "\n" in source):
        return argument, str(source).removeprefix("\ufeff").splitlines()
    if isinstance(source, str | os.PathLike):
        return os.fspath(source), _read_file(Path(source).expanduser(), argument).splitlines()
    try:
        return argument, ["".join(row).lstrip("\ufeff").rstrip("\r\n") for row in source]
    except TypeError:
        raise ValueError(
            f"{argument} must be a path or a list of rows of text, not {source!r:.60}"
        ) from None


def _read_file(path: Path, argument: str) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"Cannot read the {argument} {path}: {error.strerror}") from None
    if len(text) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is too long for a grid: the limit is {MAX_CELLS:,} cells")
    return text


def _split_header(lines: list[_Line]) -> tuple[_Header | None, list[_Line]]:
    """The header, if there is one, and the lines below it. What stands above it is a title."""
    width = None
    for index, line in enumerate(lines):
        if pair := _TWO_NUMBERS.fullmatch(line.text):
            return _Header(line, int(pair[1]), int(pair[2])), lines[index + 1 :]
        single = _ONE_NUMBER.fullmatch(line.text)
        if single and width:
            return _Header(line, int(single[1]), int(width[1])), lines[index + 1 :]
        if not line.text.isspace():
            width = single
    return None, lines


def _check_symbols(lines: list[_Line], meanings: dict[str, str], *, has_header: bool) -> None:
    unknown = re.compile(f"[^{''.join(meanings)}xG{' ' * has_header}]", re.IGNORECASE | re.ASCII)
    for number, text in lines:
        if found := unknown.search(text.rstrip()):
            advice = f"Use {', '.join(meanings.values())}."
            if found[0] in "\ufffd\0":
                advice = "Save the file as plain text, in UTF-8."
            elif not has_header:
                advice += " A title, or a space for a free cell, needs a header line: rows,cols."
            raise _LineError(
                number, f"unknown symbol {found[0]!r} in column {found.start() + 1}. {advice}"
            )


def _rows_without_header(lines: list[_Line]) -> list[_Line]:
    rows = [_Line(number, text.rstrip()) for number, text in lines if not text.isspace()]
    if not rows:
        raise _LineError(1, "there is no grid")
    return _cut_to(_usual_width(rows), rows)


def _rows_under(header: _Header, lines: list[_Line]) -> list[_Line]:
    written = [line for line in lines if not line.text.isspace()]
    orders = [(header.height, header.width), (header.width, header.height)]
    for height, width in orders:
        # A line of spaces is a blank line, unless the header needs it as a row of free cells.
        spaced = [line for line in lines if not line.text.isspace() or _fits(line, width)]
        for rows in (written, spaced):
            if len(rows) == height and any(_fits(row, width) for row in rows):
                return _cut_to(width, rows)
    raise _LineError(
        header.line.number,
        f"the header says {header.height} rows of {header.width}, but the grid has "
        f"{len(written)} rows of {_usual_width(written)}",
    )


def _usual_width(rows: list[_Line]) -> int:
    widths = Counter(len(row.text.rstrip()) for row in rows)
    return max(widths, key=widths.__getitem__, default=0)


def _fits(row: _Line, width: int) -> bool:
    cells, rest = row.text[:width], row.text[width:]
    return len(cells) == width and cells.isprintable() and not rest.strip()


def _cut_to(width: int, rows: list[_Line]) -> list[_Line]:
    for row in rows:
        if not _fits(row, width):
            found = len(row.text.rstrip())
            raise _LineError(row.number, f"ragged rows: this one has {found} cells, not {width}")
    return [_Line(number, text[:width]) for number, text in rows]
