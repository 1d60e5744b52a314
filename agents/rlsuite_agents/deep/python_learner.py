"""The learner for the torch back end and for `VecNormalize`: Python, on the stepped loop."""

import numpy as np
import torch
from stable_baselines3.common.utils import update_learning_rate

from gym_rlsuite.jit import compiled, unpin
from rlsuite_agents.deep.packing import Observations
from rlsuite_agents.deep.routine import Routine
from rlsuite_agents.deep.trainer import Trainer
from rlsuite_agents.loops.feeder import unbatch
from rlsuite_agents.loops.masks import Mask


class PythonLearner:
    """It chooses all sub-environments' actions in one pass, when the last of them has stepped.

    Under a `VecNormalize` it acts on normalised observations, and stores the original ones.
    """

    def __init__(self, trainer: Trainer, optimizer: torch.optim.Optimizer, tau: float) -> None:
        self.trainer, self.optimizer, self.tau = trainer, optimizer, tau
        self.routine, self.normalizer = trainer.routine, trainer.normalizer
        self.packing = trainer.packing
        acting_rows = trainer.backend.acting_rows
        self.rows = acting_rows.copy() if self.normalizer else acting_rows
        self.stored_views, self.last_env = self.packing.views(self.rows), len(self.rows) - 1
        self._begin = trainer.bound(_begin, 0, self.rows[0])
        self._record = trainer.bound(_record, 0, 0.0, self.rows[0], False, False)

    def start(self, env: int, observation: Observations, mask: Mask) -> int:
        self._take(env, observation, mask, is_terminal=False)
        return self._begin(env, self.rows[env]) or self._act(env)

    def step(
        self,
        env: int,
        reward: float,
        observation: Observations,
        mask: Mask,
        terminated: bool,
        truncated: bool,
    ) -> int:
        ended = terminated or truncated
        self._take(env, observation, mask, ended)
        if self.normalizer:
            reward = float(self.normalizer.old_reward[env])
        row = self.rows[env]
        fault, moves_target, updates = self._record(env, reward, row, terminated, truncated)
        if moves_target:
            self.trainer.backend.polyak_update(self.tau)
        if updates:
            update_learning_rate(self.optimizer, float(self.routine.take_learning_rate()))
            fault = self.trainer.train(updates)
        return fault or (0 if ended else self._act(env))

    def _take(self, env: int, observation: Observations, mask: Mask, is_terminal: bool) -> None:
        self.routine.forbidden[env] = False if mask is None else ~mask
        self.packing.write(self.trainer.acting_views, env, observation)
        if self.normalizer:
            if is_terminal:
                original = self.normalizer.unnormalize_obs(observation)
            else:
                original = unbatch(self.normalizer.old_obs)[env]
            self.packing.write(self.stored_views, env, original)

    def _act(self, env: int) -> int:
        if env != self.last_env:
            return 0
        return self.trainer.choose_actions(bool(self.routine.warms_up())).item(env)


@compiled
def _begin(routine: Routine, env: int, row: np.ndarray) -> int:
    return unpin(routine).begin(env, row)


@compiled
def _record(
    routine: Routine, env: int, reward: float, row: np.ndarray, terminated: bool, truncated: bool
) -> tuple[int, bool, int]:
    routine = unpin(routine)
    fault = routine.record(env, reward, row, terminated, truncated)
    if fault or env < len(routine.actions) - 1:
        return fault, False, 0
    moves_target, updates = routine.end_round()
    return 0, moves_target, updates
