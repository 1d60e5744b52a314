"""The last few steps of each sub-environment."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods, unsigned
from rlsuite_agents.core.memory import Memory


@kernel_methods
class History(NamedTuple):
    """A ring of slots per sub-environment: the action taken there, and the reward it got."""

    ring: int  # a power of two
    times: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray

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

    def replace_action(self, env: int, action: int) -> None:
        self.actions[self.slot(env, 0)] = action

    def advance(self, env: int, reward: float) -> int:
        """Close the present step with its reward, and return the next one's slot."""
        self.rewards[self.slot(env, 0)] = reward
        self.times[env] += 1
        return self.slot(env, 0)
