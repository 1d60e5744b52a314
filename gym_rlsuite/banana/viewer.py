"""Draws the arena from above, and beside it what the agent observes."""

import functools
import math
from collections.abc import Mapping

import numpy as np
import pygame

from gym_rlsuite.banana.dynamics import (
    HEADING_X,
    HEADING_Y,
    RADIUS,
    TOP_SPEED,
    X,
    Y,
    bananas_of,
    to_arena_frame,
)
from gym_rlsuite.banana.env import BananaEnv
from gym_rlsuite.banana.rays import BLUE, DISTANCE, NOTHING, PER_RAY, WALL, YELLOW
from gym_rlsuite.rendering import paint
from gym_rlsuite.rendering.controls import Direction
from gym_rlsuite.rendering.viewer import Viewer

_ARENA = pygame.Rect(20, 20, 520, 520)
_PANEL = pygame.Rect(560, 20, 168, 520)
_FLOOR, _SEAM, _TRAIL = (34, 54, 50), (40, 62, 57), (120, 96, 62)
_COLOURS = {YELLOW: (255, 214, 60), WALL: (196, 202, 216), BLUE: (84, 150, 255)}
_COLOURS[NOTHING] = (78, 100, 98)
_NAMES = {YELLOW: "yellow", WALL: "wall", BLUE: "blue", NOTHING: "nothing"}
_ROW_HEIGHT, _MOST_ROWS = 40, 12


class BananaViewer(Viewer):
    env: BananaEnv
    size = (748, 560)
    key_map: Mapping[Direction, int] = {(0, -1): 0, (0, 1): 1} | {
        (dx, dy): action for dx, action in [(-1, 2), (1, 3)] for dy in (-1, 0, 1)
    }
    key_help = "Up and down drive   Left and right turn"
    is_real_time = True

    def __init__(self, env: BananaEnv) -> None:
        super().__init__(env)
        self.scale = _ARENA.width / (2 * env.arena.half_size)
        self.uses_rays = env.sensor is env.rays

    def draw_background(self, surface: pygame.Surface) -> None:
        pygame.draw.rect(surface, _COLOURS[WALL], _ARENA.inflate(6, 6), border_radius=3)
        surface.fill(_FLOOR, _ARENA)
        tile = _ARENA.width // 10
        for row, column in np.argwhere(np.indices((10, 10)).sum(axis=0) % 2):
            surface.fill(_SEAM, (_ARENA.x + tile * column, _ARENA.y + tile * row, tile, tile))
        title = "What each ray hits" if self.uses_rays else "What the agent sees"
        paint.draw_text(surface, title, _PANEL.topleft, paint.INK, 14)

    def draw_step(self, surface: pygame.Surface, before: np.ndarray, after: np.ndarray) -> None:
        start, end = self._pixel(before[X], before[Y]), self._pixel(after[X], after[Y])
        if start.distance_to(end) < 1.01 * TOP_SPEED * self.scale:  # or steps between went unseen
            paint.draw_line(surface, _TRAIL, start, end, 2)
        xs, ys = bananas_of(self.env.arena, before)
        for eaten in np.flatnonzero(xs != bananas_of(self.env.arena, after)[0]).tolist():
            centre = self._pixel(xs[eaten], ys[eaten])
            pygame.draw.aacircle(surface, _COLOURS[self._kind(eaten)], centre, 4, 1)

    def draw_agent(self, surface: pygame.Surface) -> None:
        state, radius = self.env.state, max(round(RADIUS * self.scale), 2)
        if self.uses_rays:
            self._draw_rays(surface)
        else:
            self._draw_camera(surface)
        xs, ys = bananas_of(self.env.arena, state)
        for banana, (x, y) in enumerate(zip(xs.tolist(), ys.tolist(), strict=True)):
            paint.stamp(surface, _banana(self._kind(banana), radius), self._pixel(x, y))
        centre = self._pixel(state[X], state[Y])
        nose = pygame.Vector2(state[HEADING_X], -state[HEADING_Y])
        for colour, size in [(paint.PANEL, 14), (paint.AGENT, 11)]:
            corners = [nose, nose.rotate(140), nose * -0.35, nose.rotate(-140)]
            paint.draw_polygon(surface, colour, [centre + corner * size for corner in corners])

    def _draw_rays(self, surface: pygame.Surface) -> None:
        """From the observation itself, so that the picture shows just what the agent is told."""
        rays, origin = self.env.rays, self._seen_at(0, 0)
        readings = self.env.observation()[:-2].reshape(-1, PER_RAY)
        hits = readings[:, :DISTANCE].argmax(axis=1)
        shares = np.where(hits == NOTHING, 1, readings[:, DISTANCE]).tolist()
        rows = []
        for (right, ahead), hit, share in zip(rays.directions, hits.tolist(), shares, strict=True):
            end = self._seen_at(right * share * rays.length, ahead * share * rays.length)
            pygame.draw.aaline(surface, _COLOURS[hit], origin, end)
            if hit != NOTHING:
                pygame.draw.aacircle(surface, _COLOURS[hit], end, 3)
            rows.append((round(math.degrees(math.atan2(ahead, right))) % 360, hit, share))
        for place, row in enumerate(sorted(rows, reverse=True)[:_MOST_ROWS]):
            self._draw_reading(surface, _PANEL.top + 32 + _ROW_HEIGHT * place, *row)

    def _draw_reading(
        self, surface: pygame.Surface, top: int, degrees: int, hit: int, share: float
    ) -> None:
        paint.draw_text(surface, f"{degrees}°", (_PANEL.left, top), paint.FAINT_INK)
        words = _NAMES[hit] + ("" if hit == NOTHING else f" at {share * self.env.rays.length:.0f}")
        colour = paint.FAINT_INK if hit == NOTHING else _COLOURS[hit]
        paint.draw_text(surface, words, (_PANEL.left + 42, top), colour)
        surface.fill(paint.PANEL, (_PANEL.left, top + 20, _PANEL.width, 6))
        if hit != NOTHING:
            surface.fill(colour, (_PANEL.left, top + 20, _PANEL.width * share, 6))

    def _draw_camera(self, surface: pygame.Surface) -> None:
        picture = paint.surface_over(self.env.observation())
        place = pygame.Rect(_PANEL.left, _PANEL.top + 32, _PANEL.width, _PANEL.width)
        surface.blit(pygame.transform.scale(picture, place.size), place)
        surface.set_clip(_ARENA)
        corners = [self._seen_at(*corner) for corner in self.env.camera.corners]
        pygame.draw.aalines(surface, paint.FAINT_INK, True, corners)
        surface.set_clip(None)

    def _kind(self, banana: int) -> int:
        return YELLOW if banana < self.env.arena.n_yellow else BLUE

    def _pixel(self, x: float, y: float) -> pygame.Vector2:
        return pygame.Vector2(x, -y) * self.scale + _ARENA.center

    def _seen_at(self, right: float, ahead: float) -> pygame.Vector2:
        state = self.env.state
        x, y = to_arena_frame(state, right, ahead)
        return self._pixel(state[X] + x, state[Y] + y)


@functools.cache
def _banana(kind: int, radius: int) -> pygame.Surface:
    """A banana on the faint disc that counts for eating and for rays. Drawn large, then shrunk."""
    colour, large = _COLOURS[kind], pygame.Surface((200, 200), pygame.SRCALPHA)
    large.fill((*colour, 0))
    centre = pygame.Vector2(100, 100)
    pygame.draw.circle(large, (*colour, 45), centre, 100)
    sweep = np.linspace(-1, 1, 25)
    edges = [(80 * sweep, 52 - 88 * sweep**2), (-80 * sweep, -2 - 42 * sweep**2)]
    outline = [centre + pygame.Vector2(x, y).rotate(-35) for x, y in np.hstack(edges).T]
    pygame.draw.polygon(large, colour, outline)
    return pygame.transform.smoothscale(large, (2 * radius, 2 * radius))
