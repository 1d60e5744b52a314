"""Both mazes as cells: one for each point of the lattice."""

import numpy as np

from gym_rlsuite.geometry import Geometry
from gym_rlsuite.maze.dynamics import GOAL_RADIUS, STEP_LENGTH, Maze
from gym_rlsuite.maze.lattice import Lattice


def outline_of(maze: Maze) -> np.ndarray:
    """The corners of the walls, once round."""
    floor = [(x, bottom) for left, bottom, right, _ in maze.rooms for x in (left, right)]
    ceiling = [(x, top) for left, _, right, top in maze.rooms for x in (left, right)]
    return np.array(floor + ceiling[::-1] + floor[:1])


def maze_geometry(maze: Maze, lattice: Lattice, actions: list[str]) -> Geometry:
    corner = lattice.positions.min(axis=0) - STEP_LENGTH  # a cell of rock all round
    cells = np.rint((lattice.positions - corner) / STEP_LENGTH).astype(int)
    width, height = cells.max(axis=0) + 2
    symbols = np.full((height, width), "#")
    symbols[cells[:, 1], cells[:, 0]] = np.where(lattice.distance > GOAL_RADIUS, ".", "G")
    symbols[cells[0, 1], cells[0, 0]] = "S"
    return Geometry.plane(
        ("y", corner[1] + STEP_LENGTH * np.arange(height)),
        ("x", corner[0] + STEP_LENGTH * np.arange(width)),
        symbols=symbols,
        actions=actions,
        cells=cells,
        walls=[outline_of(maze)],
        parts=dict(zip("xy", lattice.positions.T, strict=True)),
    )
