"""Which earlier steps a TD target corrects: the last, the n-th last, or all with a trace.

Each class has `assign`, called after every step, and `cut`, called where the return ends: at the
end of an episode, or where an off-policy rule's agent explores. Both are False on divergence.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.td.history import History
from rlsuite_agents.td.traces import Traces
from rlsuite_agents.td.values import capped, move_towards


@kernel_methods
class Backup(NamedTuple):
    """All that the update after one step needs."""

    values: Any  # `Values`; a credit for tables alone also reads their rows
    history: History
    env: int
    gamma: float
    terminated: bool
    next_value: float  # 0 if terminated
    rate: float

    def last_step(self) -> tuple[int, int, float]:
        """Its slot, action and reward."""
        slot = self.history.slot(self.env, 1)
        return slot, self.history.actions[slot], self.history.rewards[slot]

    def target(self, steps: int) -> float:
        """The return of the last `steps` steps, completed by the next state's value."""
        target = self.next_value
        for ago in range(1, steps + 1):
            target = self.history.rewards[self.history.slot(self.env, ago)] + self.gamma * target
        return target

    def correct(self, steps: int) -> bool:
        """Move the value of the action taken `steps` ago towards its return."""
        slot = self.history.slot(self.env, steps)
        action, ratio = self.history.actions[slot], self.history.ratio(self.env, steps)
        if ratio > 1 and self.history.caps_ratios:
            ratio = capped(ratio, self.values, self.values.feature(slot, 0)[0], action)
        return move_towards(self.values, slot, action, self.target(steps), self.rate * ratio)


class Credit(Protocol):
    def assign(self, backup: Backup) -> bool: ...

    def cut(self, backup: Backup) -> bool: ...


@kernel_methods
class OneStep(NamedTuple):
    def assign(self, backup: Backup) -> bool:
        return backup.correct(1)

    def cut(self, backup: Backup) -> bool:
        return True


@kernel_methods
class NStep(NamedTuple):
    """n-step returns (Sutton and Barto 2018, chapter 7)."""

    n_steps: int
    waiting: np.ndarray  # per sub-environment, the steps not yet corrected

    def assign(self, backup: Backup) -> bool:
        self.waiting[backup.env] += 1
        return self.correct_down_to(backup, self.n_steps - 1)

    def cut(self, backup: Backup) -> bool:
        return self.correct_down_to(backup, 0)

    def correct_down_to(self, backup: Backup, remaining: int) -> bool:
        while self.waiting[backup.env] > remaining:
            if not backup.correct(self.waiting[backup.env]):
                return False
            self.waiting[backup.env] -= 1
        return True


@kernel_methods
class Eligibility(NamedTuple):
    """TD(lambda)'s backward view (Sutton and Barto 2018, chapter 12)."""

    traces: Traces

    def assign(self, backup: Backup) -> bool:
        slot, action, _ = backup.last_step()
        target, ratio = backup.target(1), backup.history.ratio(backup.env, 1)
        return self.traces.learn(
            backup.env, backup.values, slot, action, target, backup.next_value, backup.rate, ratio
        )

    def cut(self, backup: Backup) -> bool:
        self.traces.clear(backup.env)
        return True
