"""The rules of a gridworld, written out as a `FiniteMDP` whose states are the cells."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.dynamics import RESTART
from gym_rlsuite.geometry import COMPASS, DIRECTIONS, KING
from gym_rlsuite.grids.grid import START, WALL, Grid
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.outcomes import mdp_of_outcomes, merged


class Rules(NamedTuple):
    """`GridworldEnv` explains them. Pairs stand for its dicts, so that models can be cached."""

    rewards: tuple[tuple[str, float], ...]
    step_reward: float
    goals: str  # the terminals that are a success
    terminals: str
    restarts: str = ""
    slip: float = 0.0
    bump_reward: float | None = None
    pay_on_exit: bool = False
    jumps: tuple[tuple[str, tuple[int, int]], ...] = ()
    wind: tuple[int, ...] = (0,)
    random_wind: bool = False
    king_moves: bool = False

    @property
    def actions(self) -> tuple[str, ...]:
        return KING if self.king_moves else COMPASS


def cells_with(grid: Grid, symbols: str) -> np.ndarray:
    """By cell, whether it has one of these symbols."""
    return np.isin(grid.cells.ravel(), list(symbols.encode()))


def idle_cells(grid: Grid, rules: Rules) -> np.ndarray:
    """The cells from which no step is ever taken."""
    return cells_with(grid, "#" + rules.restarts + ("" if rules.pay_on_exit else rules.terminals))


class Moves(NamedTuple):
    """By cell, action and outcome: as aimed or slipping to either side, at each wind strength."""

    probability: np.ndarray
    target: np.ndarray
    is_blocked: np.ndarray


def moves_on(grid: Grid, rules: Rules) -> Moves:
    cell = np.arange(grid.cells.size)[:, None, None]
    y, x = np.divmod(cell, grid.width)
    gusts = [0, -1, 1] if rules.random_wind else [0]
    aims = [DIRECTIONS[name] for name in rules.actions]
    ways = np.array([[(dx, dy), (dy, -dx), (-dy, dx)] * len(gusts) for dx, dy in aims])
    wind = np.broadcast_to(rules.wind, grid.width)[x]
    dx, dy = ways[..., 0], ways[..., 1] - wind - (wind != 0) * np.repeat(gusts, 3)
    # Cell by cell, so that the wind carries nobody through a wall.
    for step in range(max(np.abs(dy).max(), 1)):
        next_x = np.clip(x + dx * (step == 0), 0, grid.width - 1)
        next_y = np.clip(y + np.sign(dy) * (np.abs(dy) > step), 0, grid.height - 1)
        is_wall = grid.cells[next_y, next_x] == WALL
        x, y = np.where(is_wall, x, next_x), np.where(is_wall, y, next_y)
    target, slip = y * grid.width + x, rules.slip
    probability = np.tile([1 - slip, slip / 2, slip / 2], len(gusts)) / len(gusts)
    return Moves(probability, target, (target == cell) & ((dx != 0) | (dy != 0)))


def gridworld_mdp(grid: Grid, rules: Rules, is_idle: np.ndarray) -> FiniteMDP:
    """An idle cell is a state all the same, in which any action ends the episode at no reward."""
    cell, rewards = np.arange(grid.cells.size), np.full(grid.cells.size, rules.step_reward)
    for symbol, symbol_reward in rules.rewards:
        rewards[cells_with(grid, symbol)] = symbol_reward
    is_exit = cells_with(grid, rules.terminals * rules.pay_on_exit)
    pays_on_leaving = is_exit | cells_with(grid, "".join(dict(rules.jumps)))

    # These arrays are indexed [cell, action, outcome].
    probability, next_state, is_blocked = moves_on(grid, rules)
    reward = np.where(pays_on_leaving, rules.step_reward, rewards)[next_state]
    if rules.bump_reward is not None:
        reward[is_blocked] = rules.bump_reward
    reward[pays_on_leaving] = rewards[pays_on_leaving, None, None]
    for symbol, (row, column) in rules.jumps:
        next_state[cells_with(grid, symbol)] = row * grid.width + column
    terminated = (cells_with(grid, rules.terminals) & ~is_exit)[next_state]
    ends = is_exit | is_idle
    next_state[ends], terminated[ends], reward[is_idle] = cell[ends, None, None], True, 0.0
    success = terminated & cells_with(grid, rules.goals)[next_state]

    start = grid.cells.ravel() == START
    if not start.any():
        start = ~cells_with(grid, "#" + rules.restarts + rules.terminals)
    if not start.any():
        raise grid.error("the grid has no cell to start in")
    restarts = cells_with(grid, rules.restarts)[next_state] & ~terminated
    next_state[restarts] = start.argmax() if start.sum() == 1 else RESTART
    probability = merged(probability, next_state, reward)
    return mdp_of_outcomes(probability, next_state, reward, terminated, success, start=start)
