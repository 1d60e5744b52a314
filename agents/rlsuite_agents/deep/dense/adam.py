"""A policy's weights and Adam's state as flat vectors, which its torch tensors are views of."""

import math
from typing import NamedTuple

import numpy as np
import torch
from stable_baselines3.dqn.policies import DQNPolicy

from rlsuite_agents.deep.dense.matrices import LANES, loop_kernel
from rlsuite_agents.deep.dense.network import aligned_zeros

ONLINE, TARGET, GRADIENT, MEAN, SQUARE = range(5)
_FAINTEST = np.float32(1e-30)  # a number that decays any further turns into a slow denormal


class Adam(NamedTuple):
    vectors: np.ndarray  # a row for each of ONLINE, TARGET, GRADIENT, MEAN and SQUARE
    steps: np.ndarray  # torch counts them for each tensor
    beta1: float
    beta2: float
    eps: float
    weight_decay: float  # decoupled, as in AdamW

    @classmethod
    def of(cls, policy: DQNPolicy, earlier: "Adam | None") -> "Adam":
        """Move the policy's tensors into vectors: those of `earlier`, if it has any."""
        pairs = list(zip(policy.q_net.parameters(), policy.q_net_target.parameters(), strict=True))
        size = -(-sum(online.numel() for online, _ in pairs) // LANES) * LANES
        vectors = earlier.vectors if earlier else aligned_zeros((5, size))
        steps = earlier.steps if earlier else np.zeros(len(pairs), np.float32)
        start = 0
        for index, (online, target) in enumerate(pairs):
            state, span = policy.optimizer.state[online], slice(start, start + online.numel())
            _move(online, vectors[ONLINE, span])
            _move(target, vectors[TARGET, span])
            _move(state["exp_avg"], vectors[MEAN, span])
            _move(state["exp_avg_sq"], vectors[SQUARE, span])
            _move(state["step"], steps[index : index + 1])
            start = span.stop
        [group] = policy.optimizer.param_groups
        options = *group["betas"], group["eps"], group["weight_decay"]
        return cls(vectors, steps, *map(float, options))


def _move(tensor: torch.Tensor, place: np.ndarray) -> None:
    if tensor.data_ptr() != place.ctypes.data:
        tensor.data = torch.from_numpy(place).view(tensor.shape).copy_(tensor.data)


@loop_kernel
def descend(adam: Adam, learning_rate: float, scale: float) -> None:
    """One step (Kingma and Ba 2015) down the gradient times `scale`."""
    for tensor in range(len(adam.steps)):
        adam.steps[tensor] += 1
    step = np.float64(adam.steps[0])
    rate = np.float32(learning_rate / (1 - adam.beta1**step))
    unbias = np.float32(1 / math.sqrt(1 - adam.beta2**step))
    kept = np.float32(1 - learning_rate * adam.weight_decay)
    share1, share2 = np.float32(1 - adam.beta1), np.float32(1 - adam.beta2)
    weights, gradient = adam.vectors[ONLINE], adam.vectors[GRADIENT]
    means, squares = adam.vectors[MEAN], adam.vectors[SQUARE]
    for index in range(len(weights)):
        slope = gradient[index] * np.float32(scale)
        mean = means[index] + share1 * (slope - means[index])
        square = squares[index] + share2 * (slope * slope - squares[index])
        change = rate * mean / (np.sqrt(square) * unbias + np.float32(adam.eps))
        weight = kept * weights[index] - change
        weights[index] = weight if abs(weight) > _FAINTEST else np.float32(0)
        means[index] = mean if abs(mean) > _FAINTEST else np.float32(0)
        squares[index] = square if square > _FAINTEST else np.float32(0)


@loop_kernel
def follow(adam: Adam, tau: float) -> None:
    """Move the target network towards the online one. With tau 1 it is an exact copy."""
    online, target = adam.vectors[ONLINE], adam.vectors[TARGET]
    for index in range(len(target)):
        blend = target[index] + np.float32(tau) * (online[index] - target[index])
        target[index] = online[index] if tau == 1 or abs(blend) < _FAINTEST else blend
