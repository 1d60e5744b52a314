"""How the car moves: the rules of one step, before any random failure."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.grids.grid import FINISH, WALL
from gym_rlsuite.jit import kernel

N_ACTIONS = 9
COAST = 4
"""The action that leaves the velocity alone, and what a failed acceleration amounts to."""


class RaceCar(NamedTuple):
    x: int
    y: int
    vx: int
    vy: int


class Limits(NamedTuple):
    max_speed: int
    forward_only: bool


@kernel
def accelerate(car: RaceCar, action: int, limits: Limits) -> RaceCar:
    """Going forward only, the velocity points up and right, and the car cannot come to rest."""
    backward = 0 if limits.forward_only else limits.max_speed
    vx = max(-backward, min(car.vx + action // 3 - 1, limits.max_speed))
    vy = max(-limits.max_speed, min(car.vy + action % 3 - 1, backward))
    return car if limits.forward_only and vx == vy == 0 else RaceCar(car.x, car.y, vx, vy)


@kernel
def drive(cells: np.ndarray, car: RaceCar) -> tuple[RaceCar, bool]:
    """Move by the velocity, cell by cell. Returns the car at the end, and whether it crashed."""
    x, y, vx, vy = car
    step_x, step_y = (1 if vx > 0 else -1), (1 if vy > 0 else -1)
    # The path crosses its k-th column border at time (2k - 1) / (2 |vx|), and row borders likewise.
    # `lead` compares the next two such times in whole numbers, so that a corner is met exactly.
    lead = abs(vx) - abs(vy)
    while (x != car.x + vx or y != car.y + vy) and cells[y, x] != FINISH:
        next_x, next_y = x + step_x * (lead >= 0), y + step_y * (lead <= 0)
        is_squeezed = lead == 0 and is_wall(cells, next_x, y) and is_wall(cells, x, next_y)
        if is_squeezed or is_wall(cells, next_x, next_y):
            return RaceCar(x, y, 0, 0), True
        lead += 2 * (abs(vx) * (lead <= 0) - abs(vy) * (lead >= 0))
        x, y = next_x, next_y
    return RaceCar(x, y, vx, vy), False


@kernel
def is_wall(cells: np.ndarray, x: int, y: int) -> bool:
    return not (0 <= y < cells.shape[0] and 0 <= x < cells.shape[1]) or cells[y, x] == WALL
