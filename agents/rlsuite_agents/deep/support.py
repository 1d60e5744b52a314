"""Rainbow's atoms, whose range widens to cover the discounted returns in the replay buffer.

Moving the atoms stretches and shifts all action values alike, so no choice of action changes.
The range goes by rewards alone: one that went by the network's values could chase itself.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecNormalize

from gym_rlsuite.jit import compiled, kernel, unpin
from rlsuite_agents.deep.buffer import PrioritizedReplayBuffer
from rlsuite_agents.deep.replay import TERMINATED

_RECENT_ROUNDS = 1000  # looked at before each burst of updates, and all before the first
_HEADROOM = 0.2  # of the range, beyond a return that did not fit


class Support(NamedTuple):
    atoms: np.ndarray
    target_atoms: np.ndarray
    moves_low: bool
    moves_high: bool
    gamma: float


class Steps(NamedTuple):
    """Rings, in which the sub-environments take turns."""

    rewards: np.ndarray
    endings: np.ndarray
    n_envs: int


class ReturnFollower(NamedTuple):
    """For the compiled learner, on our own buffer."""

    support: Support
    steps: Steps
    ledger: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, support: Support, buffer: Any, counts: np.ndarray) -> "ReturnFollower":
        steps = Steps(buffer.transitions["reward"], buffer.transitions["ending"], buffer.n_envs)
        return cls(support, steps, buffer.pool.ledger, counts)

    @compiled
    def follow(self) -> None:
        support, steps, ledger, counts = unpin(self)
        count = ledger[0]["added"] - ledger[0]["dropped"]
        if counts[0]["updates"] > 0:
            count = min(count, _RECENT_ROUNDS * steps.n_envs)
        _widen(support, steps, ledger[0]["added"], count)


def follow_returns(
    supports: tuple[torch.Tensor, torch.Tensor],
    options: tuple[bool, bool, float],
    buffer: Any,
    normalizer: VecNormalize | None,
    is_first: bool,
) -> None:
    """What `ReturnFollower` does, on any device and with any buffer that has SB3's arrays."""
    rewards, endings = _latest_steps(buffer, 2**62 if is_first else _RECENT_ROUNDS)
    rewards = normalizer.normalize_reward(rewards) if normalizer else rewards
    steps = Steps(rewards.astype(np.float32), endings.astype(np.int32), buffer.n_envs)
    atoms = supports[0].numpy(force=True).copy()
    if _widen_from_python(Support(atoms, atoms, *options), steps):
        for support in supports:
            support.copy_(torch.from_numpy(atoms))


def _latest_steps(buffer: Any, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(buffer, PrioritizedReplayBuffer):
        added, count = buffer.replay.n_added(), min(buffer.n_transitions, rounds * buffer.n_envs)
        latest = buffer.transitions.take(np.arange(added - count, added), mode="wrap")
        return latest["reward"], latest["ending"]
    rows = np.arange(buffer.pos - min(buffer.size(), rounds), buffer.pos)
    is_cut = buffer.timeouts[rows] if hasattr(buffer, "timeouts") else 0
    return buffer.rewards[rows].ravel(), (buffer.dones[rows] * (1 - is_cut) * TERMINATED).ravel()


@compiled
def _widen_from_python(support: Support, steps: Steps) -> bool:
    return _widen(support, steps, len(steps.rewards), len(steps.rewards))


@kernel
def _widen(support: Support, steps: Steps, end: int, count: int) -> bool:
    """By the returns from each of the `count` steps before `end`. Return whether it moved."""
    atoms, size = support.atoms, len(steps.rewards)
    low, high = np.float64(atoms[0]), np.float64(atoms[-1])
    lowest, highest = low, high
    for env in range(min(steps.n_envs, count)):
        slot, later = (end - 1 - env) % size, 0.0
        for _ in range(env, count, steps.n_envs):
            # A time limit is no ending, so the next episode stands in for what would have come.
            discount = 0.0 if steps.endings[slot] == TERMINATED else support.gamma
            later = steps.rewards[slot] + discount * later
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
