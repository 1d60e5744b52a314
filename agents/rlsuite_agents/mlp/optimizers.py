"""Torch's optimizers, each as a step on one flat tensor, and the gradient step that runs them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from gym_rlsuite.jit import compiled, kernel, unpin
from gym_rlsuite.jit.calls import Call, Calls, bind
from rlsuite_agents.mlp.network import Gradients, array_of, is_plain
from rlsuite_agents.mlp.numerics import ONE, ZERO, dot

STEP_INFO = np.dtype([(name, np.float64) for name in ("learning_rate", "loss")])
OPTIONS = (
    *("betas", "eps", "weight_decay", "decoupled_weight_decay", "amsgrad", "maximize", "fused"),
    *("alpha", "momentum", "centered", "dampening", "nesterov"),
)
"""An optimizer's options that are read once, when a `GradientStep` is made."""

_TINY = np.float32(1e-30)  # a number that decays any further turns into a slow denormal
_LARGEST_LOSS = float(np.finfo(np.float32).max)
_UNSUPPORTED = ("amsgrad", "maximize", "dampening", "differentiable")


@kernel
def _flushed(x: np.float32) -> np.float32:
    return ZERO if abs(x) < _TINY else x


class Tensor(NamedTuple):
    weights: np.ndarray
    gradient: np.ndarray
    weight_decay: np.float32  # added to the gradient
    step_info: np.ndarray


class Adam(NamedTuple):
    """Kingma and Ba (2015), and AdamW (Loshchilov and Hutter 2019)."""

    tensor: Tensor
    steps: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    betas: tuple[float, float]
    eps: np.float32
    decoupled_decay: float

    @compiled
    def step(self) -> None:
        tensor, steps, means, squares, (beta1, beta2), eps, decoupled_decay = unpin(self)
        weights, gradients, decay, step_info = tensor
        learning_rate = step_info[0]["learning_rate"]
        steps[0] += 1
        rate = np.float32(learning_rate / (1 - beta1 ** np.float64(steps[0])))
        unbias = np.float32(1 / math.sqrt(1 - beta2 ** np.float64(steps[0])))
        kept = np.float32(1 - learning_rate * decoupled_decay)
        share1, share2 = np.float32(1 - beta1), np.float32(1 - beta2)
        for index in range(len(weights)):
            gradient = gradients[index] + decay * weights[index]
            mean = means[index] + share1 * (gradient - means[index])
            square = squares[index] + share2 * (gradient * gradient - squares[index])
            change = rate * mean / (np.sqrt(square) * unbias + eps)
            weights[index] = _flushed(kept * weights[index] - change)
            means[index], squares[index] = _flushed(mean), _flushed(square)


class RMSprop(NamedTuple):
    """Without centring `means` is empty, and without momentum `velocities` is."""

    tensor: Tensor
    steps: np.ndarray
    squares: np.ndarray
    means: np.ndarray
    velocities: np.ndarray
    share: np.float32  # 1 - alpha
    eps: np.float32
    momentum: np.float32

    @compiled
    def step(self) -> None:
        tensor, steps, squares, means, velocities, share, eps, momentum = unpin(self)
        weights, gradients, decay, step_info = tensor
        rate = np.float32(step_info[0]["learning_rate"])
        steps[0] += 1
        for index in range(len(weights)):
            gradient = gradients[index] + decay * weights[index]
            variance = squares[index] + share * (gradient * gradient - squares[index])
            squares[index] = _flushed(variance)
            if len(means):
                means[index] = _flushed(means[index] + share * (gradient - means[index]))
                variance -= means[index] * means[index]
            change = gradient / (np.sqrt(variance) + eps)
            if len(velocities):
                change = velocities[index] = _flushed(momentum * velocities[index] + change)
            weights[index] = _flushed(weights[index] - rate * change)


class SGD(NamedTuple):
    """Without momentum `velocities` is empty."""

    tensor: Tensor
    velocities: np.ndarray
    momentum: np.float32
    nesterov: bool

    @compiled
    def step(self) -> None:
        (weights, gradients, decay, step_info), velocities, momentum, nesterov = unpin(self)
        rate = np.float32(step_info[0]["learning_rate"])
        for index in range(len(weights)):
            change = gradients[index] + decay * weights[index]
            if len(velocities):
                velocity = velocities[index] = _flushed(momentum * velocities[index] + change)
                change = change + momentum * velocity if nesterov else velocity
            weights[index] = _flushed(weights[index] - rate * change)


class GradientStep(NamedTuple):
    """One gradient step at `step_info["learning_rate"]`.

    `find_gradient` fills the gradients and `step_info["loss"]`. If either is not finite, the loss
    becomes NaN and nothing moves.
    """

    find_gradient: Calls
    gradient: np.ndarray
    max_norm: float
    move_weights: Calls
    step_info: np.ndarray

    @compiled
    def step(self) -> None:
        find_gradient, gradient, max_norm, move_weights, step_info = unpin(self)
        find_gradient.run()
        norm = math.sqrt(dot(gradient, gradient))
        if not step_info[0]["loss"] + norm < _LARGEST_LOSS:
            step_info[0]["loss"] = math.nan
            return
        clipping = np.float32(max_norm / (norm + 1e-6))
        for index in range(len(gradient) if clipping < 1 else 0):
            gradient[index] *= clipping
        move_weights.run()


class Polyak(NamedTuple):
    online: np.ndarray
    target: np.ndarray
    tau: np.ndarray

    @compiled
    def update(self) -> None:
        """Move the target towards the online weights. With tau 1 it is an exact copy."""
        online, target, taus = unpin(self)
        tau = np.float32(taus[0])
        for index in range(len(target)):
            blend = target[index] + tau * (online[index] - target[index])
            target[index] = online[index] if tau == ONE or abs(blend) < _TINY else blend


def why_unsupported(
    optimizer: torch.optim.Optimizer, tensors: Sequence[torch.Tensor]
) -> str | None:
    """Ask this before `steps_of`."""
    kind, (group, *others) = type(optimizer), optimizer.param_groups
    if kind not in (torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop, torch.optim.SGD):
        return f"the optimizer is a {kind.__name__}"
    if option := next(filter(group.get, _UNSUPPORTED), None):
        return f"the optimizer has the option {option}"
    if others or sorted(map(id, group["params"])) != sorted(map(id, tensors)):
        return "the optimizer has several groups, or other weights than the network"
    for weights in tensors:
        for name, state in optimizer.state.get(weights, {}).items():
            shape = () if name == "step" else weights.shape
            if not (torch.is_tensor(state) and state.shape == shape and is_plain(state)):
                return f"the optimizer's {name} does not fit the weights"
    return None


def steps_of(
    optimizer: torch.optim.Optimizer, gradients: Gradients, step_info: np.ndarray
) -> list[Call]:
    """They work on the optimizer's own state, which is made here if it has taken no step yet."""
    steps = [
        _step_for(optimizer, weights, gradient, step_info)
        for weights, gradient in gradients.arrays.items()
    ]
    return [bind(type(each).step, each) for each in steps]


def _step_for(
    optimizer: torch.optim.Optimizer,
    weights: torch.Tensor,
    gradient: np.ndarray,
    step_info: np.ndarray,
) -> Adam | RMSprop | SGD:
    def state(name: str, is_used: bool = True) -> np.ndarray:
        if not is_used:
            return np.zeros(0, np.float32)
        first = torch.zeros(() if name == "step" else weights.shape, dtype=torch.float32)
        return array_of(optimizer.state[weights].setdefault(name, first)).reshape(-1)

    [group] = optimizer.param_groups
    decay, momentum = float(group["weight_decay"]), np.float32(group.get("momentum", 0))
    decoupled = decay if group.get("decoupled_weight_decay") else 0.0
    arrays = array_of(weights).reshape(-1), gradient.reshape(-1)
    tensor = Tensor(*arrays, np.float32(decay - decoupled), step_info)
    velocities = state("momentum_buffer", momentum != 0)
    if type(optimizer) is torch.optim.SGD:
        return SGD(tensor, velocities, momentum, bool(group["nesterov"]))
    steps, eps = state("step"), np.float32(group["eps"])
    if type(optimizer) is torch.optim.RMSprop:
        moments = state("square_avg"), state("grad_avg", group["centered"]), velocities
        return RMSprop(tensor, steps, *moments, np.float32(1 - group["alpha"]), eps, momentum)
    betas = float(group["betas"][0]), float(group["betas"][1])
    return Adam(tensor, steps, state("exp_avg"), state("exp_avg_sq"), betas, eps, decoupled)
