"""The learner of the torch back end: plain Python, on the stepped loop."""

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gym_rlsuite.jit import compiled
from rlsuite_agents.core.learner import BAD_LOSS
from rlsuite_agents.deep.replay import Batch
from rlsuite_agents.deep.routine import GREEDY, Routine
from rlsuite_agents.deep.torch_network import TorchNetwork
from rlsuite_agents.loops.stepped import unbatch

if TYPE_CHECKING:
    from rlsuite_agents.deep.dqn import PERDoubleDQN


class TorchLearner:
    """It chooses all sub-environments' actions in one pass, when the last of them has stepped.

    Under a `VecNormalize` it acts on normalised observations, and stores the original ones.
    """

    def __init__(self, model: "PERDoubleDQN", routine: Routine, network: TorchNetwork) -> None:
        self.model, self.routine, self.network = model, routine, network
        self.generator, self.normalizer = model.generators["agent"], model._normalizer()
        self.packing, self.last_env = network.packing, model.n_envs - 1
        self.rows = network.acting_rows.copy() if self.normalizer else network.acting_rows
        self.acting_views = self.packing.views(network.acting_rows)
        self.stored_views = self.packing.views(self.rows)

        def bound(entry: Any, *arguments: Any) -> Any:
            return functools.partial(entry.specialise(routine, *arguments), routine)

        self._begin = bound(_begin, 0, self.rows[0])
        self._record = bound(_record, 0, 0.0, self.rows[0], False, False)
        self._explore = bound(_explore)
        self._draw_batch = bound(_draw_batch, network.batch)
        self._close_update = bound(_close_update, network.batch.slots, network.errors, 0.0)

    def start(self, env: int, observation: Any, mask: Any) -> int:
        self._take(env, observation, is_terminal=False)
        return self._begin(env, self.rows[env]) or self._act(env)

    def step(
        self,
        env: int,
        reward: float,
        observation: Any,
        mask: Any,
        terminated: bool,
        truncated: bool,
    ) -> int:
        ended = terminated or truncated
        self._take(env, observation, ended)
        if self.normalizer:
            reward = float(self.normalizer.old_reward[env])
        row = self.rows[env]
        fault, moves_target, updates = self._record(env, reward, row, terminated, truncated)
        if moves_target:
            self.network.follow(self.model.tau)
        if updates:
            self.model.train(updates, self.model.batch_size)
        return fault or (0 if ended else self._act(env))

    def update(self) -> int:
        """One gradient step. Return 0, or a fault."""
        batch, errors = self.network.batch, self.network.errors
        learning_rate = self._draw_batch(batch)
        if self.normalizer:
            self.model.replay_buffer.normalize(batch, self.normalizer)
        loss = self.network.update(self.generator, learning_rate)
        if math.isnan(loss):
            return BAD_LOSS
        self._close_update(batch.slots, errors, loss)
        return 0

    def _take(self, env: int, observation: Any, is_terminal: bool) -> None:
        self.packing.write(self.acting_views, env, observation)
        if self.normalizer:
            if is_terminal:
                original = self.normalizer.unnormalize_obs(observation)
            else:
                original = unbatch(self.normalizer.old_obs)[env]
            self.packing.write(self.stored_views, env, original)

    def _act(self, env: int) -> int:
        if env != self.last_env:
            return 0
        actions = self.routine.actions
        if self._explore():
            np.copyto(actions, self.network.greedy_actions(self.generator), where=actions == GREEDY)
        return actions.item(env)


@compiled
def _begin(routine: Routine, env: int, row: np.ndarray) -> int:
    return routine.begin(env, row)


@compiled
def _record(
    routine: Routine, env: int, reward: float, row: np.ndarray, terminated: bool, truncated: bool
) -> tuple[int, bool, int]:
    fault = routine.record(env, reward, row, terminated, truncated)
    if fault or env < len(routine.actions) - 1:
        return fault, False, 0
    moves_target, updates = routine.end_round()
    return 0, moves_target, updates


@compiled
def _explore(routine: Routine) -> bool:
    """Whether any sub-environment is left for the network to decide."""
    is_needed = False
    for env in range(len(routine.actions)):
        routine.actions[env] = routine.explore()
        is_needed |= routine.actions[env] == GREEDY
    return is_needed


@compiled
def _draw_batch(routine: Routine, batch: Batch) -> float:
    routine.draw_batch(batch)
    return routine.clock.learning_rate()


@compiled
def _close_update(routine: Routine, slots: np.ndarray, errors: np.ndarray, loss: float) -> None:
    routine.close_update(slots, errors, loss)
