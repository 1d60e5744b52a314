"""DQN as one compiled learner, which runs on both loops."""

import math
from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.learner import BAD_LOSS
from rlsuite_agents.deep.dense.adam import GRADIENT, ONLINE, TARGET, Adam, adam_step, polyak_update
from rlsuite_agents.deep.dense.matrices import loop_kernel, sum_squares
from rlsuite_agents.deep.dense.network import (
    DenseNetwork,
    backward,
    best_action,
    forward,
    present,
    value_of,
)
from rlsuite_agents.deep.networks import DeepQNetwork
from rlsuite_agents.deep.replay import Batch, copy_row
from rlsuite_agents.deep.routine import GREEDY, Routine
from rlsuite_agents.deep.targets import td_target

_LARGEST_LOSS = float(np.finfo(np.float32).max)


class Huber(NamedTuple):
    """`scale` * error ** 2 / 2 as far as `corner`, and a straight line from there."""

    corner: float
    scale: float


LOSSES = {"huber": Huber(1.0, 1.0), "squared": Huber(math.inf, 2.0)}


class Trainer(NamedTuple):
    network: DenseNetwork
    adam: Adam
    batch: Batch
    errors: np.ndarray  # these three by sample
    gradients: np.ndarray
    next_actions: np.ndarray
    loss: Huber
    double_q: bool
    max_grad_norm: float

    @classmethod
    def of(
        cls, network: DeepQNetwork, adam: Adam, size: int, loss: str, double_q: bool, norm: float
    ) -> "Trainer":
        batch = Batch.create(size, math.prod(network.observation_space.shape or ()))
        scratch = np.zeros(size, np.float32), np.zeros(size, np.float32), np.zeros(size, np.int64)
        dense = DenseNetwork.of(network, size)
        return cls(dense, adam, batch, *scratch, LOSSES[loss], double_q, float(norm))


@kernel_methods
class DenseLearner(NamedTuple):
    routine: Routine
    trainer: Trainer
    row: np.ndarray  # the incoming observation, as float32
    tau: float

    def start(self, env: int, observation: Any, mask: Any) -> int:
        copy_row(observation, self.row)
        return self.routine.begin(env, self.row) or _act(self.routine, self.trainer, env)

    def step(
        self,
        env: int,
        reward: float,
        observation: Any,
        mask: Any,
        terminated: bool,
        truncated: bool,
    ) -> int:
        routine, trainer = self.routine, self.trainer
        copy_row(observation, self.row)
        fault = routine.record(env, reward, self.row, terminated, truncated)
        if not fault and env == len(routine.actions) - 1:
            moves_target, updates = routine.end_round()
            if moves_target:
                polyak_update(trainer.adam, self.tau)
            fault = _train(routine, trainer, updates) if updates else 0
        return fault if fault or terminated or truncated else _act(routine, trainer, env)


@loop_kernel
def _act(routine: Routine, trainer: Trainer, env: int) -> int:
    """As in SB3, all sub-environments choose together, once the last has stepped."""
    if env < len(routine.actions) - 1:
        return 0
    for each in range(len(routine.actions)):
        action = routine.explore(routine.warms_up())
        if action == GREEDY:
            action = greedy_action(trainer, routine.observations[each : each + 1])
        routine.actions[each] = action
    return routine.actions[env]


@loop_kernel
def greedy_action(trainer: Trainer, row: np.ndarray) -> int:
    present(trainer.network, row)
    forward(trainer.network, trainer.adam.vectors[ONLINE], 1)
    return best_action(trainer.network, 0)


@loop_kernel
def _train(routine: Routine, trainer: Trainer, updates: int) -> int:
    """Return 0, or a fault that has left the weights as they were."""
    for earlier in range(updates):
        routine.draw_batch(trainer.batch)
        loss = gradient_step(trainer, routine.take_learning_rate())
        if math.isnan(loss):
            return BAD_LOSS
        routine.replay.reprioritize(trainer.batch.slots, trainer.errors)
        routine.count_update(loss, earlier)
    return 0


@loop_kernel
def gradient_step(trainer: Trainer, learning_rate: float) -> float:
    """On the trainer's batch. It returns the loss; after a NaN, the weights are as before."""
    weights, gradient = trainer.adam.vectors[ONLINE], trainer.adam.vectors[GRADIENT]
    _find_errors(trainer)
    loss = _loss_gradients(trainer)
    backward(trainer.network, weights, trainer.batch.actions, trainer.gradients, gradient)
    norm = math.sqrt(sum_squares(gradient))
    if not loss + norm < _LARGEST_LOSS:
        return math.nan
    clipping = np.float32(trainer.max_grad_norm / (norm + 1e-6))
    for index in range(len(gradient) if clipping < 1 else 0):
        gradient[index] *= clipping
    adam_step(trainer.adam, learning_rate)
    return loss


@loop_kernel
def _find_errors(trainer: Trainer) -> None:
    """Q(s, a) minus its target. In double Q the online network picks the next action."""
    network, batch, vectors = trainer.network, trainer.batch, trainer.adam.vectors
    errors, size = trainer.errors, len(trainer.errors)
    present(network, batch.next_observations)
    forward(network, vectors[ONLINE if trainer.double_q else TARGET], size)
    for k in range(size):
        trainer.next_actions[k] = best_action(network, k)
    if trainer.double_q:
        forward(network, vectors[TARGET], size)
    for k in range(size):
        next_value = value_of(network, k, trainer.next_actions[k])
        errors[k] = -td_target(batch.rewards[k], batch.discounts[k], next_value)
    present(network, batch.observations)
    forward(network, vectors[ONLINE], size)
    for k in range(size):
        errors[k] += value_of(network, k, batch.actions[k])


@loop_kernel
def _loss_gradients(trainer: Trainer) -> float:
    """The derivative of the weighted mean loss by each error. It returns that loss."""
    (corner, scale), total = trainer.loss, 0.0
    for k in range(len(trainer.errors)):
        error, weight = trainer.errors[k], scale * trainer.batch.weights[k] / len(trainer.errors)
        clipped = max(min(error, corner), -corner)
        trainer.gradients[k] = weight * clipped
        total += weight * clipped * (error - clipped / 2)
    return total
