"""Tells a file's title, its header and its body apart."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from rlsuite_train.grading.formats import Cell, Rows
from rlsuite_train.grading.labels import ACTION_WORDS, actions_named, role_of
from rlsuite_train.grading.layout import Layout

ONLY_NAN = "The table is empty, or holds only NaN. If the values diverged, lower the step size"


class Sheet(NamedTuple):
    header: list[Cell] | None
    body: np.ndarray  # of cells
    lines: list[str]  # what to call each row of the body


def sheet_of(rows: Rows, layout: Layout) -> Sheet:
    lines = [line for line, row in rows.items() if row]
    for line in lines[-layout.natural[0] :] if len(layout.natural) == 2 else ():
        match rows[line]:
            case [str(text)] if len(text) == layout.natural[1] and not text.isalpha():
                rows[line] = [*text]  # arrows with no spaces between them
    written = [line for line in lines if filled(rows[line])]
    lower = [rows[line] for line in written[len(written) // 2 :][-100:]]
    width = Counter(map(len, lower)).most_common(1)[0][0] if lower else 0
    usual = [max(_wordiness(row[at]) for row in lower if len(row) == width) for at in range(width)]
    first = next((line for line in written if not _is_text(rows[line], usual)), None)
    is_header_alone = len(written) == 1 and width < layout.n_rows and any(usual)
    if first is None or is_header_alone:
        raise ValueError(ONLY_NAN)
    titles, header = written[: written.index(first)], None
    lines = lines[lines.index(titles[-1]) + 1 :] if titles else lines
    if titles and len(rows[titles[-1]]) < width and filled(rows[titles[-1]]) in (["state"], ["s"]):
        titles.pop()  # pandas prints the name of the index below the header
    if titles and _spans(rows[titles[-1]], width):
        header = [*[np.nan] * (width - len(rows[titles[-1]])), *rows[titles.pop()]][:width]
    for line in titles:
        _check_title(line, rows[line], layout)
    if header is None and _is_numbered_header(rows, lines, first, layout):
        header = [*[np.nan] * (width - len(rows[first])), *rows[first]]
        lines = lines[lines.index(first) + 1 :]
    return _sheet(header, rows, lines, layout)


def filled(cells: Any) -> list[Any]:
    return [cell for cell in cells if cell == cell]


def is_count(cells: Sequence[Any] | np.ndarray) -> bool:
    """Whether the cells count from 0 or from 1, in any order."""
    return len(cells) > 0 and set(cells) in (set(range(len(cells))), set(range(1, len(cells) + 1)))


def _wordiness(cell: Cell) -> int:
    """0 for a number, 1 for what else may be data, such as a tuple or an action, and 2 for text."""
    if isinstance(cell, float):
        return 0
    is_word = isinstance(cell, str) and len(cell) > 1
    return 2 if is_word and not actions_named([cell], ACTION_WORDS) else 1


def _is_text(row: list[Cell], usual: list[int]) -> bool:
    """A row of data with one bad cell is no title: it is mostly numbers, or begins with one."""
    cells = filled(row)
    numbers = [cell for cell in cells if isinstance(cell, float)]
    is_wordier = any(_wordiness(cell) > below for cell, below in zip(row, usual, strict=False))
    looks_full = isinstance(cells[0], float) and len(cells) == len(usual)
    is_mostly_words = 2 * len(numbers) <= len(cells) and not looks_full
    if len(row) != len(usual) and is_mostly_words and any(_wordiness(c) == 2 for c in cells):
        return True
    return is_wordier and (is_mostly_words or (len(numbers) > 1 and is_count(numbers)))


def _spans(row: list[Cell], width: int) -> bool:
    """Whether a line of text is a header. It may leave out the labels of index columns."""
    return not filled(row[width:]) and (
        len(filled(row)) >= min(width, 3) or bool(filled(row[width - 1 :]))
    )


def _check_title(line: str, row: list[Cell], layout: Layout) -> None:
    words = " ".join(map(str, row)).replace(",", " ").split()
    named = actions_named((word for word in words if len(word) > 1), layout.action_names)
    if (order := [named[word] for word in words if word in named]) != sorted(order):
        raise ValueError(f"{line} orders the actions its own way, but is no header: make it one")


def _is_numbered_header(rows: Rows, lines: list[str], first: str, layout: Layout) -> bool:
    """`0,1,2,3` is a header if it has an empty corner, or the table is too long with it."""
    labels = filled(rows[first])
    if len(set(labels)) < len(labels) or not all(
        isinstance(c, float) and c % 1 == 0 for c in labels
    ):
        return False
    below = _sheet(None, rows, lines[lines.index(first) + 1 :], layout).body
    if below.shape in layout.shapes and is_count(labels):
        return True
    if len(labels) < below.shape[1] and (len(below) + 1, below.shape[1]) not in layout.shapes:
        return len(labels) > 1 or labels == [0]
    if (
        len(labels) > 2
        and is_count(labels)
        and labels == sorted(labels)
        and (len(below) + 1, len(labels)) in layout.shapes
    ):
        raise ValueError(
            f"{first} may be data, or a header above a table that lacks a row. Label the columns "
            "with words"
        )
    return False


def _sheet(header: list[Cell] | None, rows: Rows, lines: list[str], layout: Layout) -> Sheet:
    """With a column for each entry of a tuple or a list, and without empty rows and columns."""
    written = [line for line in lines if filled(rows[line])]
    if not written:
        return Sheet(header, np.empty((0, 0)), [])
    # An empty row is a spacer, or the NaNs of a state that was never visited.
    if not len(written) < layout.n_rows <= len(lines) or written[-1] not in lines[: layout.n_rows]:
        lines = written
    else:
        lines = lines[: layout.n_rows]

    def entries(cell: Cell) -> Sequence[Cell]:
        is_action = isinstance(cell, tuple) and len(cell) == 2 and "vx" in layout.parts
        return cell if isinstance(cell, tuple) and not is_action else [cell]

    spread = [[entry for cell in rows[line] for entry in entries(cell)] for line in lines]
    width = Counter(len(row) for row in spread if filled(row)).most_common(1)[0][0]
    body = np.full((len(lines), width), np.nan, object)
    for at, row in enumerate(spread):
        if filled(row) and (len(row) < width or filled(row[width:])):
            shown = " ".join(map(str, row))
            raise ValueError(
                f"{lines[at]} has {len(row)} cells, but most have {width}: {shown:.80}"
            )
        body[at, : len(row)] = np.fromiter(row[:width], object)
    if header is None:
        return Sheet(None, body[:, (body == body).any(axis=0)], lines)
    labels: list[Cell] = []
    for at, (label, cell) in enumerate(zip_longest(header, rows[written[0]], fillvalue=np.nan)):
        count, is_key = len(entries(cell)), at < len(header) - 1 or role_of(label) == "state"
        labels += (
            [label] if count == 1 else ["state"] * count if is_key else map(float, range(count))
        )
    kept = [at for at in range(width) if filled(labels[at : at + 1]) or filled(body[:, at])]
    return Sheet([labels[at] for at in kept], body[:, kept], lines)
