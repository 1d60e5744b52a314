"""Runs a user's plain-Python update on the same exploration and schedules as ours."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.jit import compiled
from rlsuite_agents.core.learner import DIVERGED
from rlsuite_agents.tabular.policy import Table
from rlsuite_agents.td.exploration import Explorer, Mask
from rlsuite_agents.td.history import History


class Transition(NamedTuple):
    """What `update` is given. States are rows of `q_table`, and actions are its columns."""

    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool
    """The next state has no future. At a time limit this is False and `truncated` is True."""
    truncated: bool
    step_size: float
    next_q: np.ndarray
    """The next state's action values, with minus infinity for masked actions."""
    choose_next: Callable[[], int]
    """Picks the next action now, by exploring. Return it from `update` to have it played."""
    env: int


@compiled
def _choose(explorer: Explorer, q: np.ndarray) -> int:
    return explorer.choose(q, None)


@compiled
def _step_size(explorer: Explorer, table: Table, slot: int, action: int) -> float:
    table.visit(slot, action)
    return explorer.clock.learning_rate() * table.step_size(table.rows[slot], action)


@compiled
def _tick(explorer: Explorer, ended: bool) -> None:
    explorer.clock.tick(ended)


class OwnRule:
    def __init__(
        self,
        update: Callable[[Transition], int | None],
        table: Table,
        explorer: Explorer,
        history: History,
    ) -> None:
        self.update, self.table, self.explorer, self.actions = (
            update,
            table,
            explorer,
            history.actions,
        )
        self.choose = _choose.specialise(explorer, table.weights[0])
        self.step_size = _step_size.specialise(explorer, table, 0, 0)
        self.tick = _tick.specialise(explorer, False)

    def start(self, env: int, row: int, mask: Mask) -> int:
        return self._play(env, row, mask, None)

    def step(
        self, env: int, reward: float, row: int, mask: Mask, terminated: bool, truncated: bool
    ) -> int:
        state, action = self.table.rows.item(env), self.actions.item(env)
        size, next_q = self.step_size(self.explorer, self.table, env, action), self._q(row, mask)

        def choose_next() -> int:
            return 0 if terminated else self.choose(self.explorer, next_q)

        before = self.table.weights.item(state, action)
        ending = terminated, truncated
        step = Transition(
            state, action, float(reward), row, *ending, size, next_q, choose_next, env
        )
        next_action = self.update(step)
        if not math.isfinite(self.table.weights.item(state, action)):
            self.table.weights[state, action] = before
            return DIVERGED
        self.tick(self.explorer, terminated or truncated)
        return 0 if terminated or truncated else self._play(env, row, mask, next_action)

    def _play(self, env: int, row: int, mask: Mask, action: int | None) -> int:
        q = self._q(row, mask)
        if action is None:
            action = self.choose(self.explorer, q)
        else:
            action = checks.integer("The action that update returns", action, 0, len(q) - 1)
        self.table.remember(env, row, mask)
        self.actions[env] = action
        return action

    def _q(self, row: int, mask: Mask) -> np.ndarray:
        q = self.table.weights[row]
        return q.copy() if mask is None else np.where(mask, q, -np.inf)
