"""An env's compiled twin: its `Dynamics`, and the way its state moves in and out of them."""

import copy
from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_rlsuite.changing import ChangingEnv
from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.env import FiniteEnv, KernelEnv
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.stock import is_library


class Twin:
    """Links an env to compiled `Dynamics` that behave exactly as it does.

    A twin of your own defines `read` and `write`. Its dynamics must draw the very numbers that
    the env draws from `np_random`.
    """

    mdp: FiniteMDP | None = None
    """The exact model, where there is one. The dynamics need not be the model's own."""
    reports_success = False
    """Whether the env's `info` holds `is_success`."""
    proof_key: Hashable | None = None
    """Equal for envs of one class that behave alike, so that one proof serves them all."""

    def __init__(self, env: Any, dynamics: Dynamics) -> None:
        self.env, self.dynamics = env, dynamics

    @property
    def observations(self) -> np.ndarray | None:
        """The table in which the dynamics look up the observation, by `state[0]`, if they do."""
        is_ours = is_library(type(self.dynamics).__module__)
        return getattr(self.dynamics, "observations", None) if is_ours else None

    def observing(self, table: np.ndarray) -> Dynamics:
        """The dynamics with another such table: of a learner's rows, for example."""
        return self.dynamics._replace(observations=table)  # type: ignore[attr-defined]

    def read(self) -> np.ndarray:
        """A copy of the env's state, as the vector that the dynamics work on."""
        raise NotImplementedError

    def write(self, state: np.ndarray, episode_steps: int, episode_return: float) -> None:
        """Put the env in the middle of an episode."""
        raise NotImplementedError

    def observation(self) -> Any:
        """The env's observation of its state."""
        space = self.env.observation_space
        seen = self.dynamics.observe(self.read(), np.zeros(space.shape, space.dtype).ravel())
        return np.array(seen, space.dtype).reshape(space.shape)[()]

    def info(self) -> dict[str, Any]:
        """The `info` of the step that led to the env's state, `is_success` aside."""
        mask = self.dynamics.action_mask(self.read())
        return {} if mask is None else {"action_mask": mask.astype(np.int8)}

    def is_running(self) -> bool:
        """Whether the env is in a state that the dynamics can go on from."""
        return True

    def copy_env(self) -> Any:
        """A copy that can be reset and stepped without touching the env."""
        # The Gymnasium envs that have twins here replace their state at a reset, and never edit it.
        return (copy.copy if is_library(type(self).__module__) else copy.deepcopy)(self.env)

    def has_actions(self, count: int) -> bool:
        space = self.env.action_space
        return type(space) is spaces.Discrete and space.n == count and space.start == 0


class KernelTwin(Twin):
    """The twin of a `KernelEnv`, whose dynamics are the env's own."""

    env: KernelEnv

    def __init__(self, env: KernelEnv) -> None:
        super().__init__(env, env.dynamics)
        self.reports_success = env.has_goal
        self.mdp = env.mdp if isinstance(env, FiniteEnv | ChangingEnv) else None

    def read(self) -> np.ndarray:
        return self.env.state.copy()

    def write(self, state: np.ndarray, episode_steps: int, episode_return: float) -> None:
        self.env.state[:] = state
        self.env.episode_steps, self.env.episode_return = episode_steps, episode_return
        self.env.needs_reset = False

    def observation(self) -> Any:
        return self.env.observation()

    def info(self) -> dict[str, Any]:
        return self.env.info()

    def is_running(self) -> bool:
        table = self.observations
        is_a_state = table is None or 0 <= self.env.state.item(0) < len(table)
        return is_a_state and not self.env.needs_reset
