"""What the commands print. No text is ever read as markup, since much of it is a user's."""

import functools
import re
from collections.abc import Collection, Iterable, Sequence

from rich import progress
from rich.console import Console
from rich.table import Table

LiteralConsole = functools.partial(Console, markup=False, emoji=False, highlight=False)
console = LiteralConsole(soft_wrap=True)


def print_table(
    rows: Iterable[Sequence[str]],
    header: Sequence[str] = (),
    flush_right: Collection[int] = (),
    to: Console = console,
) -> None:
    table = Table(*header, box=None, show_header=bool(header), padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*row)
    for place, column in enumerate(table.columns):
        column.overflow, column.justify = "fold", "right" if place in flush_right else "left"
        cells = list(map(str, column.cells))
        if all(re.fullmatch(r"[-+\d,.%e]*", cell) for cell in cells):  # a number must not fold
            column.min_width = max(map(len, cells), default=0)
    to.print(table, soft_wrap=False)


def progress_bar() -> progress.Progress:
    """A bar on standard error that leaves no trace. A task's description stands after it."""
    errors = LiteralConsole(stderr=True)
    return progress.Progress(
        progress.BarColumn(24),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(compact=True),
        progress.TextColumn("{task.description}", markup=False),
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
    )
