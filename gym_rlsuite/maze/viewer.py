"""Draws either maze, with the agent's trail and a map of values, actions or visits."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pygame

from gym_rlsuite.maze.dynamics import GOAL_RADIUS, MOVES, STEP_LENGTH
from gym_rlsuite.maze.geometry import outline_of
from gym_rlsuite.rendering import legend, paint
from gym_rlsuite.rendering.controls import Direction
from gym_rlsuite.rendering.viewer import Viewer

_SCALE, _MARGIN = 600, 20
_CELL = round(_SCALE * STEP_LENGTH)
_ROCK, _FLOOR, _EDGE = (33, 39, 52), (68, 78, 100), (170, 182, 208)
_START, _GOAL = (105, 175, 255), (70, 215, 130)


class MazeViewer(Viewer):
    """An overlay has an entry for each of `env.lattice.positions`."""

    size = (_SCALE + 2 * _MARGIN,) * 2
    is_real_time = True

    def position_of(self, state: np.ndarray) -> np.ndarray:
        return self.env.lattice.positions[state[0]]

    def displacements(self, policy: np.ndarray) -> np.ndarray:
        return np.array(MOVES)[policy.astype(int)]

    def status(self) -> dict[str, str]:
        return super().status() | {"To goal": f"{self.env.info()['distance']:.2f}"}

    def draw_background(self, surface: pygame.Surface) -> pygame.Surface | None:
        maze, outline = self.env.maze, list(map(_pixel, outline_of(self.env.maze)))
        surface.fill(_FLOOR)
        key = self._draw_overlay(surface)
        # The rock goes on top, with a hole in it, so that no cell of the map spills over a wall.
        rock = pygame.Surface(self.size)
        rock.fill(paint.BACKGROUND)
        pygame.draw.rect(rock, _ROCK, (_MARGIN, _MARGIN, _SCALE, _SCALE), border_radius=8)
        pygame.draw.polygon(rock, _FLOOR, outline)
        pygame.draw.lines(rock, _EDGE, True, outline, 2)
        rock.set_colorkey(_FLOOR)
        surface.blit(rock, (0, 0))
        pygame.draw.aacircle(surface, _START, _pixel(maze.start), 9, 2)
        pygame.draw.aacircle(surface, _GOAL, _pixel(maze.goal), _SCALE * GOAL_RADIUS, 2)
        pygame.draw.aacircle(surface, _GOAL, _pixel(maze.goal), 6)
        return key

    def draw_step(self, surface: pygame.Surface, before: np.ndarray, after: np.ndarray) -> None:
        start, end = self.position_of(before), self.position_of(after)
        if math.dist(start, end) < 1.01 * STEP_LENGTH:  # any farther, and steps went unseen
            paint.draw_line(surface, paint.TRAIL, _pixel(start), _pixel(end), 3)

    def draw_agent(self, surface: pygame.Surface) -> None:
        centre = _pixel(self.position_of(self.env.state))
        for colour, radius in [(paint.PANEL, 8), (paint.INK, 7), (paint.AGENT, 5)]:
            pygame.draw.aacircle(surface, colour, centre, radius)

    def _draw_overlay(self, surface: pygame.Surface) -> pygame.Surface | None:
        """Actions are drawn over the values, where there are both."""
        if self.overlay not in self.overlays:
            return None
        positions = self.env.lattice.positions
        is_shown, key = self.env.lattice.distance > GOAL_RADIUS, None
        colours = np.tile(_FLOOR, (len(positions), 1))
        if self.overlay == "visits":
            is_shown = self.overlays["visits"] > 0
            visits = self.overlays["visits"][is_shown]
            colours[is_shown], key = legend.heat_map("Visits (log scale)", visits, logarithmic=True)
        elif "values" in self.overlays:
            colours[is_shown], key = legend.heat_map("Value", self.overlays["values"][is_shown])
        # Large squares first, to fill the strip between the outermost cells and the walls.
        for side in (2 * _CELL, _CELL):
            for position, colour in zip(positions, colours.tolist(), strict=True):
                surface.fill(colour, pygame.Rect(0, 0, side, side).move_to(center=_pixel(position)))
        if self.overlay == "policy":
            moves = self.displacements(self.overlays["policy"])
            for state in np.flatnonzero(is_shown):
                _draw_pointer(surface, positions[state], moves[state], colours[state])
        return key


class ContinuousMazeViewer(MazeViewer):
    key_map: Mapping[Direction, Any] = {
        (dx, dy): np.array([dx, -dy], np.float32)
        for dx in (-1, 0, 1)
        for dy in (-1, 0, 1)
        if dx or dy
    }

    def position_of(self, state: np.ndarray) -> np.ndarray:
        return state

    def displacements(self, policy: np.ndarray) -> np.ndarray:
        return policy

    def _checked_overlay(self, name: str, array: np.ndarray) -> np.ndarray:
        shape = self.env.lattice.positions.shape[: 2 if name == "policy" else 1]
        if array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
        return array


class RandomMazeViewer(MazeViewer):
    key_map: Mapping[Direction, Any] = {(dx, -up): action for action, (dx, up) in enumerate(MOVES)}
    _start: tuple[float, float] | None = None

    def position_of(self, state: np.ndarray) -> np.ndarray:
        return state[:2]

    def frame(self) -> np.ndarray:
        if self._start != (start := self.env.maze.start):  # no two mazes share one
            self._start = start
            self.trail.clear()
            self.redraw_background()
        return super().frame()

    def _checked_overlay(self, name: str, array: np.ndarray) -> np.ndarray:
        raise ValueError("A maze that changes with each episode takes no overlays")


def _pixel(position: Any) -> pygame.Vector2:
    x, y = position
    return pygame.Vector2(round(_MARGIN + _SCALE * x), round(_MARGIN + _SCALE * (1 - y)))


def _draw_pointer(
    surface: pygame.Surface, position: np.ndarray, move: np.ndarray, ground: np.ndarray
) -> None:
    across, up = move
    if across or up:
        arrow = paint.text("→", paint.PANEL if ground[1] > 130 else paint.INK, _CELL)
        turned = pygame.transform.rotozoom(arrow, math.degrees(math.atan2(up, across)), 1)
        paint.stamp(surface, turned, _pixel(position))
