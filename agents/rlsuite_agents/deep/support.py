"""Rainbow's atoms, whose range widens to cover the discounted returns in the replay buffer.

Moving the atoms stretches and shifts all action values alike, so no choice of action changes.
The range goes by rewards alone: one that went by the network's values could chase itself.
"""

from typing import NamedTuple

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from gym_rlsuite.jit import compiled, kernel, unpin
from rlsuite_agents.deep.buffer import PrioritizedReplayBuffer
from rlsuite_agents.deep.replay import GOES_ON, TERMINATED, TRUNCATED

_SCANS_PER_BUFFER = 100  # so a step costs the same, however many the buffer holds
_HEADROOM = 0.2  # of the range, beyond a return that did not fit


class Support(NamedTuple):
    atoms: np.ndarray
    target_atoms: np.ndarray
    moves_low: bool
    moves_high: bool
    gamma: float


class Rewards(NamedTuple):
    """A buffer's rewards and endings: rings, in which the sub-environments take turns."""

    rewards: np.ndarray
    endings: np.ndarray
    n_envs: int

    @classmethod
    def oldest_first(cls, buffer: PrioritizedReplayBuffer | ReplayBuffer) -> "Rewards":
        if isinstance(buffer, PrioritizedReplayBuffer):
            added = buffer.replay.n_added()
            slots = np.arange(added - buffer.n_transitions, added) % buffer.capacity
            rewards, endings = (buffer.transitions[name][slots] for name in ("reward", "ending"))
        else:
            rows = np.arange(buffer.pos - buffer.size(), buffer.pos)
            is_cut = buffer.timeouts[rows] if hasattr(buffer, "timeouts") else False
            rewards = buffer.rewards[rows]
            endings = np.where(buffer.dones[rows], np.where(is_cut, TRUNCATED, TERMINATED), GOES_ON)
        return cls(rewards.ravel(), endings.ravel(), buffer.n_envs)


class ReturnTracker(NamedTuple):
    """`Rainbow._before_update`, for the compiled learner."""

    support: Support
    rewards: Rewards
    ledger: np.ndarray
    counts: np.ndarray
    last_scan: np.ndarray

    @compiled
    def update(self) -> None:
        support, rewards, ledger, counts, last_scan = unpin(self)
        held = ledger[0]["added"] - ledger[0]["dropped"]
        if takes_scan(counts, last_scan, held // rewards.n_envs):
            _widen(support, rewards, ledger[0]["added"], held)


@kernel
def takes_scan(counts: np.ndarray, last_scan: np.ndarray, buffer_size: int) -> bool:
    """Whether it is time to scan the buffer. If so, `last_scan` becomes now."""
    now = counts[0]["rounds"] + counts[0]["updates"]
    if counts[0]["updates"] > 0 and abs(now - last_scan[0]) * _SCANS_PER_BUFFER < buffer_size:
        return False
    last_scan[0] = now
    return True


@compiled
def widen(support: Support, rewards: Rewards) -> bool:
    """To cover the returns of rewards that come oldest first. Return whether it moved."""
    return _widen(support, rewards, len(rewards.rewards), len(rewards.rewards))


@kernel
def _widen(support: Support, steps: Rewards, end: int, count: int) -> bool:
    """By the returns from each of the `count` steps before `end`."""
    atoms, size = support.atoms, len(steps.rewards)
    low, high = np.float64(atoms[0]), np.float64(atoms[-1])
    lowest, highest = low, high
    for env in range(min(steps.n_envs, count)):
        slot, later = (end - 1 - env) % size, np.float64(0)
        for _ in range(env, count, steps.n_envs):
            # After a time limit the next episode stands in for what would have come, unless
            # there is no discount to bound their sum.
            ending = steps.endings[slot]
            stops = ending == TERMINATED or (ending == TRUNCATED and support.gamma == 1)
            later = steps.rewards[slot] + (0.0 if stops else support.gamma) * later
            lowest, highest = min(lowest, later), max(highest, later)
            slot += size - steps.n_envs if slot < steps.n_envs else -steps.n_envs
    lowest, highest = lowest if support.moves_low else low, highest if support.moves_high else high
    if lowest == low and highest == high:
        return False
    headroom = _HEADROOM * (highest - lowest)
    lowest, highest = lowest - headroom * (lowest < low), highest + headroom * (highest > high)
    for atom in range(len(atoms)):
        share = atom / (len(atoms) - 1)
        atoms[atom] = support.target_atoms[atom] = (1 - share) * lowest + share * highest
    return True
