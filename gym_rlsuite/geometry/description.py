"""`Geometry`, and its three common forms: a board, a plane and a chain."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Direction = tuple[int, int]
"""(dx, dy) as seen in the picture, so up is (0, -1)."""
Shape = tuple[int, int]
"""Rows and columns."""

DIRECTIONS: dict[str, Direction] = {
    "up": (0, -1),
    "right": (1, 0),
    "down": (0, 1),
    "left": (-1, 0),
    "up-right": (1, -1),
    "down-right": (1, 1),
    "down-left": (-1, 1),
    "up-left": (-1, -1),
    "stay": (0, 0),
}
"""An action with one of these names is drawn as an arrow, and has an arrow key."""
ARROWS: dict[Direction | None, str] = dict(zip(DIRECTIONS.values(), "↑→↓←↗↘↙↖•", strict=True))
COMPASS, KING = tuple(DIRECTIONS)[:4], tuple(DIRECTIONS)[:8]
WALL, FREE, START = "#.S"


class Axis(NamedTuple):
    """A name, and for each column or row its number or its label."""

    name: str
    ticks: Sequence[Any]

    @property
    def is_scale(self) -> bool:
        """Whether the ticks are numbers that rise evenly, and so can be coordinates."""
        if (ticks := np.asarray(self.ticks)).dtype.kind not in "iuf":
            return False
        steps = np.diff(ticks.astype(float))
        return bool((steps > 0).all() and np.allclose(steps, steps[:1], 1e-3, 0))

    @property
    def centres(self) -> np.ndarray:
        """The cells' coordinates in a plot: the ticks if they are a scale, or else 0, 1, 2..."""
        return np.array(self.ticks) if self.is_scale else np.arange(len(self.ticks))


@dataclass(frozen=True, eq=False)
class Geometry:
    """Cells in columns and rows. Make one with `board`, `plane` or `chain`.

    Each of these takes the fields from `actions` on as keywords.
    """

    symbols: np.ndarray
    """A character for each cell, by [y, x]: `#` a wall, `.` nothing, `S` a start, or a mark."""
    x: Axis
    y: Axis | None
    """A chain has none."""
    y_up: bool = False
    actions: Sequence[str | float] = ()
    """By action: one of `DIRECTIONS`, any other word, or the number that the action stands for."""
    action_label: str = "Action"
    moves: Sequence[Direction | None] = ()
    """By action, its arrow. Needed only where the actions' names are not those of `DIRECTIONS`."""
    cells: ArrayLike | Callable[[Any], Any] | None = None
    """Each state's (x, y), or x in a chain: an array by state, or a function of an observation.
    By default the observations count the cells, row by row and panel by panel. A state outside
    the cells is not drawn."""
    panels: Sequence[str] = ("",)
    """The titles, where the states fill the cells several times over."""
    panel: ArrayLike | Callable[[Any], int] = 0
    """Each state's panel, where `cells` is given: an array or a function, like `cells`."""
    shown: ArrayLike | Callable[[Any], bool] = True
    """Where several states share a cell, the one whose value and action are drawn there."""
    shown_as: str = ""
    """What those states have in common, such as "at rest"."""
    goals: str = "GF"
    hazards: str = "CH"
    labels: Mapping[str, str] = field(default_factory=dict)
    """By symbol, the text for its cells, if not the symbol itself."""
    jumps: Mapping[tuple[int, int], tuple[int, int]] = field(default_factory=dict)
    """From one cell (x, y) to another. The landing is marked with the first one's symbol."""
    walls: Sequence[ArrayLike] = ()
    """Walls between cells: lines through points (x, y), in the axes' coordinates."""
    parts: Mapping[str, ArrayLike] = field(default_factory=dict)
    """For naming a state, such as "x=3 vx=-1": each variable's values by state. By default a state
    is named by its ticks."""

    def __post_init__(self) -> None:
        if self.y is None and len(self.panels) > 1:
            raise ValueError("A chain has one panel. For two quantities, use Geometry.plane")
        if not self.moves:
            object.__setattr__(self, "moves", [DIRECTIONS.get(str(name)) for name in self.actions])

    @classmethod
    def board(
        cls, rows: Iterable[Iterable[str]], wind: Sequence[float] | None = None, **fields: Any
    ) -> "Geometry":
        """A map, given from its top row down. `wind` is written under the columns."""
        lines = [list(row) for row in (rows.split() if isinstance(rows, str) else rows)]
        if not lines or {len(line) for line in lines} != {len(lines[0]) or None}:
            raise ValueError("A board needs rows of one length")
        height, width = len(lines), len(lines[0])
        if wind is not None and len(wind) != width:
            raise ValueError(f"wind needs a number for each of {width} columns, not {len(wind)}")
        x = Axis("", range(width)) if wind is None else Axis("Wind", [f"{w:g}" for w in wind])
        return cls(np.array(lines), x, Axis("", range(height)), **fields)

    @classmethod
    def plane(
        cls, y: tuple[str, Sequence[Any]], x: tuple[str, Sequence[Any]], **fields: Any
    ) -> "Geometry":
        """Two quantities, each a name and its ticks. `y` rises upwards, and changes slowest."""
        symbols = fields.pop("symbols", np.full((len(y[1]), len(x[1])), FREE))
        return cls(symbols, Axis(*x), Axis(*y), fields.pop("y_up", True), **fields)

    @classmethod
    def chain(
        cls, name: str, ticks: Sequence[Any], marks: Mapping[int, str] | None = None, **fields: Any
    ) -> "Geometry":
        """States in a line, with a tick each. `marks` gives the symbols at some of the places."""
        symbols = np.full((1, len(ticks)), FREE)
        for place, symbol in (marks or {}).items():
            symbols[0, place] = symbol
        return cls(symbols, Axis(name, ticks), None, **fields)

    @property
    def shape(self) -> Shape:
        height, width = self.symbols.shape
        return height, width

    @cached_property
    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates of the columns and of the rows in a plot."""
        return self.x.centres, self.y.centres if self.y else np.zeros(1)

    @property
    def action_names(self) -> list[str]:
        return [name if isinstance(name, str) else f"{name:g}" for name in self.actions]

    @property
    def action_titles(self) -> list[str]:
        """`action_names`, with the label before a number: "Stake 3"."""
        prefix = f"{self.action_label} " if self.has_numeric_actions else ""
        return [prefix + name for name in self.action_names]

    def key_map(self, first_action: int) -> dict[Direction, int]:
        """The action for each direction that has one."""
        return {move: action for action, move in enumerate(self.moves, first_action) if move}

    @property
    def has_arrows(self) -> bool:
        return any(move and any(move) for move in self.moves)

    @property
    def has_numeric_actions(self) -> bool:
        return all(isinstance(name, Real) for name in self.actions)

    def kinds(self) -> dict[str, np.ndarray]:
        """Which cells are a "wall", a "start", a "goal" and a "hazard"."""
        kinds = {"wall": WALL, "start": START, "goal": self.goals, "hazard": self.hazards}
        return {kind: np.isin(self.symbols, list(symbols)) for kind, symbols in kinds.items()}

    def marks(self) -> list[tuple[int, int, str]]:
        """The x, y and text of each marked cell."""
        found = np.argwhere(~np.isin(self.symbols, [WALL, FREE])).tolist()
        symbols = {(x, y): str(self.symbols[y, x]) for y, x in found}
        landings = {
            end: f"{symbols[at]}\N{PRIME}" for at, end in self.jumps.items() if at in symbols
        }
        texts = landings | {at: self.labels.get(symbol, symbol) for at, symbol in symbols.items()}
        return [(x, y, text) for (x, y), text in texts.items() if text]
