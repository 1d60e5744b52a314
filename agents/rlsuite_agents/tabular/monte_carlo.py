"""On-policy Monte Carlo control (Sutton and Barto 2018, section 5.4)."""

from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.tabular.agent import TabularAgent
from rlsuite_agents.tabular.expected_sarsa import ExpectedSarsaRule
from rlsuite_agents.td.credit import Backup
from rlsuite_agents.td.values import move_towards

_SPARE_STEPS = 2**16


@kernel_methods
class WholeEpisode(NamedTuple):
    first_visit: bool
    lengths: np.ndarray
    pairs: np.ndarray  # (time, env, row and action)
    returns: np.ndarray  # (time, env): rewards, until the episode ends
    is_updated: np.ndarray  # by row and action; all False between episodes

    def assign(self, backup: Backup) -> bool:
        env, time = backup.env, self.lengths[backup.env]
        slot, action, reward = backup.last_step()
        self.pairs[time, env, 0], self.pairs[time, env, 1] = backup.values.rows[slot], action
        self.returns[time, env] = reward
        self.lengths[env] += 1
        return True

    def cut(self, backup: Backup) -> bool:
        table, env, length = backup.values, backup.env, self.lengths[backup.env]
        total = backup.next_value  # not zero where a time limit cut the episode short
        for time in range(length - 1, -1, -1):
            total = self.returns[time, env] + backup.gamma * total
            self.returns[time, env] = total
        slot, is_sound = backup.history.slot(env, 1), True
        for time in range(length):
            row, action = self.pairs[time, env, 0], self.pairs[time, env, 1]
            if not self.is_updated[row, action]:
                self.is_updated[row, action] = self.first_visit
                table.rows[slot] = row
                is_sound &= move_towards(table, slot, action, self.returns[time, env], backup.rate)
        for time in range(length):
            self.is_updated[self.pairs[time, env, 0], self.pairs[time, env, 1]] = False
        self.lengths[env] = 0
        return is_sound


class MonteCarlo(TabularAgent):
    """Q(s, a) moves towards the return that followed, once the episode is over.

    :param first_visit: use only the first visit of a state and action in each episode.
    :param visit_scale: lower than the TD agents', since whole returns are noisier targets.
    """

    def __init__(
        self, *args: Any, first_visit: bool = True, visit_scale: float = 5.0, **kwargs: Any
    ) -> None:
        self.first_visit = first_visit
        super().__init__(*args, visit_scale=visit_scale, **kwargs)

    def _rule_learner(self) -> Learner:
        memory = self._episode_memory
        lengths = memory.array("episode_lengths", (self.n_envs,), np.int64)
        shape = (lengths.max() + _SPARE_STEPS // self.n_envs + 1, self.n_envs)
        credit = WholeEpisode(
            self.first_visit,
            lengths,
            memory.growing("episode_pairs", (*shape, 2), np.int32),
            memory.growing("episode_returns", shape, np.float64),
            memory.array("episode_is_updated", self.q_table.shape, np.bool_),
        )
        return self._td_learner(ExpectedSarsaRule(), credit)

    def _room(self) -> float:
        return _SPARE_STEPS
