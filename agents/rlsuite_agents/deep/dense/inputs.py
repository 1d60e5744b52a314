"""Observations into a network's first units: as they are, with Fourier features, or one-hot."""

import math
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite.jit import kernel
from rlsuite_agents.deep.dense.matrices import LANES, loop_kernel, multiply
from rlsuite_agents.deep.layers import RandomFourierFeatures
from rlsuite_agents.deep.networks import DeepQNetwork

_TAYLOR = tuple(
    np.float32((-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1))
    for k in reversed(range(6))
)
_TURNS_PER_RADIAN = np.float32(1 / math.tau)


class Inputs(NamedTuple):
    """The units are plain numbers with their sines and cosines, if any, or else one-hot."""

    n_plain: int
    n_frequencies: int
    frequencies: np.ndarray  # flat
    hot: np.ndarray  # for each one-hot unit, an index into the observation and the value to match

    @classmethod
    def of(cls, network: DeepQNetwork) -> "Inputs":
        space, extractor = network.observation_space, network.features_extractor
        frequencies, hot = np.zeros((0, 0), np.float32), []
        if isinstance(extractor, RandomFourierFeatures):
            frequencies = extractor.frequencies.detach().numpy()
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            for index, (start, size) in enumerate(zip(np.ravel(space.start), sizes, strict=True)):
                hot += [(index, start + value) for value in range(size)]
        n_plain = 0 if hot else math.prod(space.shape or ())
        table = np.array(hot, np.int64).reshape(-1, 2)
        return cls(n_plain, len(frequencies), frequencies.reshape(-1), table)


@loop_kernel
def fill_tile(inputs: Inputs, rows: np.ndarray, tile: np.ndarray) -> None:
    """From up to LANES observations."""
    n_plain, n_waves = inputs.n_plain, inputs.n_frequencies
    for lane in range(len(rows)):
        for unit in range(n_plain):
            tile[unit, lane] = rows[lane, unit]
        for unit in range(len(inputs.hot)):
            tile[unit, lane] = rows[lane, inputs.hot[unit, 0]] == inputs.hot[unit, 1]
    if n_waves:
        sines, cosines = tile[n_plain : n_plain + n_waves], tile[n_plain + n_waves :]
        multiply(inputs.frequencies, n_plain, 1, tile[:n_plain], sines)
        for wave in range(n_waves):
            for lane in range(LANES):
                turns = sines[wave, lane] * _TURNS_PER_RADIAN
                turns -= np.rint(turns)
                cosines[wave, lane] = _sine(np.float32(0.25) - abs(turns))
                sines[wave, lane] = _sine(_mirrored(turns))


@kernel
def _mirrored(turns: np.float32) -> np.float32:
    """The angle within a quarter turn of 0 that has the same sine."""
    return max(min(turns, np.float32(0.5) - turns), np.float32(-0.5) - turns)


@kernel
def _sine(turns: np.float32) -> np.float32:
    """To float32's precision within a quarter turn. Unlike `math.sin`, it vectorises."""
    total = np.float32(0)
    for coefficient in _TAYLOR:
        total = total * turns * turns + coefficient
    return total * turns
