"""Runs a user's `update` on the same exploration and schedules as our own rules."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.jit import Compiled, compiled, kernel_methods, unpin
from gym_rlsuite.jit.plain import Callback
from rlsuite_agents.core.learner import BAD_ACTION, DIVERGED
from rlsuite_agents.loops.feeder import bind, in_python
from rlsuite_agents.tabular.policy import Table
from rlsuite_agents.td.exploration import Explorer, Mask, allowed_value
from rlsuite_agents.td.history import History
from rlsuite_agents.td.learner import UNDECIDED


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


@kernel_methods
class AroundUpdate(NamedTuple):
    """What comes before and after a user's `update`: the step size, the clock, the next action."""

    table: Table
    explorer: Explorer
    history: History
    next_q: np.ndarray

    def before(self, env: int, row: int, mask: Mask) -> tuple[int, int, float, float]:
        """Fill `next_q`. Return the state, the action, the step size and the value so far."""
        table, slot = self.table, self.history.slot(env, 0)
        state, action = table.rows[slot], self.history.actions[slot]
        table.visit(slot, action)
        for each in range(len(self.next_q)):
            self.next_q[each] = allowed_value(table.weights[row], mask, each)
        step_size = self.explorer.clock.learning_rate() * table.step_size(state, action)
        return int(state), int(action), step_size, table.weights[state, action]

    def after(self, env: int, row: int, mask: Mask, ended: bool, old: float, action: int) -> int:
        """`old` is the value before the update, and `action` what that returned."""
        table, slot = self.table, self.history.slot(env, 0)
        if not math.isfinite(table.at(slot)[self.history.actions[slot]]):
            table.at(slot)[self.history.actions[slot]] = old
            return DIVERGED
        self.explorer.clock.tick(ended)
        return 0 if ended else self.play(env, row, mask, action)

    def play(self, env: int, row: int, mask: Mask, action: int) -> int:
        slot = self.history.slot(env, 0)
        self.table.remember(slot, row, mask)
        if action == UNDECIDED:
            action = self.explorer.choose(self.table.at(slot), mask)
        self.history.actions[slot] = action
        return action


@kernel_methods
class CompiledRule(NamedTuple):
    """A learner. `transition` and `counters` are records in the memory that `update` reads."""

    around: AroundUpdate
    update: Callback
    transition: np.ndarray
    counters: np.ndarray

    def start(self, env: int, row: int, mask: Mask) -> int:
        return self.around.play(env, row, mask, UNDECIDED)

    def step(
        self, env: int, reward: float, row: int, mask: Mask, terminated: bool, truncated: bool
    ) -> int:
        around, step, counters = self.around, self.transition[0], self.counters[0]
        step["state"], step["action"], step["step_size"], old = around.before(env, row, mask)
        step["reward"], step["next_state"], step["env"] = reward, row, env
        step["terminated"], step["truncated"] = terminated, truncated
        counters["exploration_rate"] = around.explorer.clock.exploration()
        counters["num_timesteps"] += len(around.history.times) if env == 0 else 0
        action, ended = self.update.call(), terminated or truncated
        if not UNDECIDED <= action < len(around.next_q):
            return BAD_ACTION
        counters["num_episodes"] += ended
        return around.after(env, row, mask, ended, old, action)


@compiled
def _before(around: AroundUpdate, env: int, row: int, mask: Mask) -> tuple[int, int, float, float]:
    return unpin(around).before(env, row, mask)


@compiled
def _after(
    around: AroundUpdate, env: int, row: int, mask: Mask, ended: bool, old: float, action: int
) -> int:
    return unpin(around).after(env, row, mask, ended, old, action)


@compiled
def _play(around: AroundUpdate, env: int, row: int, mask: Mask) -> int:
    return unpin(around).play(env, row, mask, UNDECIDED)


@compiled
def _choose(around: AroundUpdate, q: np.ndarray) -> int:
    return unpin(around).explorer.choose(q, None)


class PythonRule:
    """A learner for an `update` that cannot be compiled. All else still is, if it can be."""

    def __init__(self, update: Callable[[Transition], int | None], around: AroundUpdate) -> None:
        self.update, self.next_q = update, around.next_q
        entries: list[Compiled] = [_before, _after, _play, _choose]
        self.before, self.after, self.play, self.choose = (
            bind(around, *entries)
            if isinstance(around.explorer, Explorer)
            else [in_python(functools.partial(each.function, around)) for each in entries]
        )

    def start(self, env: int, row: int, mask: Mask) -> int:
        return self.play[mask is None](env, row, mask)

    def step(
        self, env: int, reward: float, row: int, mask: Mask, terminated: bool, truncated: bool
    ) -> int:
        state, action, step_size, old = self.before[mask is None](env, row, mask)
        next_q, ended = self.next_q.copy(), terminated or truncated
        choose = int if terminated else lambda: self.choose[True](next_q)
        parts = state, action, reward, row, terminated, truncated, step_size, next_q, choose, env
        chosen = self.update(tuple.__new__(Transition, parts))
        chosen = UNDECIDED if chosen is None or ended else checked_action(chosen, len(next_q))
        return self.after[mask is None](env, row, mask, ended, old, chosen)


def checked_action(action: Any, n_actions: int) -> int:
    return checks.integer("The action that update returns", action, 0, n_actions - 1)
