"""Runs a user's plain-Python update on the same exploration and schedules as ours."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.jit import compiled
from rlsuite_agents.core.clock import Clock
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
def _step_size(clock: Clock, table: Table, slot: int, action: int) -> float:
    table.visit(slot, action)
    return clock.learning_rate() * table.step_size(table.rows[slot], action)


@compiled
def _tick(clock: Clock, ended: bool) -> None:
    clock.tick(ended)


class OwnRule:
    def __init__(
        self,
        update: Callable[[Transition], int | None],
        table: Table,
        explorer: Explorer,
        history: History,
    ) -> None:
        self.update, self.table, self.explorer = update, table, explorer
        self.actions, self.clock = history.actions, explorer.clock
        self.slots = [int(history.slot(env, 0)) for env in range(len(history.times))]
        self.choose: Callable[[Any, np.ndarray], int] = _choose.function
        if isinstance(explorer, Explorer):
            self.choose = _choose.specialise(explorer, table.weights[0])
        self.step_size = _step_size.specialise(self.clock, table, 0, 0)
        self.tick = _tick.specialise(self.clock, False)

    def start(self, env: int, row: int, mask: Mask) -> int:
        return self._play(env, row, mask, None)

    def step(
        self, env: int, reward: float, row: int, mask: Mask, terminated: bool, truncated: bool
    ) -> int:
        slot = self.slots[env]
        state, action = self.table.rows.item(slot), self.actions.item(slot)
        size, next_q = self.step_size(self.clock, self.table, slot, action), self._q(row, mask)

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
        self.tick(self.clock, terminated or truncated)
        return 0 if terminated or truncated else self._play(env, row, mask, next_action)

    def _play(self, env: int, row: int, mask: Mask, action: int | None) -> int:
        q = self._q(row, mask)
        if action is None:
            action = self.choose(self.explorer, q)
        else:
            action = checks.integer("The action that update returns", action, 0, len(q) - 1)
        self.table.remember(self.slots[env], row, mask)
        self.actions[self.slots[env]] = action
        return action

    def _q(self, row: int, mask: Mask) -> np.ndarray:
        q = self.table.weights[row]
        return q.copy() if mask is None else np.where(mask, q, -np.inf)
