"""Cliff walking, as a gridworld."""

import functools

from gym_rlsuite.grids.grid import Grid
from gym_rlsuite.gridworld.model import Rules, gridworld_mdp, idle_cells
from gym_rlsuite.mdp import FiniteMDP

STEP_REWARD, FALL_REWARD = -1.0, -100.0

RULES = {
    "terminal": Rules((("F", 50.0), ("C", FALL_REWARD)), STEP_REWARD, goals="F", terminals="FC"),
    "classic": Rules((("C", FALL_REWARD),), STEP_REWARD, goals="F", terminals="F", restarts="C"),
}


@functools.lru_cache(maxsize=4)
def cliff_mdp(grid: Grid, rules: Rules) -> FiniteMDP:
    grid.require_route(from_every_start=True)
    is_shut_in = ~grid.leads_to_finish.ravel()
    return gridworld_mdp(grid, rules, idle_cells(grid, rules) | is_shut_in)
