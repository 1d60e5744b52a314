"""What the pictures of all grids share: the board, its overlays, the trail and the text mode."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pygame

from gym_rlsuite.dynamics import NO_OUTCOME
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.grids.grid import FINISH, FREE, START, WALL, Grid
from gym_rlsuite.rendering import legend, paint
from gym_rlsuite.rendering.controls import Direction
from gym_rlsuite.rendering.viewer import Viewer

_LARGEST_BOARD, _LARGEST_CELL = (760, 600), 56
_SMALLEST_PICTURE, _MARGIN = (640, 120), 16
_DETAILED_CELL = 8
"""Below this many pixels a cell is just a colour."""
_ARROWS: dict[Direction, tuple[str, paint.Colour]] = {
    (0, -1): ("↑", (110, 220, 130)),
    (1, -1): ("↗", (80, 220, 215)),
    (1, 0): ("→", (105, 175, 255)),
    (1, 1): ("↘", (165, 145, 255)),
    (0, 1): ("↓", (235, 135, 235)),
    (-1, 1): ("↙", (255, 130, 150)),
    (-1, 0): ("←", (255, 170, 110)),
    (-1, -1): ("↖", (215, 225, 110)),
    (0, 0): ("•", (190, 196, 208)),
}


class Move(NamedTuple):
    """One step in cells (x, y), and where it crashed or fell, if it did."""

    start: paint.Point
    end: paint.Point
    mishap: paint.Point | None = None


class GridViewer(Viewer):
    """A subclass says where its states lie and what its outcomes did, and draws its agent."""

    colours: ClassVar[Mapping[int, paint.Colour]]
    """The colour of each kind of cell."""
    titles: ClassVar[Mapping[str, str]] = {"values": "Value", "policy": "Action"}

    def __init__(self, env: FiniteEnv, grid: Grid) -> None:
        super().__init__(env)
        self.mdp, self.grid, self.cells = env.mdp, grid, grid.cells
        shape = np.array([grid.width, grid.height])
        fitting = min(_LARGEST_CELL, *(_LARGEST_BOARD / shape))
        self.cell_size = float(fitting // 1 or fitting)
        self.mark_size = max(self.cell_size, 16)
        board = np.ceil(shape * self.cell_size).astype(int)
        width, height = np.maximum(board // 2 * 2 + 2 * _MARGIN, _SMALLEST_PICTURE).tolist()
        self.size = (width, height)
        self.board = pygame.Rect((0, 0), board.tolist()).move_to(center=(width // 2, height // 2))

    def cells_of(self, states: Any) -> tuple[Any, Any]:
        """The x and y of a state, or of an array of them."""
        raise NotImplementedError

    def move_of(self, outcome: int) -> Move:
        raise NotImplementedError

    def shown_states(self) -> np.ndarray:
        """The states whose values and actions stand for their cells: one for a cell at most."""
        return np.arange(self.mdp.n_states)

    def decorate(self, surface: pygame.Surface) -> None:
        """Add detail to a board whose cells are large enough for it."""

    def centre(self, cell: paint.Point) -> pygame.Vector2:
        x, y = cell
        return pygame.Vector2(x + 0.5, y + 0.5) * self.cell_size + self.board.topleft

    def squares(self, is_wanted: np.ndarray) -> list[pygame.Rect]:
        size, (left, top) = self.cell_size, self.board.topleft
        cells = np.argwhere(is_wanted).tolist()
        return [pygame.Rect(left + x * size, top + y * size, size, size) for y, x in cells]

    def render(self) -> Any:
        return self.text() if self.env.render_mode == "ansi" else super().render()

    def text(self) -> str:
        """The grid with the agent as `@`, above the status line."""
        rows, (x, y) = list(self.grid.rows), self.cells_of(self.env.state[0])
        rows[y] = f"{rows[y][:x]}@{rows[y][x + 1 :]}"
        return "\n".join([*rows, "  ".join(map(" ".join, self.status().items())), ""])

    def draw_background(self, surface: pygame.Surface) -> pygame.Surface | None:
        colours = np.zeros((*self.cells.shape, 3), np.uint8)
        for symbol, colour in self.colours.items():
            colours[self.cells == symbol] = colour
        overlay = self.overlay if self.overlay in self.overlays else None
        if overlay == "policy":
            return self._draw_policy(surface, colours)
        recolour = {"values": self._colour_values, "visits": self._colour_visits}
        key = recolour[overlay](colours) if overlay else None
        self._draw_board(surface, colours)
        return key

    def draw_step(self, surface: pygame.Surface, before: np.ndarray, after: np.ndarray) -> None:
        # A state holds the outcome that led to it, so this is right after unseen steps too.
        if after[1] == NO_OUTCOME:
            return
        move = self.move_of(int(after[1]))
        start, end = self.centre(move.start), self.centre(move.end)
        width = max(2, self.mark_size / 14)
        paint.draw_line(surface, paint.TRAIL, start, end, width)
        pygame.draw.aacircle(surface, paint.TRAIL, start, width * 1.5)
        if move.mishap is not None:
            paint.draw_cross(surface, self.centre(move.mishap), self.mark_size / 5 + 1)

    def _walkable(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The x, y and public row of those states in which the agent has a choice to make."""
        x, y = self.cells_of(states)
        acts = np.isin(self.cells[y, x], (FREE, START)) & self.grid.leads_to_finish[y, x]
        return x[acts], y[acts], self.mdp.rows[states[acts]]

    def _colour_values(self, colours: np.ndarray) -> pygame.Surface:
        x, y, rows = self._walkable(self.shown_states())
        colours[y, x], key = legend.heat_map(self.titles["values"], self.overlays["values"][rows])
        return key

    def _colour_visits(self, colours: np.ndarray) -> pygame.Surface:
        x, y, rows = self._walkable(np.arange(self.mdp.n_states))
        visits = np.zeros(self.cells.shape)
        np.add.at(visits, (y, x), self.overlays["visits"][rows])
        seen = visits > 0
        colours[seen], key = legend.heat_map("Visits (log scale)", visits[seen], logarithmic=True)
        return key

    def _draw_policy(self, surface: pygame.Surface, colours: np.ndarray) -> pygame.Surface:
        """An arrow in each cell, or just the arrow's colour where there is no room for more."""
        arrows = {self.key_map[way]: arrow for way, arrow in _ARROWS.items() if way in self.key_map}
        x, y, rows = self._walkable(self.shown_states())
        chosen = [arrows[action] for action in self.overlays["policy"][rows].tolist()]
        if self.cell_size < _DETAILED_CELL:
            colours[y, x] = [colour for _, colour in chosen]
            self._draw_board(surface, colours)
        else:
            self._draw_board(surface, colours)
            size = round(min(self.cell_size * 0.9, 30))
            for *cell, (symbol, colour) in zip(x, y, chosen, strict=True):
                paint.stamp(surface, paint.text(symbol, colour, size), self.centre(cell))
        return legend.symbol_legend(self.titles["policy"], dict(arrows.values()))

    def _draw_board(self, surface: pygame.Surface, colours: np.ndarray) -> None:
        board = pygame.transform.scale(paint.surface_over(colours), self.board.size)
        surface.blit(board, self.board)
        if self.cell_size >= _DETAILED_CELL:
            self._draw_details(surface)
            return
        for symbol in (START, FINISH):  # larger than life, or nobody would find them
            for square in self.squares(self.cells == symbol):
                surface.fill(self.colours[symbol], square.inflate(4, 4))

    def _draw_details(self, surface: pygame.Surface) -> None:
        seam = pygame.Surface((self.cell_size, self.cell_size), pygame.SRCALPHA)
        pygame.draw.rect(seam, (0, 0, 0, 22), seam.get_rect(), 1)
        surface.fblits((seam, square.topleft) for square in self.squares(self.cells != WALL))
        chequers = np.indices((4, 4) if self.cell_size >= 32 else (2, 2)).sum(axis=0) % 2
        flag = np.array([paint.INK, paint.PANEL], np.uint8)[chequers]
        tile = pygame.transform.scale(paint.surface_over(flag), seam.size)
        surface.fblits((tile, square.topleft) for square in self.squares(self.cells == FINISH))
        self.decorate(surface)
