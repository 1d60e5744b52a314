"""The one TD learner. Its rule values the next state, and its credit updates the earlier ones."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.learner import BAD_OBSERVATION, DIVERGED
from rlsuite_agents.td.credit import Backup, Credit
from rlsuite_agents.td.exploration import Explorer, Mask
from rlsuite_agents.td.history import History
from rlsuite_agents.td.values import Values

UNDECIDED = -1


class Rule(Protocol):
    def look_ahead(self, q: np.ndarray, mask: Mask, explorer: Explorer) -> tuple[float, int]:
        """The next state's value, and the next action if that value commits to one."""

    def follows(self, q: np.ndarray, mask: Mask, action: int) -> bool:
        """Whether the policy being learned would take `action`, so that a return may go on."""


@kernel_methods
class TDLearner(NamedTuple):
    rule: Rule
    credit: Credit
    values: Values
    explorer: Explorer
    history: History
    gamma: float

    def start(self, env: int, observation: Any, mask: Mask) -> int:
        slot = self.history.slot(env, 0)
        if not self.values.remember(slot, observation, mask):
            return BAD_OBSERVATION
        action = self.explorer.choose(self.values.at(slot), mask)
        self.history.actions[slot] = action
        return action

    def step(
        self,
        env: int,
        reward: float,
        observation: Any,
        mask: Mask,
        terminated: bool,
        truncated: bool,
    ) -> int:
        values, clock, ended = self.values, self.explorer.clock, terminated or truncated
        slot = self.history.advance(env, reward)
        next_value, action = 0.0, UNDECIDED
        if not terminated:  # a time limit is no ending: the next state still has its value
            if not values.remember(slot, observation, mask):
                return BAD_OBSERVATION
            next_value, action = self.rule.look_ahead(values.at(slot), mask, self.explorer)

        rate = clock.learning_rate()
        backup = Backup(values, self.history, env, self.gamma, terminated, next_value, rate)
        if not self.credit.assign(backup):
            return DIVERGED
        clock.tick(ended)

        goes_on = not ended
        if ended:
            action = 0
        elif action == UNDECIDED:
            q = values.at(slot)
            action = self.explorer.choose(q, mask)
            goes_on = self.rule.follows(q, mask, action)
        self.history.actions[slot] = action
        return action if goes_on or self.credit.cut(backup) else DIVERGED
