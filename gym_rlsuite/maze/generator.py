"""Draws a maze, from a seed or from a stream."""

import numpy as np

from gym_rlsuite.jit import kernel
from gym_rlsuite.maze.dynamics import Maze
from gym_rlsuite.maze.lattice import explore
from gym_rlsuite.streams import Stream

MOST_MOVES = 90
MOST_ROOMS = 28  # if all are as narrow as can be
LEAST_DOOR = 0.05
START_X, GOAL_X = 0.05, 0.95


def generate(seed: int) -> Maze:
    """The first draw that four moves can solve in time."""
    stream, rooms = Stream.of(np.random.default_rng(seed)), np.zeros((MOST_ROOMS, 4))
    while True:
        count, start_y, goal_y = draw(stream, rooms)
        maze = Maze(rooms[:count], (START_X, float(start_y)), (GOAL_X, float(goal_y)))
        if explore(maze).fewest_moves <= MOST_MOVES:
            return maze


@kernel
def draw(stream: Stream, rooms: np.ndarray) -> tuple[int, float, float]:
    """Fill rooms that fit the unit square. Return their count, and the start's and goal's y."""
    while True:
        start_y = stream.between(0.05, 0.95)
        bottom, top = start_y - stream.between(0.1, 0.2), start_y + stream.between(0.1, 0.2)
        _put(rooms[0], 0.02, bottom, 0.02 + stream.between(0.03, 0.1), top)
        last = 0
        while rooms[last, 2] < 0.8:
            right, height = rooms[last, 2] + stream.between(0.03, 0.1), stream.between(0.05, 0.4)
            # The larger of two offsets makes the path wind.
            first, second = stream.between(-1, 1), stream.between(-1, 1)
            _add_room(rooms, last, right, height, second if abs(second) > abs(first) else first)
            last += 1
        _add_room(rooms, last, 0.98, stream.between(0.05, 0.15), stream.between(-1, 1))
        goal_y, fits = stream.between(rooms[last + 1, 1] + 0.01, rooms[last + 1, 3] - 0.01), True
        for room in range(last + 2):
            fits &= rooms[room, 1] >= 0 and rooms[room, 3] <= 1
        if fits:
            return last + 2, start_y, goal_y


@kernel
def _add_room(rooms: np.ndarray, last: int, right: float, height: float, offset: float) -> None:
    """An offset of -1 or 1 puts the room as low or as high as still leaves a door."""
    bottom, left, top = rooms[last, 1], rooms[last, 2], rooms[last, 3]
    play = (top - bottom + height) / 2 - LEAST_DOOR
    middle = (bottom + top) / 2 + offset * play
    _put(rooms[last + 1], left, middle - height / 2, right, middle + height / 2)


@kernel
def _put(room: np.ndarray, left: float, bottom: float, right: float, top: float) -> None:
    room[0], room[1], room[2], room[3] = left, bottom, right, top
