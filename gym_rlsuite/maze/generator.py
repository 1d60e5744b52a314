"""Draws a maze from a seed."""

import numpy as np

from gym_rlsuite.maze.dynamics import Maze
from gym_rlsuite.maze.lattice import explore

MOST_MOVES = 90
LEAST_DOOR = 0.05

Room = tuple[float, float, float, float]


def generate(seed: int) -> Maze:
    """The first draw that fits the unit square and that four moves can solve in time."""
    rng = np.random.default_rng(seed)
    while True:
        maze = _draw(rng)
        fits = maze.rooms.min() >= 0 and maze.rooms.max() <= 1
        if fits and explore(maze).fewest_moves <= MOST_MOVES:
            return maze


def _draw(rng: np.random.Generator) -> Maze:
    start_y = rng.uniform(0.05, 0.95)
    bottom, top = start_y - rng.uniform(0.1, 0.2), start_y + rng.uniform(0.1, 0.2)
    rooms: list[Room] = [(0.02, bottom, 0.02 + rng.uniform(0.03, 0.1), top)]
    while rooms[-1][2] < 0.8:
        right, height = rooms[-1][2] + rng.uniform(0.03, 0.1), rng.uniform(0.05, 0.4)
        # The larger of two offsets makes the path wind.
        offset = max(rng.uniform(-1, 1), rng.uniform(-1, 1), key=abs)
        rooms.append(_room_after(rooms[-1], right, height, offset))
    rooms.append(_room_after(rooms[-1], 0.98, rng.uniform(0.05, 0.15), rng.uniform(-1, 1)))
    _, bottom, _, top = rooms[-1]
    return Maze(np.array(rooms), (0.05, start_y), (0.95, rng.uniform(bottom + 0.01, top - 0.01)))


def _room_after(neighbour: Room, right: float, height: float, offset: float) -> Room:
    """An offset of -1 or 1 puts the room as low or as high as still leaves a door."""
    _, bottom, left, top = neighbour
    play = (top - bottom + height) / 2 - LEAST_DOOR
    middle = (bottom + top) / 2 + offset * play
    return left, middle - height / 2, right, middle + height / 2
