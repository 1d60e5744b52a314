"""One pull of a bandit whose rewards are normal."""

from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from gym_rlsuite.streams import Stream

_, HAS_ARMS, LAST_ARM, LAST_REWARD, MEANS = range(5)
"""Places in the state vector, after the observation. The arms' means fill the rest."""


@kernel_methods
class BanditDynamics(NamedTuple):
    means: np.ndarray
    spread: float  # of what the first reset adds to them
    noise: float
    drift: float
    observations: np.ndarray

    def reset(self, state: np.ndarray, stream: Stream) -> None:
        if not state[HAS_ARMS]:
            for arm in range(len(self.means)):
                state[MEANS + arm] = self.means[arm] + self.spread * stream.normal()
            state[HAS_ARMS], state[LAST_ARM] = 1, -1

    def step(self, state: np.ndarray, action: int, stream: Stream) -> tuple[float, bool, bool]:
        mean, is_best = state[MEANS + action], True
        reward = mean + self.noise * stream.normal()
        for place in range(MEANS, len(state)):
            is_best &= mean >= state[place]
            if self.drift:
                state[place] += self.drift * stream.normal()
        state[LAST_ARM], state[LAST_REWARD] = action, reward
        return reward, True, is_best

    def observe(self, state: np.ndarray, out: np.ndarray) -> Any:
        return self.observations[0]

    def action_mask(self, state: np.ndarray) -> None:
        return None
