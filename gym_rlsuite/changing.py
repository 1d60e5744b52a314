"""Environments that carry something over from one episode to the next."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_rlsuite.env import KernelEnv
from gym_rlsuite.mdp import FiniteMDP


class ChangingEnv(KernelEnv):
    """An env whose `reset` keeps part of the state vector, unless a seed is given, which zeroes it.

    `state[0]` is the observation, and the dynamics look it up in their field `observations`.
    """

    why_no_model: str
    """The cause that `exact` gives, after the class's name, when `mdp` is None."""

    def __init__(
        self, dynamics: Any, state: np.ndarray, n_actions: int, render_mode: str | None = None
    ) -> None:
        observation_space: spaces.Space = spaces.Discrete(len(dynamics.observations))
        action_space: spaces.Space = spaces.Discrete(n_actions)
        super().__init__(dynamics, state, observation_space, action_space, render_mode)

    @property
    def mdp(self) -> FiniteMDP | None:
        """A model with the same expected rewards, if the settings are such that nothing changes."""
        return None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.state[:] = 0
        return super().reset(seed=seed, options=options)

    def observation(self) -> int:
        return int(self.state[0])

    def batch_observation(self, states: np.ndarray) -> np.ndarray:
        return states[:, 0].astype(self.observation_space.dtype)
