"""Forward and backward through ReLU layers whose weights lie end to end in one vector."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel
from rlsuite_agents.deep.dense.inputs import Inputs, fill_tile
from rlsuite_agents.deep.dense.matrices import (
    LANES,
    add_biases,
    correlate,
    loop_kernel,
    multiply,
    pass_where_active,
    sum_samples,
)
from rlsuite_agents.deep.networks import DeepQNetwork

_FLOORS = np.array([0, -np.inf], np.float32)  # under a hidden layer, and under the last


class DenseNetwork(NamedTuple):
    """Units are numbered through all layers, from the inputs to the outputs."""

    inputs: Inputs
    layers: np.ndarray  # each one's first weight, first input unit, inputs and outputs
    activations: np.ndarray  # (tiles, units, LANES)
    deltas: np.ndarray  # the loss's derivative by each of those
    first_output: int
    n_actions: int
    dueling: bool

    @classmethod
    def of(cls, network: DeepQNetwork, batch_size: int) -> "DenseNetwork":
        layers, weight, unit = [], 0, 0
        for linear in list(network.q_net)[::2]:
            n_out, n_in = linear.weight.shape  # type: ignore[misc]
            layers.append((weight, unit, n_in, n_out))
            weight, unit = weight + (n_in + 1) * n_out, unit + n_in
        shape = (-(-batch_size // LANES), unit + network.n_heads, LANES)
        tiles = aligned_zeros(shape), aligned_zeros(shape)
        table, n_actions = np.array(layers, np.int64), int(network.action_space.n)
        return cls(Inputs.of(network), table, *tiles, unit, n_actions, bool(network.dueling))


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Float32 from the start of a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    spacious = np.zeros(size + LANES, np.float32)
    skipped = -spacious.ctypes.data // 4 % LANES
    return spacious[skipped : skipped + size].reshape(shape)


@loop_kernel
def present(network: DenseNetwork, rows: np.ndarray) -> None:
    for first in range(0, len(rows), LANES):
        fill_tile(network.inputs, rows[first : first + LANES], network.activations[first // LANES])


@loop_kernel
def forward(network: DenseNetwork, weights: np.ndarray, n_samples: int) -> None:
    """From what was presented. `value_of` reads the result."""
    layers, n_tiles = network.layers, (n_samples + LANES - 1) // LANES
    for layer in range(len(layers)):
        at, unit, n_in, n_out = layers[layer]
        floor = _FLOORS[int(layer == len(layers) - 1) :]
        for index in range(n_tiles):
            tile = network.activations[index]
            outputs = tile[unit + n_in : unit + n_in + n_out]
            multiply(weights[at:], n_in, 1, tile[unit : unit + n_in], outputs)
            add_biases(weights[at + n_in * n_out :], floor, outputs)
    if network.dueling:
        for index in range(n_tiles):
            _duel(network.activations[index, network.first_output :])


@loop_kernel
def _duel(outputs: np.ndarray) -> None:
    n_actions = len(outputs) - 1
    for lane in range(LANES):
        total = np.float32(0)
        for action in range(n_actions):
            total += outputs[action, lane]
        shift = outputs[n_actions, lane] - total / np.float32(n_actions)
        for action in range(n_actions):
            outputs[action, lane] += shift


@loop_kernel
def backward(
    network: DenseNetwork,
    weights: np.ndarray,
    actions: np.ndarray,
    gradients: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """The gradient, given the loss's derivative by the value of each sample's action."""
    layers, activations, deltas = network.layers, network.activations, network.deltas
    for k in range(len(actions)):
        outputs = deltas[k // LANES, network.first_output :, k % LANES]
        through_mean = -gradients[k] / network.n_actions if network.dueling else 0.0
        outputs[-1] = gradients[k]  # a dueling head's V; otherwise it is overwritten
        for action in range(network.n_actions):
            outputs[action] = through_mean + gradients[k] * (action == actions[k])
    for layer in range(len(layers) - 1, -1, -1):
        at, unit, n_in, n_out = layers[layer]
        above, biases = unit + n_in, at + n_in * n_out
        correlate(deltas, activations, (above, n_out), (unit, n_in), gradient[at:])
        sum_samples(deltas, above, gradient[biases : biases + n_out])
        for tile in range(len(deltas) if layer > 0 else 0):
            below = deltas[tile, unit:above]
            multiply(weights[at:], 1, n_in, deltas[tile, above : above + n_out], below)
            pass_where_active(activations[tile, unit:above], below)


@kernel
def value_of(network: DenseNetwork, k: int, action: int) -> float:
    """For sample k of the latest `forward`."""
    return network.activations[k // LANES, network.first_output + action, k % LANES]


@kernel
def best_action(network: DenseNetwork, k: int) -> int:
    best = 0
    for action in range(1, network.n_actions):
        best = action if value_of(network, k, action) > value_of(network, k, best) else best
    return best
