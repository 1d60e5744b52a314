"""Draws the cliff, and the walker with its trail and falls."""

from collections.abc import Mapping
from typing import Any, ClassVar

import pygame

from gym_rlsuite.cliff.model import DIRECTIONS, FALL_REWARD, MOVES, neighbours
from gym_rlsuite.grids.grid import CLIFF, FINISH, FREE, START, WALL
from gym_rlsuite.grids.viewer import GridViewer, Move
from gym_rlsuite.rendering import paint
from gym_rlsuite.rendering.controls import Direction

_ROCK = (112, 84, 62)
_RIM = [(0, 0), (1, 0), (1, 0.2), (0.82, 0.38), (0.64, 0.2), (0.42, 0.46), (0.2, 0.22), (0, 0.2)]


class CliffViewer(GridViewer):
    key_map: ClassVar[Mapping[Direction, int]] = {
        (dx, dy): action for action, (dx, dy) in enumerate(MOVES.tolist())
    }
    colours: ClassVar[Mapping[int, paint.Colour]] = {
        WALL: (104, 110, 124),
        FREE: (44, 88, 66),
        START: (62, 112, 178),
        FINISH: paint.INK,
        CLIFF: (8, 8, 12),
    }

    def __init__(self, env: Any) -> None:
        super().__init__(env, env.map)
        self._neighbours = neighbours(env.map)

    def cells_of(self, states: Any) -> tuple[Any, Any]:
        return states % self.grid.width, states // self.grid.width

    def move_of(self, outcome: int) -> Move:
        state, action = self.mdp.pair_of(outcome)
        start, end = self.cells_of(state), int(self.mdp.next_state[outcome])
        if self.mdp.reward[outcome] != FALL_REWARD:
            return Move(start, self.cells_of(end))
        if not self.mdp.terminated[outcome]:  # back at the start, so find the cliff that did it
            tried = self._neighbours[state, DIRECTIONS[action]].tolist()
            end = next(cell for cell in tried if self.cells.flat[cell] == CLIFF)
        return Move(start, self.cells_of(end), self.cells_of(end))

    def decorate(self, surface: pygame.Surface) -> None:
        """A rock face wherever ground stands above the drop."""
        is_rim = self.cells == CLIFF
        is_rim[1:] &= self.cells[:-1] != CLIFF
        for square in self.squares(is_rim):
            corners = [
                pygame.Vector2(corner) * (square.width - 1) + square.topleft for corner in _RIM
            ]
            paint.draw_polygon(surface, _ROCK, corners)

    def draw_agent(self, surface: pygame.Surface) -> None:
        x, y = self.cells_of(self.env.state.item(0))
        if self.cells[y, x] == CLIFF:
            paint.draw_cross(surface, self.centre((x, y)), self.mark_size / 4)
            return
        centre, radius = self.centre((x, y)), self.mark_size * 0.3
        pygame.draw.aacircle(surface, paint.PANEL, centre, radius + 2)
        pygame.draw.aacircle(surface, paint.AGENT, centre, radius)
        for side in (-1, 1):
            eye = centre + pygame.Vector2(0.38 * side, -0.2) * radius
            pygame.draw.aacircle(surface, paint.INK, eye, radius * 0.28)
            pygame.draw.aacircle(surface, paint.PANEL, eye, radius * 0.13)
