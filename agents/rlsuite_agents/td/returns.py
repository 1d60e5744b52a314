"""Credit by whole returns: Monte Carlo's, on-policy or off, and the offline lambda-return."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel, kernel_methods
from rlsuite_agents.td.credit import Backup
from rlsuite_agents.td.episodes import Episodes
from rlsuite_agents.td.values import LARGEST_ERROR, Values, move_towards, value_of


@kernel
def move_weighted(
    backup: Backup, slot: int, action: int, target: float, ratio: float, mean_ratios: np.ndarray
) -> bool:
    """Weighted importance sampling: a step in proportion to the ratio over its running mean.

    At step sizes of 1 / visits that is the textbook's W / C. False on divergence.
    """
    values: Values = backup.values
    error = target - value_of(values, slot, action)
    if not (abs(error) < LARGEST_ERROR and ratio < np.inf):
        return False
    share = values.visit(slot, action)
    for k in range(values.n_active(slot)):
        index, amount = values.feature(slot, k)
        size = backup.rate * values.step_size(index, action)
        mean = mean_ratios[index, action]
        mean += min(size * amount * amount, 1.0) * (ratio - mean)
        mean_ratios[index, action] = mean
        if mean > 0:
            values.weights[index, action] += size * share * ratio / mean * error * amount
    return True


@kernel_methods
class OnPolicy(NamedTuple):
    def note(self, backup: Backup, time: int) -> None:
        pass

    def multiply_ratios(self, env: int, length: int) -> None:
        pass

    def move(self, backup: Backup, slot: int, action: int, target: float, time: int) -> bool:
        return move_towards(backup.values, slot, action, target, backup.rate)


@kernel_methods
class ImportanceSampling(NamedTuple):
    """Of state values (Sutton and Barto 2018, section 5.5)."""

    is_weighted: bool
    ratios: np.ndarray  # (time, env): each step's, then their products up to the end
    mean_ratios: np.ndarray  # by weight

    def note(self, backup: Backup, time: int) -> None:
        self.ratios[time, backup.env] = backup.history.ratio(backup.env, 1)

    def multiply_ratios(self, env: int, length: int) -> None:
        for time in range(length - 2, -1, -1):
            self.ratios[time, env] *= self.ratios[time + 1, env]

    def move(self, backup: Backup, slot: int, action: int, target: float, time: int) -> bool:
        ratio = self.ratios[time, backup.env]
        if self.is_weighted:
            return move_weighted(backup, slot, action, target, ratio, self.mean_ratios)
        return move_towards(backup.values, slot, action, ratio * target, backup.rate)


@kernel_methods
class WholeEpisode(NamedTuple):
    """At the episode's end each value moves towards its lambda-return. At 1 that is the return."""

    episodes: Episodes
    sampling: OnPolicy | ImportanceSampling
    trace_decay: float
    first_visit: bool  # for tables only
    is_updated: np.ndarray  # by weight; all False between episodes

    def assign(self, backup: Backup) -> bool:
        _, _, reward = backup.last_step()
        reward += backup.gamma * (1 - self.trace_decay) * backup.next_value
        time = self.episodes.add(backup.values, backup.history, backup.env, reward)
        self.sampling.note(backup, time)
        return True

    def cut(self, backup: Backup) -> bool:
        episodes, env = self.episodes, backup.env
        # The next value is not zero where a time limit cut the episode short.
        length = episodes.sum_rewards(env, backup.gamma * self.trace_decay, backup.next_value)
        self.sampling.multiply_ratios(env, length)
        slot, is_sound = backup.history.slot(env, 1), True
        for time in range(length):
            if self.first_visit:
                row, action = episodes.pairs[time, env, 0], episodes.pairs[time, env, 1]
                if self.is_updated[row, action]:
                    continue
                self.is_updated[row, action] = True
            action = episodes.recall(backup.values, slot, time, env)
            is_sound &= self.sampling.move(backup, slot, action, episodes.returns[time, env], time)
        for time in range(length * self.first_visit):
            self.is_updated[episodes.pairs[time, env, 0], episodes.pairs[time, env, 1]] = False
        return is_sound
