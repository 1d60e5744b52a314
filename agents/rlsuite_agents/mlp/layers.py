"""The layers. A forward pass keeps what its backward pass needs in the deltas below it."""

from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.jit import compiled, unpin
from rlsuite_agents.mlp.numerics import ONE, ZERO, dot, multiply, total


class Units(NamedTuple):
    """The values between two layers, and the loss's derivatives by them."""

    values: np.ndarray
    deltas: np.ndarray

    def flat(self) -> "Units":
        return Units(self.values.reshape(-1), self.deltas.reshape(-1))


class Parameters(NamedTuple):
    """A layer's parameters, or their gradients."""

    weight: np.ndarray
    bias: np.ndarray


class Linear(NamedTuple):
    below: Units
    above: Units
    parameters: Parameters
    gradients: Parameters
    passes_deltas: bool  # the first layer need not

    @compiled
    def forward(self) -> None:
        (inputs, _), (outputs, _), (weight, bias), _, _ = unpin(self)
        multiply(weight, False, inputs, False, outputs)
        if outputs.shape[1] == 1:  # one loop vectorises, where many of one sample would not
            flat = outputs.reshape(-1)
            for unit in range(len(flat)):
                flat[unit] += bias[unit]
            return
        for unit in range(len(outputs)):
            shift, row = bias[unit], outputs[unit]
            for sample in range(len(row)):
                row[sample] += shift

    @compiled
    def backward(self) -> None:
        below, (_, deltas), (weight, _), gradients, passes_deltas = unpin(self)
        multiply(deltas, False, below.values, True, gradients.weight)
        for unit in range(len(deltas)):
            gradients.bias[unit] = total(deltas[unit])
        if passes_deltas:
            multiply(weight, True, deltas, False, below.deltas)


class Noise(NamedTuple):
    """Makes the parameters of a noisy layer, for the `Linear` that follows it."""

    incoming: np.ndarray
    outgoing: np.ndarray
    mean: Parameters
    std: Parameters
    noisy: Parameters
    gradients: Parameters  # by the noisy parameters, and so by the means too
    std_gradients: Parameters

    @compiled
    def forward(self) -> None:
        incoming, outgoing, mean, std, noisy, _, _ = unpin(self)
        for unit in range(len(outgoing)):
            factor, means, stds = outgoing[unit], mean.weight[unit], std.weight[unit]
            noisy.bias[unit], row = mean.bias[unit] + std.bias[unit] * factor, noisy.weight[unit]
            for source in range(len(row)):
                row[source] = means[source] + stds[source] * (factor * incoming[source])

    @compiled
    def backward(self) -> None:
        incoming, outgoing, _, _, _, gradients, std_gradients = unpin(self)
        for unit in range(len(outgoing)):
            factor, row, out = outgoing[unit], gradients.weight[unit], std_gradients.weight[unit]
            std_gradients.bias[unit] = gradients.bias[unit] * factor
            for source in range(len(row)):
                out[source] = row[source] * (factor * incoming[source])


class Activation(NamedTuple):
    """Applies one of `activations` to flattened units."""

    below: Units
    above: Units
    function: Any

    @compiled
    def forward(self) -> None:
        (inputs, derivatives), (outputs, _), function = unpin(self)
        for index in range(len(inputs)):
            outputs[index], derivatives[index] = function.at(inputs[index])

    @compiled
    def backward(self) -> None:
        below, above, _ = unpin(self)
        for index in range(len(below.deltas)):
            below.deltas[index] *= above.deltas[index]


class LayerNorm(NamedTuple):
    """Ba et al. (2016)."""

    below: Units
    above: Units
    parameters: Parameters
    gradients: Parameters
    eps: np.float32
    scratch: np.ndarray  # (3, samples)

    @compiled
    def forward(self) -> None:
        (inputs, standard), (outputs, _), (weight, bias), _, eps, scratch = unpin(self)
        (n_units, n_samples), scales, means = inputs.shape, scratch[0], scratch[1]
        for sample in range(n_samples):
            scales[sample] = means[sample] = ZERO
        for unit in range(n_units):
            for sample in range(n_samples):
                means[sample] += inputs[unit, sample] / np.float32(n_units)
        for unit in range(n_units):
            for sample in range(n_samples):
                standard[unit, sample] = inputs[unit, sample] - means[sample]
                scales[sample] += standard[unit, sample] * standard[unit, sample]
        for sample in range(n_samples):
            scales[sample] = ONE / np.sqrt(scales[sample] / np.float32(n_units) + eps)
        for unit in range(n_units):
            gain, shift = weight[unit], bias[unit]
            for sample in range(n_samples):
                standard[unit, sample] *= scales[sample]
                outputs[unit, sample] = gain * standard[unit, sample] + shift

    @compiled
    def backward(self) -> None:
        (_, standard), (_, deltas), (weight, _), gradients, _, scratch = unpin(self)
        (n_units, n_samples), scales = deltas.shape, scratch[0]
        means, covariances = scratch[1], scratch[2]
        for sample in range(n_samples):
            means[sample] = covariances[sample] = ZERO
        for unit in range(n_units):
            gradients.weight[unit] = dot(deltas[unit], standard[unit])
            gradients.bias[unit], share = total(deltas[unit]), weight[unit] / np.float32(n_units)
            for sample in range(n_samples):
                means[sample] += share * deltas[unit, sample]
                covariances[sample] += share * deltas[unit, sample] * standard[unit, sample]
        for unit in range(n_units):
            gain = weight[unit]
            for sample in range(n_samples):
                explained = means[sample] + standard[unit, sample] * covariances[sample]
                standard[unit, sample] = scales[sample] * (gain * deltas[unit, sample] - explained)
