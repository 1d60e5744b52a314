"""The rules of both mazes. Free space is `rooms`: rows of (left, bottom, right, top), y upwards."""

import math
from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel, kernel_methods
from gym_rlsuite.streams import Stream

STEP_LENGTH = 0.02
GOAL_RADIUS = 0.03
MOVES = ((1, 0), (0, 1), (-1, 0), (0, -1))
"""Right, up, left, down."""


class Maze(NamedTuple):
    """A chain of rectangles, each beginning where the last one ends."""

    rooms: np.ndarray
    start: tuple[float, float]
    goal: tuple[float, float]


@kernel
def is_clear(rooms: np.ndarray, x: float, y: float, to_x: float, to_y: float) -> bool:
    """Whether a segment touches no wall."""
    if to_x < x:
        x, y, to_x, to_y = to_x, to_y, x, y
    if x <= rooms[0, 0] or to_x >= rooms[-1, 2]:
        return False
    slope = (to_y - y) / (to_x - x) if to_x > x else 0.0
    # A point on the line between two rooms is tested against both, which leaves only their door.
    for room in range(len(rooms)):
        left, bottom, right, top = rooms[room, 0], rooms[room, 1], rooms[room, 2], rooms[room, 3]
        if x <= right and left <= to_x:
            enters = y + slope * max(left - x, 0.0)
            leaves = to_y - slope * max(to_x - right, 0.0)
            if not (bottom < enters < top and bottom < leaves < top):
                return False
    return True


@kernel
def distance_to(goal: tuple[float, float], x: float, y: float) -> float:
    """Works on arrays of positions too, and gives the same bits."""
    across, up = goal[0] - x, goal[1] - y
    return np.sqrt(across * across + up * up)


@kernel
def outcome_at(distance: float, pays_distance: bool) -> tuple[float, bool]:
    """The reward for a step that ends this far from the goal, and whether it has arrived."""
    return -distance if pays_distance else -1.0, distance <= GOAL_RADIUS


@kernel_methods
class ContinuousMazeDynamics(NamedTuple):
    """The state vector is (x, y)."""

    maze: Maze
    pays_distance: bool

    def reset(self, state: np.ndarray, stream: Stream) -> None:
        state[0], state[1] = self.maze.start

    def step(
        self, state: np.ndarray, action: np.ndarray, stream: Stream
    ) -> tuple[float, bool, bool]:
        scale = STEP_LENGTH / max(1.0, math.sqrt(action[0] * action[0] + action[1] * action[1]))
        x, y = state[0] + scale * action[0], state[1] + scale * action[1]
        if is_clear(self.maze.rooms, state[0], state[1], x, y):
            state[0], state[1] = x, y
        distance = distance_to(self.maze.goal, state[0], state[1])
        reward, arrived = outcome_at(distance, self.pays_distance)
        return reward, arrived, arrived

    def observe(self, state: np.ndarray, out: np.ndarray) -> np.ndarray:
        out[0], out[1] = state[0], state[1]
        return out

    def action_mask(self, state: np.ndarray) -> None:
        return None
