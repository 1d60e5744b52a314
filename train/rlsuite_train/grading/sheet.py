"""Finding the table among a file's rows of cells, as a data frame of text."""

import re
from collections.abc import Iterable
from statistics import mode
from typing import Any

import pandas as pd

from rlsuite_train.grading import labels
from rlsuite_train.grading.layout import Layout

Rows = dict[str, list[str]]  # by the name that an error gives the row, such as "Line 2"

ONLY_NAN = "The table is empty, or holds only NaN. If the values diverged, lower the step size"


def as_text(rows: Iterable[Iterable[Any]], word: str, layout: Layout) -> Rows:
    def text(cell: object) -> str:
        plain = "" if cell is None else str(cell).strip().replace("\N{MINUS SIGN}", "-")
        return labels.with_moves_numbered(plain, layout)

    return {f"{word} {at}": list(map(text, row)) for at, row in enumerate(rows, 1) if row}


def frame_of(rows: Rows, layout: Layout) -> pd.DataFrame:
    """Sets titles, comments and footers aside, and finds the header among them."""
    rows = _upright(rows, layout)
    lines, (data, width) = list(rows), _data_lines(rows, layout)
    above = [line for line in lines[: lines.index(data[0])] if any(rows[line])]
    headers = {line: each for line in above if (each := _header(rows[line], width, layout))}
    chosen = next(reversed(headers), "")
    remarks = {line for line in rows.keys() - data if any(rows[line])}
    for line in remarks - {chosen}:
        labels.check_remark(" ".join(rows[line]), layout)
    for line in data:
        if len(rows[line]) < width or any(rows[line][width:]):
            raise ValueError(f"{line} has {len(rows[line])} cells, but most have {width}")
    # An empty row is a spacer, unless the table needs it for a state that was never visited.
    below = [
        line for line in lines[lines.index(above[-1]) if above else 0 :] if line not in remarks
    ]
    body = below if len(below) == layout.n_rows else data
    cells = {line: (rows[line] + [""] * width)[:width] for line in body}
    return labelled(headers.get(chosen), cells, layout)


def _upright(rows: Rows, layout: Layout) -> Rows:
    """A table with a column for each tuple, as `DataFrame(a_dict)` has, with a row for each."""
    table = [row for row in rows.values() if any(row)]
    heads = table[: -layout.n_actions]
    if not heads or len(table[0]) <= layout.n_actions + 1 or len({*map(len, table)}) > 1:
        return rows
    n_parts = len(heads) * len(_entries(heads[0][1]))
    if any(row[0] for row in heads) or not 1 < n_parts == len(layout.natural):
        return rows
    return {f"Column {at}": list(each) for at, each in enumerate(zip(*table, strict=True), 1)}


def _data_lines(rows: Rows, layout: Layout) -> tuple[list[str], int]:
    """The lines that hold the table's values, and how many cells each has.

    The file's second half shows what data looks like. Wordier lines at either end are not data.
    """
    data = [line for line, row in rows.items() if any(row) and not _is_comment(row)]
    sample = [rows[line] for line in data[len(data) // 2 :][-100:]] or [[]]
    width = mode(map(len, sample))
    columns = zip(*(row for row in sample if len(row) == width), strict=True)
    usual = [max((_wordiness(c, layout) for c in each if c), default=2) for each in columns]
    for end in (0, -1):
        while data and _is_text(rows[data[end]], usual, layout):
            del data[end]
    if not data or (len(data) == 1 and any(usual) and width < layout.n_rows):
        raise ValueError(ONLY_NAN)
    return data[1:] if _is_numbered_header(rows, data, width, layout) else data, width


def labelled(header: list[str] | None, rows: Rows, layout: Layout) -> pd.DataFrame:
    """The rows as a frame: without empty columns, and with tuples and lists split into columns."""
    headings: list[str] = []
    columns: list[tuple[str, ...]] = []
    for at, column in enumerate(zip(*rows.values(), strict=True)):
        heading, size = header[at] if header else "", len(_entries(column[0]))
        is_values = size == layout.n_actions and (at > 0 or not header)
        if size > 1 and (is_values or at == 0 or labels.role_of(heading) in ("state", "index")):
            columns += zip(*((_entries(cell) + [""] * size)[:size] for cell in column), strict=True)
            headings += map(str, range(size)) if is_values else ["state"] * size
        elif heading or any(column):
            columns.append(column)
            headings.append(heading)
    commas = [c for column in columns for c in column if "," in c and re.fullmatch(r"-?[\d,]+", c)]
    if commas and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise ValueError(f"The comma in {commas[0]} may mark decimals or thousands. Use a point")
    frame = pd.DataFrame(dict(enumerate(columns)), list(rows), dtype=object)
    return frame.set_axis(headings if header else _assumed_header(frame, layout), axis=1)


def _entries(cell: str) -> list[str]:
    """The entries of a cell like `(0, 3)`, `[0.5 1.5]` or `4_left`. Any other cell has one."""
    is_group = re.match(r"(?i)(state\s?)?[(\[]|\d+_", cell)
    return re.findall(r"[^][()\s,_']+", re.sub("(?i)^state", "", cell)) if is_group else [cell]


def _assumed_header(frame: pd.DataFrame, layout: Layout) -> list[str]:
    """An empty heading for each column that labels the rows, and numbers for the rest."""
    height, width = frame.shape
    # A column of actions may count upwards by chance among a few rows, and one of values among any.
    may_have_keys = height >= 8 and width > 1 and frame.shape != layout.shapes[0]
    keys = [at for at in range(width) if may_have_keys and labels.is_count(frame[at])]
    if not keys and frame.shape not in layout.shapes:
        is_wide = width - layout.n_actions in (1, layout.n_parts)
        n_keys = width - (layout.n_actions if is_wide else 1)
        keys = [0] if (height, width - 1) in layout.shapes else list(range(n_keys))
        if not keys or labels.number_in(frame.iat[0, 0]) not in (None, *range(layout.n_rows)):
            raise layout.shape_error(frame.shape)
    numbers = map(str, range(width))
    return ["" if at in keys else next(numbers) for at in range(width)]


def _is_comment(row: list[str]) -> bool:
    """Whether a leading # begins a comment, and is not a wall or an error like #DIV/0!."""
    return bool(re.match(r"#(?![A-Z/0]+[!?]|N/A).*(\d|[^\Wv]\w)", " ".join(row)))


def _wordiness(cell: str, layout: Layout) -> int:
    """0 for a number, 1 for what else may be data, such as a state or an arrow, and 2 for text."""
    if not cell or labels.number_in(cell) is not None:
        return 0
    is_state = len(_entries(cell)) > 1 or labels.integer_in(cell) is not None
    return 1 if len(cell) == 1 or is_state or labels.actions_named([cell], layout) else 2


def _is_text(row: list[str], usual: list[int], layout: Layout) -> bool:
    """Whether a row has words where the table has none. One bad cell does not make it so."""
    numbers = [cell for cell in row if labels.number_in(cell) is not None]
    is_numeric = row[0] in numbers or 2 * len(numbers) > sum(map(bool, row))
    actions = [*range(layout.first_action, layout.first_action + layout.n_actions)]
    is_actions = list(map(labels.integer_in, numbers)) == actions
    counts = len(numbers) > 1 and (is_actions or labels.is_count(numbers))  # as in state,0,1,2,3
    if len(row) == len(usual) and is_numeric and not counts:
        return False
    limits = usual + [1] * len(row)
    return any(_wordiness(cell, layout) > most for cell, most in zip(row, limits, strict=False))


def _is_numbered_header(rows: Rows, data: list[str], width: int, layout: Layout) -> bool:
    """`0,1,2,3` is a header if it has an empty corner, or the table is too long with it."""
    row, n_after = rows[data[0]], len(rows) - list(rows).index(data[0]) - 1
    cells = list(filter(None, row))
    if not labels.is_count(cells) or len(data) == 1:
        return (
            not row[0] and len(cells) > 1 and all(map(str.isdecimal, cells)) and width > len(data)
        )
    is_too_long = any((height, len(cells)) in layout.shapes for height in (len(data) - 1, n_after))
    if is_too_long or len(row) < width or not row[0]:
        return True
    if len(cells) > 2 and cells == sorted(cells) and (len(data), len(cells)) in layout.shapes:
        raise ValueError(
            f"{data[0]} may be data, or a header above a table that lacks a row. Label the columns "
            "with words"
        )
    return False


def _header(row: list[str], width: int, layout: Layout) -> list[str] | None:
    """The row as a heading for each of `width` columns, or None if it is a title."""
    if row[0].startswith("#"):  # as np.savetxt writes a header
        row = row[1:] if row[0] == "#" and len(row) > width else [row[0][1:].strip(), *row[1:]]
    if len(row) == width - 1 and 2 * _n_known(row, layout) > width:
        row = ["", *row]  # pandas prints no heading above the index
    spans = len(row) >= width and (row[width - 1] or sum(map(bool, row)) >= 3)
    return row if spans and not any(row[width:]) else None


def _n_known(row: list[str], layout: Layout) -> int:
    """How many of the cells would make sense as headings."""
    roles = [cell for cell in row if labels.role_of(cell) not in ("", "index")]
    numbered = [cell for cell in row if labels.integer_in(cell) is not None]
    return len({*roles, *numbered, *labels.actions_named(row, layout)})
