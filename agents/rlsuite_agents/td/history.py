"""The last few steps of each sub-environment."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel, kernel_methods, unsigned
from rlsuite_agents.core.memory import Memory


@kernel
def _entry_or_one(vector: np.ndarray | None, index: int) -> float:
    # Numba settles this test on an argument while compiling, so on-policy learning pays nothing.
    if vector is None:
        return 1.0
    return vector[index]


@kernel_methods
class History(NamedTuple):
    """A ring of slots per sub-environment: the action taken there, and the reward it got."""

    ring: int  # a power of two
    times: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    ratios: np.ndarray | None = None  # off-policy: each action's importance-sampling ratio
    caps_ratios: bool = False  # so that step sizes near 1 carry no value past its target

    @classmethod
    def create(cls, memory: Memory, n_envs: int, steps: int) -> "History":
        ring = max(1 << steps.bit_length(), len(memory.get("past_actions", ())) // n_envs)
        return cls(
            ring,
            memory.array("times", (n_envs,), np.int64),
            memory.slots("past_actions", (n_envs * ring,), np.uint32),
            memory.slots("past_rewards", (n_envs * ring,), np.float64),
        )

    def slot(self, env: int, steps_ago: int) -> int:
        return unsigned(env * self.ring + ((self.times[env] - steps_ago) & (self.ring - 1)))

    def ratio(self, env: int, steps: int) -> float:
        """The product of the last `steps` ratios."""
        product = 1.0
        for ago in range(1, steps + 1):
            product *= _entry_or_one(self.ratios, self.slot(env, ago))
        return product

    def replace_action(self, env: int, action: int) -> None:
        self.actions[self.slot(env, 0)] = action

    def advance(self, env: int, reward: float) -> int:
        """Close the present step with its reward, and return the next one's slot."""
        self.rewards[self.slot(env, 0)] = reward
        self.times[env] += 1
        return self.slot(env, 0)
