"""From a network's outputs to its action values and its choices, and Rainbow's noise."""

import ctypes
from typing import NamedTuple

import numpy as np
from llvmlite import binding
from numba import types

from gym_rlsuite.jit import compiled, unpin
from rlsuite_agents.mlp.numerics import ZERO, exp

# NumPy exports its samplers for C callers, so both back ends draw the very same noise.
_SAMPLER = "random_standard_normal_fill_f"
_FILL_NORMAL = types.ExternalFunction(_SAMPLER, types.void(types.intp, types.intp, types.voidptr))
_sampler = getattr(ctypes.CDLL(np.random._generator.__file__), _SAMPLER, None)
CAN_DRAW_NOISE = _sampler is not None
binding.add_symbol(_SAMPLER, ctypes.cast(_sampler, ctypes.c_void_p).value or 0)  # type: ignore[arg-type]


class NoiseSource(NamedTuple):
    """As `RainbowNetwork.draw_noise`."""

    bit_generator: int
    noise: np.ndarray

    @classmethod
    def of(cls, generator: np.random.Generator, noise: np.ndarray) -> "NoiseSource":
        """The caller keeps the generator alive."""
        return cls(generator.bit_generator.ctypes.bit_generator.value, noise.reshape(-1))

    @compiled
    def draw(self) -> None:
        bit_generator, noise = unpin(self)
        _FILL_NORMAL(bit_generator, len(noise), noise.ctypes)
        for index in range(len(noise)):
            noise[index] = np.copysign(np.sqrt(abs(noise[index])), noise[index])


class Dueling(NamedTuple):
    """Q = V + A - mean(A), in place. A row holds all of one action's outputs, and V's is last."""

    outputs: np.ndarray
    deltas: np.ndarray

    @compiled
    def forward(self) -> None:
        outputs, _ = unpin(self)
        shift, share = outputs[-1], np.float32(1 / (len(outputs) - 1))
        for action in range(len(outputs) - 1):
            for index in range(len(shift)):
                shift[index] -= share * outputs[action, index]
        for action in range(len(outputs) - 1):
            for index in range(len(shift)):
                outputs[action, index] += shift[index]

    @compiled
    def backward(self) -> None:
        """V's deltas must be zeros."""
        _, deltas = unpin(self)
        sums, share = deltas[-1], np.float32(1 / (len(deltas) - 1))
        for action in range(len(deltas) - 1):
            for index in range(len(sums)):
                sums[index] += deltas[action, index]
        for action in range(len(deltas) - 1):
            for index in range(len(sums)):
                deltas[action, index] -= share * sums[index]


class Expectation(NamedTuple):
    """The mean return of each action's distribution."""

    logits: np.ndarray  # (actions, atoms, samples)
    atoms: np.ndarray
    values: np.ndarray  # (actions, samples)
    scratch: np.ndarray  # (2, samples)

    @compiled
    def forward(self) -> None:
        all_logits, atoms, values, scratch = unpin(self)
        largest, mass = scratch[0], scratch[1]
        for action in range(len(values)):
            logits, means = all_logits[action], values[action]
            for sample in range(len(means)):
                largest[sample], mass[sample], means[sample] = logits[0, sample], ZERO, ZERO
            for atom in range(len(atoms)):
                for sample in range(len(means)):
                    largest[sample] = max(largest[sample], logits[atom, sample])
            for atom in range(len(atoms)):
                value = atoms[atom]
                for sample in range(len(means)):
                    weight = exp(logits[atom, sample] - largest[sample])
                    mass[sample] += weight
                    means[sample] += weight * value
            for sample in range(len(means)):
                means[sample] /= mass[sample]


class Greedy(NamedTuple):
    values: np.ndarray  # (actions, samples)
    forbidden: np.ndarray  # (samples, actions)
    actions: np.ndarray

    @compiled
    def choose(self) -> None:
        """The first best of the allowed actions."""
        values, forbidden, actions = unpin(self)
        for sample in range(len(actions)):
            best, highest = 0, np.float32(-np.inf)
            for action in range(len(values)):
                is_better = (values[action, sample] > highest) & ~forbidden[sample, action]
                best = action if is_better else best
                highest = values[action, sample] if is_better else highest
            actions[sample] = best
