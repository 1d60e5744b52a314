"""The rules of cliff walking, written out as a `FiniteMDP` whose states are the cells."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite.dynamics import RESTART
from gym_rlsuite.grids.grid import CLIFF, FINISH, START, WALL, Grid
from gym_rlsuite.mdp import FiniteMDP

MOVES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])
"""(dx, dy) of up, right, down and left."""
DIRECTIONS = np.array([(action, action - 1, action + 1) for action in range(4)]) % 4
"""For each action: the move that is meant, and the two that it can slip into."""
STEP_REWARD, FALL_REWARD = -1.0, -100.0


class CliffRules(NamedTuple):
    goal_reward: float
    fall_ends_episode: bool


RULES = {"terminal": CliffRules(50.0, True), "classic": CliffRules(STEP_REWARD, False)}


def neighbours(grid: Grid) -> np.ndarray:
    """The cell that each move leads to from each cell. A wall or the edge leaves it in place."""
    cell = np.arange(grid.height * grid.width)[:, None]
    x = np.clip(cell % grid.width + MOVES[:, 0], 0, grid.width - 1)
    y = np.clip(cell // grid.width + MOVES[:, 1], 0, grid.height - 1)
    return np.where(grid.cells[y, x] == WALL, cell, y * grid.width + x)


@functools.lru_cache(maxsize=4)
def cliff_mdp(grid: Grid, rules: CliffRules, slip: float) -> FiniteMDP:
    grid.require_route(from_every_start=True)
    cells = grid.cells.ravel()
    starts = np.flatnonzero(cells == START)

    # These arrays are indexed [cell, action, direction].
    next_state = neighbours(grid)[:, DIRECTIONS]
    arrives, falls = cells[next_state] == FINISH, cells[next_state] == CLIFF
    reward = np.select([arrives, falls], [rules.goal_reward, FALL_REWARD], STEP_REWARD)
    terminated = arrives | (falls & rules.fall_ends_episode)
    if not rules.fall_ends_episode:
        next_state[falls] = starts[0] if len(starts) == 1 else RESTART

    # No step is ever taken from the goal, a cliff, a wall or a cell that they shut in.
    idle = np.flatnonzero((cells == FINISH) | ~grid.leads_to_finish.ravel())
    next_state[idle], reward[idle], terminated[idle] = idle[:, None, None], 0.0, True
    arrives[idle] = (cells[idle] == FINISH)[:, None, None]

    probability = _merged([1 - slip, slip / 2, slip / 2], next_state, reward)
    occurs = probability > 0
    return FiniteMDP(
        offsets=np.append(0, np.cumsum(occurs.sum(axis=-1))),
        probability=probability[occurs],
        next_state=next_state[occurs],
        reward=reward[occurs],
        terminated=terminated[occurs],
        success=arrives[occurs],
        start=(cells == START) / len(starts),
        observations=np.arange(len(cells)),
        observation_space=spaces.Discrete(len(cells)),
    )


def _merged(chances: list[float], next_state: np.ndarray, reward: np.ndarray) -> np.ndarray:
    """Each direction's probability, with that of equal outcomes moved to the first of them."""
    probability = np.full(next_state.shape, chances)
    for first, later in itertools.combinations(range(len(chances)), 2):
        is_equal = next_state[..., first] == next_state[..., later]
        is_equal &= reward[..., first] == reward[..., later]
        probability[is_equal, first] += probability[is_equal, later]
        probability[is_equal, later] = 0
    return probability
