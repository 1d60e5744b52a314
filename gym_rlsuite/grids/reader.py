"""Reads tracks and maps, in the forms in which courses and planners hand them out."""

import contextlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.grids.grid import Grid
from gym_rlsuite.grids.legend import (
    Legend,
    Line,
    LineError,
    is_numeric,
    joined,
    numbers_as_symbols,
    symbols_by_cell,
)

MAX_CELLS = 250_000
MAX_FILE_BYTES = 40 * MAX_CELLS

GridSource = str | os.PathLike[str] | Iterable[Any] | Grid

_TWO_NUMBERS = re.compile(r"[^\w#.]*(?:dim\W*)?(\d{1,9})[\Wx]+(\d{1,9})[^\w#.]*", re.IGNORECASE)
_ONE_NUMBER = re.compile(r"\s*(\d{1,9})\s*")
_LIST = re.compile(r"\s*(?:\w+ ?[=(] ?)?(\[.*\])[\s);]*", re.DOTALL)
_OTHER_FORMATS = {
    "a picture": ".png .jpg .jpeg .gif .bmp .pgm .ppm .svg .pdf .tif .tiff .webp",
    "a spreadsheet": ".xlsx .xls .ods",
    "in another program's format": ".json .yaml .yml .xml .tmx .map .mat .npz .pkl .mdp .docx",
}


class Symbol(NamedTuple):
    spellings: str  # in either case; one grid keeps to one of them
    meaning: str


# By the cell that a `Grid` holds. A lake's holes are its cliffs.
TRACK = {
    "#": Symbol("#X", "# or x (wall)"),
    ".": Symbol(". ", ". (free)"),
    "S": Symbol("S", "S (start)"),
    "F": Symbol("FG", "F or G (finish)"),
}
CLIFF_MAP = TRACK | {"C": Symbol("C", "C (cliff)")}
LAKE = {
    ".": Symbol("F.", "F (frozen)"),
    "C": Symbol("H", "H (hole)"),
    "S": Symbol("S", "S (start)"),
    "F": Symbol("G", "G (finish)"),
}
_LAKE_ADVICE = "A FrozenLake map is for FrozenLake-v1, as its desc."


class _Header(NamedTuple):
    line: Line
    height: int
    width: int


def read_grid(
    source: GridSource,
    argument: str,
    legend: Legend = None,
    alphabet: dict[str, Symbol] = TRACK,
    required: str = "SF",
) -> Grid:
    """The grid in a file, an array, a list of rows or a string of lines, given as `argument`."""
    symbols = symbols_by_cell(legend)
    name, texts, is_text = _load(source, argument)
    texts = (text.rstrip(",;") for text in texts)  # a spreadsheet pads rows to the header's width
    lines = [Line(number, text) for number, text in enumerate(texts, 1) if text]
    try:
        rows = _rows_of(lines, symbols, alphabet, is_text)
    except LineError as error:
        for kind, suffixes in _OTHER_FORMATS.items():
            if Path(name).suffix.lower() in suffixes.split():
                raise ValueError(
                    f"{name} is {kind}, which cannot be read as a {argument}. Write it as rows of "
                    "symbols, or as numbers in a CSV or .npy file with a legend"
                ) from None
        raise ValueError("{}, line {}: {}".format(name, *error.args)) from None
    cells = {ord(each): cell for cell, symbol in alphabet.items() for each in symbol.spellings}
    numbers, texts = zip(*rows, strict=True)
    grid = Grid(tuple(text.upper().translate(cells) for text in texts), name, numbers)
    if (size := grid.height * grid.width) > MAX_CELLS:
        raise grid.error(f"the grid has {size:,} cells, and the limit is {MAX_CELLS:,}")
    for cell, missing in [("S", "start"), ("F", "finish")]:
        if cell in required and ord(cell) not in grid.cells:
            raise grid.error(f"the grid has no {missing} ({' or '.join(alphabet[cell].spellings)})")
    return grid


def read_lake(source: GridSource, legend: Legend = None) -> list[str]:
    """The rows of a map, as the `desc` of Gymnasium's FrozenLake."""
    grid = read_grid(source, "desc", legend, LAKE)
    return [row.translate(str.maketrans(".CF", "FHG")) for row in grid.rows]


def _rows_of(
    lines: list[Line], symbols: dict[str, str], alphabet: dict[str, Symbol], is_text: bool
) -> list[Line]:
    if is_numeric(lines):
        header, body = None, numbers_as_symbols(lines, symbols, is_text)
    else:
        header, body = _split_header(lines)
        renamed = {ord(cell): symbol for cell, symbol in symbols.items() if len(cell) == 1}
        body = [Line(n, text.translate(renamed)) for n, text in (body if header else joined(body))]
    _check_symbols(body, alphabet, has_header=header is not None)
    rows = _rows_without_header(body) if header is None else _rows_under(header, body)
    _check_spellings(rows, alphabet)
    return rows


def _load(source: GridSource, argument: str) -> tuple[str, Iterable[str], bool]:
    """What to call the source in an error, its lines, and whether it is text, not cells."""
    if isinstance(source, Grid) or (isinstance(source, str) and "\n" in source):
        return argument, *_lines_in(str(source).removeprefix("\ufeff"))
    name = argument
    if isinstance(source, str | os.PathLike):
        name, path = os.fspath(source), Path(source).expanduser()
        if path.suffix.lower() != ".npy":
            return name, *_lines_in(_read_file(path, argument))
        try:
            source = np.lib.format.open_memmap(path, "r")  # loads no pickle
        except Exception as error:  # a damaged header fails in many ways
            raise ValueError(f"Cannot read the {argument} {path}: {error!s:.100}") from None
    if isinstance(source, np.ndarray) and (source.ndim > 2 or source.size > MAX_CELLS):
        raise ValueError(
            f"{name} has shape {source.shape}, but a grid has 2 axes, unlike a colour picture, "
            f"and at most {MAX_CELLS:,} cells"
        )
    try:
        rows = list(source)
        texts = [_text_of(row).lstrip("\ufeff").rstrip("\r\n") for row in rows]
        return name, texts, all(isinstance(row, str) for row in rows)
    except TypeError:
        raise ValueError(
            f"{argument} must be a path or a list of rows, not {source!r:.60}"
        ) from None


def _lines_in(text: str) -> tuple[list[str], bool]:
    """A list of rows, as JSON or Python writes it, has a line for each row."""
    if listed := _LIST.fullmatch(text):
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            return list(map(_text_of, json.loads(listed[1].replace("'", '"')))), False
    return text.splitlines(), True


def _text_of(row: Any) -> str:
    if isinstance(row, str):
        return row
    cells = [cell.decode() if isinstance(cell, bytes) else str(cell) for cell in row]
    are_symbols = all(len(cell) == 1 for cell in cells)
    return ("" if are_symbols else ",").join(cells)


def _read_file(path: Path, argument: str) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"Cannot read the {argument} {path}: {error.strerror}") from None
    if len(text) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is too long for a grid: the limit is {MAX_CELLS:,} cells")
    return text


def _split_header(lines: list[Line]) -> tuple[_Header | None, list[Line]]:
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


def _check_symbols(lines: list[Line], alphabet: dict[str, Symbol], *, has_header: bool) -> None:
    known = "".join(symbol.spellings for symbol in alphabet.values())
    known = re.escape(known if has_header else known.replace(" ", ""))
    unknown = re.compile(f"[^{known}]", re.I | re.ASCII)
    for number, text in lines:
        if found := unknown.search(text.rstrip()):
            advice = f"Use {', '.join(symbol.meaning for symbol in alphabet.values())}."
            if found[0] in "\ufffd\0":
                advice = "Save the file as plain text, in UTF-8."
            elif found[0] == "H" and "F" in alphabet:
                advice += f" {_LAKE_ADVICE}"
            elif not has_header:
                advice += " A title, or a space for a free cell, needs a header line: rows,cols."
            raise LineError(
                number, f"unknown symbol {found[0]!r} in column {found.start() + 1}. {advice}"
            )


def _check_spellings(rows: list[Line], alphabet: dict[str, Symbol]) -> None:
    """Whoever writes two symbols in one grid most likely means two things."""
    for spellings, meaning in alphabet.values():
        firsts = [next((n for n, text in rows if each in text.upper()), 0) for each in spellings]
        if len(firsts) > 1 and all(firsts):
            one, other = spellings[0], spellings[1]
            raise LineError(
                max(firsts),
                f"the grid has both {one!r} and {other!r}, which would be the same: {meaning}. Use "
                "one, or rename one with a legend, such as legend={'F': '.'}."
                + f" {_LAKE_ADVICE}"
                * (other == "G"),
            )


def _rows_without_header(lines: list[Line]) -> list[Line]:
    rows = [Line(number, text.rstrip()) for number, text in lines if not text.isspace()]
    if not rows:
        raise LineError(1, "there is no grid")
    return _cut_to(_usual_width(rows), rows)


def _rows_under(header: _Header, lines: list[Line]) -> list[Line]:
    written = [line for line in lines if not line.text.isspace()]
    orders = [(header.height, header.width), (header.width, header.height)]
    for height, width in orders:
        # A line of spaces is a blank line, unless the header needs it as a row of free cells.
        spaced = [line for line in lines if not line.text.isspace() or _fits(line, width)]
        for rows in (written, spaced):
            if len(rows) == height and any(_fits(row, width) for row in rows):
                return _cut_to(width, rows)
    raise LineError(
        header.line.number,
        f"the header says {header.height} rows of {header.width}, but the grid has "
        f"{len(written)} rows of {_usual_width(written)}",
    )


def _usual_width(rows: list[Line]) -> int:
    widths = Counter(len(row.text.rstrip()) for row in rows)
    return max(widths, key=widths.__getitem__, default=0)


def _fits(row: Line, width: int) -> bool:
    cells, rest = row.text[:width], row.text[width:]
    return len(cells) == width and cells.isprintable() and not rest.strip()


def _cut_to(width: int, rows: list[Line]) -> list[Line]:
    for row in rows:
        if not _fits(row, width):
            found = len(row.text.rstrip())
            raise LineError(row.number, f"ragged rows: this one has {found} cells, not {width}")
    return [Line(number, text[:width]) for number, text in rows]
