"""Packed observations into a network's inputs: as they are or one-hot, and Fourier features."""

import math
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite.jit import compiled, unpin
from rlsuite_agents.mlp.numerics import HALF, ONE, ZERO, multiply, vector_kernel

_TAYLOR = tuple(
    np.float32((-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1))
    for k in reversed(range(6))
)
_TURNS_PER_RADIAN, _QUARTER = np.float32(1 / math.tau), np.float32(0.25)
_PLAIN = 0


class Encoding(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray  # each one's number of categories or _PLAIN, and its first category
    inputs: np.ndarray

    @classmethod
    def of(cls, space: spaces.Space, rows: np.ndarray, inputs: np.ndarray) -> "Encoding":
        columns: list[tuple[int, int]] = []
        for part in space.values() if isinstance(space, spaces.Dict) else [space]:
            if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
                sizes = part.n if isinstance(part, spaces.Discrete) else part.nvec
                columns += zip(np.ravel(sizes), np.ravel(part.start), strict=True)
            else:
                columns += [(_PLAIN, 0)] * math.prod(part.shape or ())
        return cls(rows, np.array(columns, np.int64).reshape(-1, 2), inputs)

    @compiled
    def encode(self) -> None:
        rows, columns, inputs = unpin(self)
        unit = 0
        for column in range(len(columns)):
            size, first = columns[column, 0], columns[column, 1]
            if size == _PLAIN:
                for sample in range(len(rows)):
                    inputs[unit, sample] = rows[sample, column]
                unit += 1
                continue
            for category in range(unit, unit + size):
                for sample in range(len(rows)):
                    inputs[category, sample] = ZERO
            for sample in range(len(rows)):
                if not first <= rows[sample, column] < first + size:
                    raise ValueError("A discrete observation is outside the observation space")
                inputs[unit + int(rows[sample, column]) - first, sample] = ONE
            unit += size


class FourierFeatures(NamedTuple):
    """What `RandomFourierFeatures` puts after the plain inputs."""

    frequencies: np.ndarray
    plain: np.ndarray
    sines: np.ndarray
    cosines: np.ndarray

    @classmethod
    def of(cls, frequencies: np.ndarray, inputs: np.ndarray) -> "FourierFeatures":
        return cls(frequencies, *np.split(inputs, np.cumsum(frequencies.shape[::-1])))

    @compiled
    def encode(self) -> None:
        frequencies, plain, phases, out = unpin(self)
        multiply(frequencies, False, plain, False, phases)
        sines, cosines = phases.reshape(-1), out.reshape(-1)
        for index in range(len(sines)):
            turns = sines[index] * _TURNS_PER_RADIAN
            turns -= np.rint(turns)
            cosines[index] = _sine(_QUARTER - abs(turns))
            sines[index] = _sine(max(min(turns, HALF - turns), -HALF - turns))


@vector_kernel
def _sine(turns: np.float32) -> np.float32:
    """To float32's precision within a quarter turn of 0. Unlike `math.sin`, it vectorises."""
    series = ZERO
    for coefficient in _TAYLOR:
        series = series * turns * turns + coefficient
    return series * turns
