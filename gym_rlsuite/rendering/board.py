"""The picture of any env with a geometry: its cells, overlays, trail, agent and text mode."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pygame

from gym_rlsuite.dynamics import NO_OUTCOME
from gym_rlsuite.geometry import ARROWS, place
from gym_rlsuite.rendering import legend, paint, rulers
from gym_rlsuite.rendering.controls import Direction
from gym_rlsuite.rendering.viewer import Viewer
from gym_rlsuite.rows import RowIndex

_LARGEST_BOARD, _LARGEST_CELL = (760, 600), 56
_SMALLEST_PICTURE, _MARGIN = (640, 120), 16
_DETAILED_CELL = 8
"""Below this many pixels a cell is just a colour."""
_TINTS = [(110, 220, 130), (105, 175, 255), (235, 135, 235), (255, 170, 110), (80, 220, 215)]
_TINTS += [(165, 145, 255), (255, 130, 150), (215, 225, 110), (190, 196, 208)]
_ARROWS = {move: (ARROWS[move], tint) for move, tint in zip(ARROWS, _TINTS, strict=True)}


class Move(NamedTuple):
    """One step in cells (x, y), and where it crashed or fell, if it did."""

    start: paint.Point
    end: paint.Point
    mishap: paint.Point | None = None


class BoardViewer(Viewer):
    """Needs no subclass. One may still change the colours, the agent and what an outcome did."""

    colours: ClassVar[Mapping[str, paint.Colour]] = {
        "free": (44, 88, 66),
        "wall": (104, 110, 124),
        "start": (62, 112, 178),
        "goal": paint.INK,
        "hazard": (8, 8, 12),
    }

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._read_geometry()
        geometry, (rows, columns) = self.geometry, self.geometry.shape
        self.key_map = self.key_map or geometry.key_map(env.action_space.start)
        if not geometry.has_arrows:
            self.key_help = "Left and right choose an action   Space takes it"
        self._cursor: int | None = None
        fitting = min(_LARGEST_CELL, _LARGEST_BOARD[0] / columns, _LARGEST_BOARD[1] / rows)
        self.cell_size = float(fitting // 1 or fitting)
        self.cell = pygame.Vector2(self.cell_size, self.cell_size if geometry.y else _LARGEST_CELL)
        self.mark_size = max(self.cell_size, 16 if geometry.y else 32)
        board = np.ceil([columns * self.cell.x, rows * self.cell.y]).astype(int)
        # Room for the ticks, and under them for a strip of the actions that no arrow can show.
        self._has_strip = not geometry.has_arrows and len(geometry.actions) > 1
        left = rulers.WIDTH * bool(geometry.y and geometry.y.name)
        below = rulers.HEIGHT * (bool(geometry.x.name) + self._has_strip)
        needed = board // 2 * 2 + 2 * _MARGIN + [left, below]
        width, height = np.maximum(needed, _SMALLEST_PICTURE).tolist()
        self.size = (width, height)
        centre = ((width + left) // 2, (height - below) // 2)
        self.board = pygame.Rect((0, 0), board.tolist()).move_to(center=centre)

    @property
    def state(self) -> int:
        """The number of the env's state."""
        if self.mdp is None:
            return RowIndex(self.env.observation_space).row(self.env.observation())
        return self.env.state.item(0)

    def cells_of(self, states: Any) -> tuple[Any, Any]:
        """The x and y of a state, or of an array of them."""
        return self.placement.x[states], self.placement.y[states]

    def move_of(self, outcome: int) -> Move:
        state, following = self.mdp.pair_of(outcome)[0], self.mdp.next_state.item(outcome)
        start, end = self.cells_of(state), self.cells_of(state if following < 0 else following)
        return Move(start, end, end if self._is_hazard(*end) else None)

    def decorate(self, surface: pygame.Surface) -> None:
        """Add detail to a board whose cells are large enough for it."""
        size = round(min(self.cell_size * 0.36, 17))
        for x, y, text in self.geometry.marks():
            if text not in ("S", "C", "H", "F", "G"):  # their colours say it
                corner = self.centre((x, y)) - self.cell / 2 + (3, 0)
                paint.draw_text(surface, text, corner, paint.INK, size)
        for start, end in self.geometry.jumps.items():
            paint.draw_arrow(surface, paint.FAINT_INK, self.centre(start), self.centre(end))

    def centre(self, cell: paint.Point) -> pygame.Vector2:
        x, y = cell
        y = self.geometry.shape[0] - 1 - y if self.geometry.y_up else y
        return pygame.Vector2(x + 0.5, y + 0.5).elementwise() * self.cell + self.board.topleft

    def squares(self, is_wanted: np.ndarray) -> list[pygame.Rect]:
        cells = np.argwhere(is_wanted).tolist()
        return [pygame.Rect(self.centre((x, y)) - self.cell / 2, self.cell) for y, x in cells]

    def render(self) -> Any:
        return self.text() if self.env.render_mode == "ansi" else super().render()

    def frame(self) -> np.ndarray:
        self._notice_changes()
        return super().frame()

    def action_for(self, direction: Direction) -> Any:
        """Actions that have no arrow are chosen along their strip."""
        if self.geometry.has_arrows:
            return super().action_for(direction)
        allowed = np.flatnonzero(self.env.action_masks())
        place = int(np.searchsorted(allowed, self._cursor or 0).clip(max=len(allowed) - 1))
        self._cursor = allowed.item((place + direction[0]) % len(allowed))
        return self._cursor + self.env.action_space.start if direction == (0, 0) else None

    @property
    def has_keys(self) -> bool:
        return True

    def text(self) -> str:
        """The cells with the agent as `@`, above the status line."""
        self._notice_changes()
        symbols, (x, y) = self.geometry.symbols.copy(), self.cells_of(self.state)
        if self.placement.is_placed[self.state]:
            symbols[y, x] = "@"
        rows = map("".join, symbols[:: -1 if self.geometry.y_up else 1])
        return "\n".join([*rows, "  ".join(map(" ".join, self.status().items())), ""])

    def status(self) -> dict[str, str]:
        geometry, status = self.geometry, super().status()
        if geometry.y is None and geometry.shape[1] > 1 and self.placement.is_placed[self.state]:
            status[geometry.x.name] = str(geometry.x.ticks[self.placement.x[self.state]])
        if self._has_strip and self.mdp and (outcome := self.env.state[1]) != NO_OUTCOME:
            status["Reward"] = f"{self.mdp.reward[outcome]:.4g}"
        return status | ({geometry.panels[self._panel]: ""} if len(geometry.panels) > 1 else {})

    def draw_background(self, surface: pygame.Surface) -> pygame.Surface | None:
        colours = np.full((*self.geometry.shape, 3), self.colours["free"], np.uint8)
        for kind, is_kind in self.kinds.items():
            colours[is_kind] = self.colours[kind]
        rulers.draw_axes(surface, self.geometry, self.board, self.centre)
        overlay = self.overlay if self.overlay in self.overlays else None
        if overlay == "policy":
            return self._draw_policy(surface, colours)
        recolour = {"values": self._colour_values, "visits": self._colour_visits}
        key = recolour[overlay](colours) if overlay else None
        self._draw_board(surface, colours)
        return key

    def draw_step(self, surface: pygame.Surface, before: np.ndarray, after: np.ndarray) -> None:
        # A state holds the outcome that led to it, so this is right after unseen steps too.
        if self.mdp is None or after[1] == NO_OUTCOME or self._has_strip:
            return
        move = self.move_of(int(after[1]))
        start, end = self.centre(move.start), self.centre(move.end)
        width = max(2, self.mark_size / 14)
        paint.draw_line(surface, paint.TRAIL, start, end, width)
        pygame.draw.aacircle(surface, paint.TRAIL, start, width * 1.5)
        if move.mishap is not None:
            paint.draw_cross(surface, self.centre(move.mishap), self.mark_size / 5 + 1)

    def draw_agent(self, surface: pygame.Surface) -> None:
        if self._has_strip:
            outcome = NO_OUTCOME if self.mdp is None else self.env.state.item(1)
            action = None if outcome == NO_OUTCOME else self.mdp.pair_of(outcome)[1]
            rulers.draw_actions(surface, self.geometry, action, self._cursor)
        if not self.placement.is_placed[self.state]:
            return
        x, y = self.cells_of(self.state)
        centre, radius = self.centre((x, y)), self.mark_size * 0.3
        if self._is_hazard(x, y):
            paint.draw_cross(surface, centre, self.mark_size / 4)
            return
        pygame.draw.aacircle(surface, paint.PANEL, centre, radius + 2)
        pygame.draw.aacircle(surface, paint.AGENT, centre, radius)
        for side in (-1, 1):
            eye = centre + pygame.Vector2(0.38 * side, -0.2) * radius
            pygame.draw.aacircle(surface, paint.INK, eye, radius * 0.28)
            pygame.draw.aacircle(surface, paint.PANEL, eye, radius * 0.13)

    def _read_geometry(self) -> None:
        self.mdp: Any = getattr(self.env, "mdp", None)
        self._stated = self.env.geometry
        self.placement = place(self.env, self.mdp)
        self.geometry, self.kinds = self.placement.geometry, self.placement.geometry.kinds()
        self._panel = self.placement.panel[self.state]

    def _notice_changes(self) -> None:
        """An env may change its map, and the agent its panel."""
        if self.env.geometry is not self._stated or getattr(self.env, "mdp", None) is not self.mdp:
            self._read_geometry()
            self.trail.clear()
            self.redraw_background()
        elif self._panel != (panel := self.placement.panel[self.state]):
            self._panel = panel
            self.redraw_background()

    def _is_hazard(self, x: int, y: int) -> bool:
        return bool(self.kinds["hazard"][y : y + 1, x : x + 1].any())

    def _in_panel(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The x, y and row of those states that are in the agent's panel."""
        states = states[self.placement.panel[states] == self._panel]
        return *self.cells_of(states), self.placement.rows[states]

    def _title(self, name: str) -> str:
        return f"{name} {self.geometry.shown_as}"

    def _colour_values(self, colours: np.ndarray) -> pygame.Surface:
        x, y, rows = self._in_panel(self.placement.shown)
        colours[y, x], key = legend.heat_map(self._title("Value"), self.overlays["values"][rows])
        return key

    def _colour_visits(self, colours: np.ndarray) -> pygame.Surface:
        x, y, rows = self._in_panel(np.flatnonzero(self.placement.acts & self.placement.is_placed))
        visits = np.zeros(self.geometry.shape)
        np.add.at(visits, (y, x), self.overlays["visits"][rows])
        seen = visits > 0
        colours[seen], key = legend.heat_map("Visits (log scale)", visits[seen], logarithmic=True)
        return key

    def _draw_policy(self, surface: pygame.Surface, colours: np.ndarray) -> pygame.Surface:
        """An arrow or a name in each cell, or just a colour where there is no room for more."""
        geometry, title = self.geometry, self._title(self.geometry.action_label)
        x, y, rows = self._in_panel(self.placement.shown)
        actions = self.overlays["policy"][rows].astype(int) - self.env.action_space.start
        pairs = zip(geometry.moves, geometry.action_names, strict=True)
        marks = [_ARROWS.get(move, (name[:6], paint.INK)) for move, name in pairs]
        if geometry.has_arrows:
            key = legend.symbol_legend(title, dict(v for v in _ARROWS.values() if v in marks))
            if self.cell_size < _DETAILED_CELL:
                colours[y, x] = np.array([colour for _, colour in marks])[actions]
        elif geometry.has_numeric_actions:
            colours[y, x], key = legend.heat_map(title, np.array(geometry.actions)[actions])
        else:
            key = legend.symbol_legend(title, {})
        self._draw_board(surface, colours)
        for *cell, action in zip(x, y, actions, strict=True):
            text, colour = marks[action]
            size = round(
                min(self.cell_size * 0.9, 30) / max(1, len(text) * 0.55, 2 * text.isascii())
            )
            if self.cell_size >= _DETAILED_CELL and size > 6:
                ink = paint.PANEL if colours[cell[1], cell[0], 1] > 150 else colour
                paint.stamp(surface, paint.text(text, ink, size), self.centre(cell))
        return key

    def _draw_board(self, surface: pygame.Surface, colours: np.ndarray) -> None:
        stride = colours.shape[1] // (2 * self.board.width) + 1  # pygame scales nothing very wide
        upright = np.ascontiguousarray(colours[:: -1 if self.geometry.y_up else 1, ::stride])
        surface.blit(
            pygame.transform.scale(paint.surface_over(upright), self.board.size), self.board
        )
        if self.cell_size >= _DETAILED_CELL:
            self._draw_details(surface)
            return
        for kind in ("start", "goal"):  # enlarged, since such small cells are hard to find
            for square in self.squares(self.kinds[kind]):
                surface.fill(self.colours[kind], square.inflate(4, 4))

    def _draw_details(self, surface: pygame.Surface) -> None:
        seam = pygame.Surface(self.cell, pygame.SRCALPHA)
        pygame.draw.rect(seam, (0, 0, 0, 22), seam.get_rect(), 1)
        surface.fblits((seam, square.topleft) for square in self.squares(~self.kinds["wall"]))
        chequers = np.indices((4, 4) if self.cell_size >= 32 else (2, 2)).sum(axis=0) % 2
        flag = np.array([paint.INK, paint.PANEL], np.uint8)[chequers]
        tile = pygame.transform.scale(paint.surface_over(flag), seam.size)
        for square, symbol in zip(
            self.squares(self.kinds["goal"]), self.geometry.symbols[self.kinds["goal"]], strict=True
        ):
            if self.geometry.labels.get(symbol, symbol) in ("F", "G"):
                surface.blit(tile, square)
            else:  # it has a text of its own, which a flag would drown
                surface.fill((36, 150, 96), square.inflate(-2, -2))
        self.decorate(surface)
