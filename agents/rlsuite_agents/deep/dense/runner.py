"""The dense back end as Python calls it: one update, or one choice of actions, at a time."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.dqn.policies import DQNPolicy

from gym_rlsuite.jit import compiled, pin, unpin
from rlsuite_agents.deep.dense.adam import GRADIENT, Adam, polyak_update, views_of
from rlsuite_agents.deep.dense.learner import Trainer, gradient_step, greedy_action


class DenseRunner:
    """Fill `batch` and call `update`, or fill `acting_rows` and call `greedy_actions`."""

    def __init__(self, policy: DQNPolicy, trainer: Trainer, n_envs: int) -> None:
        self.trainer, self.optimizer = trainer, policy.optimizer
        self.batch, self.errors = trainer.batch, trainer.errors
        self.acting_rows = np.zeros((n_envs, self.batch.observations.shape[1]), np.float32)
        self._actions = np.zeros(n_envs, np.int64)
        self._weights = list(policy.q_net.parameters())
        self._gradients = views_of(trainer.adam, GRADIENT, self._weights)

    def update(self, generator: np.random.Generator) -> float:
        return self._gradient_step(self._pinned, float(self.optimizer.param_groups[0]["lr"]))

    def greedy_actions(self, generator: np.random.Generator) -> np.ndarray:
        self._choose(self._pinned, self.acting_rows, self._actions)
        return self._actions

    def polyak_update(self, tau: float) -> None:
        _polyak_update(self.trainer.adam, tau)

    def show_gradients(self) -> None:
        """Make `.grad` the last update's."""
        for weights, gradient in zip(self._weights, self._gradients, strict=True):
            if weights.grad is not gradient:
                weights.grad = gradient

    @functools.cached_property
    def _pinned(self) -> Trainer:
        return pin(self.trainer)

    @functools.cached_property
    def _gradient_step(self) -> Callable[[Any, float], float]:
        return _gradient_step.specialise(self._pinned, 0.0)

    @functools.cached_property
    def _choose(self) -> Callable[[Any, np.ndarray, np.ndarray], None]:
        return _choose.specialise(self._pinned, self.acting_rows, self._actions)


@compiled
def _gradient_step(trainer: Trainer, learning_rate: float) -> float:
    return gradient_step(unpin(trainer), learning_rate)


@compiled
def _choose(trainer: Trainer, rows: np.ndarray, actions: np.ndarray) -> None:
    for env in range(len(rows)):
        actions[env] = greedy_action(unpin(trainer), rows[env : env + 1])


@compiled
def _polyak_update(adam: Adam, tau: float) -> None:
    polyak_update(adam, tau)
