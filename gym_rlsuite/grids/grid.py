"""A rectangle of cells that remembers where it was written, for the sake of its errors."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

WALL, FREE, START, FINISH = b"#.SF"


@dataclass(frozen=True)
class Grid:
    """Rows of `#`, `.`, `S`, `F` and `C`. Grids with equal rows are equal, whatever their files."""

    rows: tuple[str, ...]
    source: str = field(compare=False)
    line_numbers: tuple[int, ...] = field(compare=False, repr=False)

    @property
    def height(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return len(self.rows[0])

    @property
    def cells(self) -> np.ndarray:
        """The symbols' codes, indexed [y, x]."""
        return np.frombuffer("".join(self.rows).encode(), np.uint8).reshape(self.height, -1)

    @cached_property
    def leads_to_finish(self) -> np.ndarray:
        """The cells that are joined to a finish, side by side, past no wall and no cliff."""
        padded = np.pad(self.cells, 1, constant_values=WALL)
        is_unseen = np.isin(padded, (FREE, START)).ravel().tolist()
        found, stride = np.flatnonzero(padded == FINISH).tolist(), self.width + 2
        for cell in found:
            for neighbour in (cell - 1, cell + 1, cell - stride, cell + stride):
                if is_unseen[neighbour]:
                    is_unseen[neighbour] = False
                    found.append(neighbour)
        leads = np.zeros(padded.shape, bool)
        leads.flat[found] = True
        return leads[1:-1, 1:-1]

    def require_route(self, *, from_every_start: bool) -> None:
        """Refuse a grid on which an episode could never succeed."""
        is_start = self.cells == START
        stranded = np.argwhere(is_start & ~self.leads_to_finish)
        if len(stranded) >= (1 if from_every_start else is_start.sum()):
            y, x = stranded[0]
            raise self.error(f"the finish cannot be reached from the start in column {x + 1}", y)

    def error(self, cause: str, row: int | None = None) -> ValueError:
        """An error about one row, or about all of them."""
        first, last = self.line_numbers[0], self.line_numbers[-1]
        if row is None and first < last:
            return ValueError(f"{self.source}, lines {first} to {last}: {cause}")
        return ValueError(f"{self.source}, line {self.line_numbers[row or 0]}: {cause}")

    def __str__(self) -> str:
        return "\n".join([f"{self.height},{self.width}", *self.rows])
