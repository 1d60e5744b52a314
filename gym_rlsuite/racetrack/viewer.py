"""Draws the track, and the car with its velocity, trail and crashes."""

import functools
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pygame

from gym_rlsuite.dynamics import NO_OUTCOME, RESTART
from gym_rlsuite.grids.grid import FINISH, START, WALL
from gym_rlsuite.racetrack.dynamics import COAST, N_ACTIONS, RaceCar, accelerate, drive
from gym_rlsuite.racetrack.env import RacetrackEnv
from gym_rlsuite.rendering import paint
from gym_rlsuite.rendering.board import BoardViewer, Move
from gym_rlsuite.rendering.controls import Direction

_KERBS = ((226, 228, 232), (206, 62, 62))
_SIDES = [(1, 0), (0, -1), (-1, 0), (0, 1)]


class RacetrackViewer(BoardViewer):
    env: RacetrackEnv
    key_help = "Arrows (two at once) or numpad accelerate   Space coast"
    colours: ClassVar[Mapping[str, paint.Colour]] = {
        **BoardViewer.colours,
        "wall": (36, 76, 58),
        "free": (62, 67, 79),
    }

    def __init__(self, env: RacetrackEnv) -> None:
        super().__init__(env)
        self.cells = env.track.cells

    def status(self) -> dict[str, str]:
        car = self._car(self.env.state[0])
        return super().status() | {"Velocity": f"({car.vx}, {car.vy})"}

    def move_of(self, outcome: int) -> Move:
        """Replays the step. A failed acceleration that ends like a working one is shown as that."""
        state, action = self.mdp.pair_of(outcome)
        has_failed = outcome > self.mdp.offsets[state * N_ACTIONS + action]
        car = accelerate(self._car(state), COAST if has_failed else action, self.env.limits)
        stopped, crashed = drive(self.cells, car)
        if not crashed:
            return Move(car[:2], stopped[:2])
        impact = pygame.Vector2(car.vx, car.vy).normalize() / 2 + stopped[:2]
        return Move(car[:2], stopped[:2], impact)

    def decorate(self, surface: pygame.Surface) -> None:
        """Kerbs, on the grass beside the road."""
        is_wall = np.pad(self.cells == WALL, 1, constant_values=True)
        depth = max(2, round(self.cell_size / 8))
        for dx, dy in _SIDES:
            has_kerb = (~is_wall & np.roll(is_wall, (-dy, -dx), (0, 1)))[1:-1, 1:-1]
            for square in self.squares(has_kerb):
                kerb = square.move(dx * depth, dy * depth)
                kerb = kerb.clip(square.move(dx * square.width, dy * square.height))
                half = (kerb.width, kerb.height // 2) if dx else (kerb.width // 2, kerb.height)
                surface.fill(_KERBS[0], kerb)
                surface.fill(_KERBS[1], (kerb.topleft, half))

    def draw_agent(self, surface: pygame.Surface) -> None:
        car = self._car(self.env.state[0])
        centre = self.centre(car[:2])
        if self.cells[car.y, car.x] != FINISH:
            ahead = self.centre((car.x + car.vx, car.y + car.vy))
            paint.draw_arrow(surface, paint.INK, centre, ahead, max(2, self.mark_size / 14))
        degrees = round(self._heading(car).angle_to((1, 0)))
        paint.stamp(surface, _car_sprite(self.mark_size, degrees), centre)

    def _car(self, state: int) -> RaceCar:
        x, y, vx, vy = self.mdp.observations[state].tolist()
        return RaceCar(x, y, vx - self.env.max_speed, vy - self.env.max_speed)

    def _heading(self, car: RaceCar) -> pygame.Vector2:
        """Along the velocity. At rest, as the car last went, or else towards open road."""
        outcome = self.env.state[1]
        if car.vx or car.vy:
            return pygame.Vector2(car.vx, car.vy)
        if outcome != NO_OUTCOME and self.mdp.next_state[outcome] != RESTART:
            previous = self._car(self.mdp.pair_of(outcome)[0])
            if previous.vx or previous.vy:
                return pygame.Vector2(previous.vx, previous.vy)
        return pygame.Vector2(max(_SIDES, key=lambda side: self._road_ahead(car, side)))

    def _road_ahead(self, car: RaceCar, side: Direction) -> tuple[bool, int]:
        stopped, _ = drive(self.cells, RaceCar(car.x, car.y, 6 * side[0], 6 * side[1]))
        distance = abs(stopped.x - car.x) + abs(stopped.y - car.y)
        return self.cells[stopped.y, stopped.x] != START, distance


@functools.lru_cache(maxsize=512)
def _car_sprite(cell_size: float, degrees: int) -> pygame.Surface:
    """A racing car, drawn large and facing right, then turned and shrunk to make it smooth."""
    car = pygame.Surface((160, 160), pygame.SRCALPHA)
    for x in (28, 102):
        pygame.draw.rect(car, paint.PANEL, (x, 40, 32, 80), border_radius=8)
    pygame.draw.rect(car, paint.INK, (8, 44, 16, 72), border_radius=4)
    pygame.draw.rect(car, paint.INK, (140, 50, 11, 60), border_radius=4)
    body = [(20, 62), (62, 50), (94, 54), (156, 73), (156, 87), (94, 106), (62, 110), (20, 98)]
    pygame.draw.polygon(car, paint.AGENT, body)
    pygame.draw.ellipse(car, paint.PANEL, (60, 66, 44, 28))
    pygame.draw.circle(car, paint.INK, (78, 80), 9)
    turned = pygame.transform.rotozoom(car, degrees, 1)
    return pygame.transform.smoothscale_by(turned, min(1.7 * cell_size, cell_size + 16) / car.width)
