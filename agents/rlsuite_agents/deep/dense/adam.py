"""A policy's weights and Adam's state as flat vectors, which its torch tensors are views of."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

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
        """Move the policy's tensors into vectors, unless they still lie in those of `earlier`."""
        weights, targets = list(policy.q_net.parameters()), list(policy.q_net_target.parameters())
        states = [policy.optimizer.state[each] for each in weights]
        rows = {
            ONLINE: weights,
            TARGET: targets,
            MEAN: [state["exp_avg"] for state in states],
            SQUARE: [state["exp_avg_sq"] for state in states],
        }
        [group] = policy.optimizer.param_groups
        options = map(float, (*group["betas"], group["eps"], group["weight_decay"]))
        if earlier is not None and _lie_in(earlier, rows, [state["step"] for state in states]):
            return cls(earlier.vectors, earlier.steps, *options)
        size = -(-sum(each.numel() for each in weights) // LANES) * LANES
        adam = cls(aligned_zeros((5, size)), np.zeros(len(weights), np.float32), *options)
        moved = {
            row: [
                view.copy_(old.detach())
                for view, old in zip(views_of(adam, row, olds), olds, strict=True)
            ]
            for row, olds in rows.items()
        }
        for index, state in enumerate(states):
            weights[index].data, targets[index].data = moved[ONLINE][index], moved[TARGET][index]
            state["exp_avg"], state["exp_avg_sq"] = moved[MEAN][index], moved[SQUARE][index]
            state["step"] = torch.from_numpy(adam.steps[index, ...]).fill_(float(state["step"]))
        return adam


def views_of(adam: Adam, row: int, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """A row of the vectors, cut into the shapes of `tensors`."""
    parts = np.split(adam.vectors[row], np.cumsum([each.numel() for each in tensors]))
    return [
        torch.from_numpy(part).view(each.shape) for part, each in zip(parts, tensors, strict=False)
    ]


def _lie_in(adam: Adam, rows: dict[int, list[Any]], steps: list[torch.Tensor]) -> bool:
    def are_packed(tensors: list[torch.Tensor], array: np.ndarray) -> bool:
        address = array.ctypes.data
        for tensor in tensors:
            if tensor.data_ptr() != address or not tensor.is_contiguous():
                return False
            address += tensor.nbytes
        return 0 <= array.ctypes.data + array.nbytes - address < LANES * array.itemsize

    return are_packed(steps, adam.steps) and all(
        are_packed(tensors, adam.vectors[row]) for row, tensors in rows.items()
    )


@loop_kernel
def adam_step(adam: Adam, learning_rate: float) -> None:
    """One step down the gradient (Kingma and Ba 2015)."""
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
        slope = gradient[index]
        mean = means[index] + share1 * (slope - means[index])
        square = squares[index] + share2 * (slope * slope - squares[index])
        change = rate * mean / (np.sqrt(square) * unbias + np.float32(adam.eps))
        weight = kept * weights[index] - change
        weights[index] = weight if abs(weight) > _FAINTEST else np.float32(0)
        means[index] = mean if abs(mean) > _FAINTEST else np.float32(0)
        squares[index] = square if square > _FAINTEST else np.float32(0)


@loop_kernel
def polyak_update(adam: Adam, tau: float) -> None:
    """Move the target network towards the online one. With tau 1 it is an exact copy."""
    online, target = adam.vectors[ONLINE], adam.vectors[TARGET]
    for index in range(len(target)):
        blend = target[index] + np.float32(tau) * (online[index] - target[index])
        target[index] = online[index] if tau == 1 or abs(blend) < _FAINTEST else blend
