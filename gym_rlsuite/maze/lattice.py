"""The positions that four moves can reach, and their exact model."""

import dataclasses
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite.jit import compiled
from gym_rlsuite.maze.dynamics import (
    GOAL_RADIUS,
    MOVES,
    STEP_LENGTH,
    Maze,
    distance_to,
    is_clear,
    outcome_at,
)
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.outcomes import mdp_of_outcomes

_REACH = round(1 / STEP_LENGTH)
"""No point of the unit square is more moves than this from the start, along either axis."""


class Lattice(NamedTuple):
    """A row per state, in breadth-first order from the start. A goal state leads to itself."""

    positions: np.ndarray
    next_state: np.ndarray
    distance: np.ndarray
    moves_from_start: np.ndarray

    @property
    def fewest_moves(self) -> float:
        """The length of the shortest way to the goal; infinite if there is none."""
        return self.moves_from_start[self.distance <= GOAL_RADIUS].min(initial=np.inf)


def explore(maze: Maze) -> Lattice:
    side = 2 * _REACH + 1
    cells = np.zeros((side * side, 2), np.int64)
    next_state = np.zeros((side * side, len(MOVES)), np.int64)
    moves_from_start = np.zeros(side * side)
    count = _search(maze, np.full((side, side), -1), cells, next_state, moves_from_start)
    positions = maze.start + STEP_LENGTH * cells[:count]
    distance = distance_to(maze.goal, *positions.T)
    return Lattice(positions, next_state[:count], np.asarray(distance), moves_from_start[:count])


@compiled
def _search(
    maze: Maze,
    state_at: np.ndarray,
    cells: np.ndarray,
    next_state: np.ndarray,
    moves_from_start: np.ndarray,
) -> int:
    """Fill in the arrays, where a cell counts moves from the start, and return the states found."""
    state_at[_REACH, _REACH] = 0
    state, count = 0, 1
    while state < count:
        x, y = maze.start
        x, y = x + STEP_LENGTH * cells[state, 0], y + STEP_LENGTH * cells[state, 1]
        has_arrived = distance_to(maze.goal, x, y) <= GOAL_RADIUS
        for action, (across, up) in enumerate(MOVES):
            column, row = cells[state, 0], cells[state, 1]
            to_x, to_y = x + STEP_LENGTH * across, y + STEP_LENGTH * up
            if not has_arrived and is_clear(maze.rooms, x, y, to_x, to_y):
                column, row = column + across, row + up
            if state_at[_REACH + column, _REACH + row] < 0:
                state_at[_REACH + column, _REACH + row] = count
                cells[count, 0], cells[count, 1] = column, row
                moves_from_start[count] = moves_from_start[state] + 1
                count += 1
            next_state[state, action] = state_at[_REACH + column, _REACH + row]
        state += 1
    return count


def lattice_mdp(lattice: Lattice, pays_distance: bool) -> FiniteMDP:
    outcomes = [outcome_at(distance, pays_distance) for distance in lattice.distance.tolist()]
    reward, arrived = map(np.array, zip(*outcomes, strict=True))
    following, is_start = lattice.next_state[..., None], np.arange(len(arrived)) == 0
    reward, ends = np.where(arrived[:, None, None], 0.0, reward[following]), arrived[following]
    mdp = mdp_of_outcomes(1.0, following, reward, ends, ends, start=is_start)
    return dataclasses.replace(mdp, observations=lattice.positions, observation_space=unit_square())


def unit_square() -> spaces.Box:
    return spaces.Box(0.0, 1.0, (2,), np.float32)
