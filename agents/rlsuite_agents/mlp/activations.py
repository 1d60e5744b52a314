"""Activation functions. `at(x)` gives the value and the derivative.

Each class has the name of torch's module, and its fields are that module's attributes.
"""

import math
from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.mlp.numerics import HALF, ONE, ZERO, exp, expm1, reciprocal

Pair = tuple[np.float32, np.float32]

_TWO = np.float32(2)
_DENSITY_AT_ZERO = np.float32(1 / math.sqrt(math.tau))
# The normal distribution's tail, to 1e-7 (Abramowitz and Stegun, formula 26.2.17).
_TAIL_SCALE = np.float32(0.2316419)
_TAIL = tuple(map(np.float32, (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153)))


@kernel_methods
class ReLU(NamedTuple):
    def at(self, x: np.float32) -> Pair:
        return (ZERO, ZERO) if x <= 0 else (x, ONE)


@kernel_methods
class LeakyReLU(NamedTuple):
    negative_slope: np.float32

    def at(self, x: np.float32) -> Pair:
        slope = ONE if x > 0 else self.negative_slope
        return slope * x, slope


@kernel_methods
class ELU(NamedTuple):
    alpha: np.float32

    def at(self, x: np.float32) -> Pair:
        below = self.alpha * expm1(x)
        return (x, ONE) if x > 0 else (below, below + self.alpha)


@kernel_methods
class Tanh(NamedTuple):
    def at(self, x: np.float32) -> Pair:
        grown = expm1(x + x)
        value = grown * reciprocal(grown + _TWO)
        return value, ONE - value * value


@kernel_methods
class Sigmoid(NamedTuple):
    def at(self, x: np.float32) -> Pair:
        value = reciprocal(ONE + exp(-x))
        return value, value * (ONE - value)


@kernel_methods
class SiLU(NamedTuple):
    def at(self, x: np.float32) -> Pair:
        gate = reciprocal(ONE + exp(-x))
        return x * gate, gate * (ONE + x * (ONE - gate))


@kernel_methods
class GELU(NamedTuple):
    def at(self, x: np.float32) -> Pair:
        density = _DENSITY_AT_ZERO * exp(-HALF * x * x)
        nearness, series = reciprocal(ONE + _TAIL_SCALE * abs(x)), ZERO
        for coefficient in _TAIL:
            series = (series + coefficient) * nearness
        gate = ONE - density * series if x > 0 else density * series
        return x * gate, gate + x * density


ACTIVATIONS = (ReLU, LeakyReLU, ELU, Tanh, Sigmoid, SiLU, GELU)
