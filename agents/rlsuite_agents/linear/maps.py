"""Feature maps as kernels. Each `fill` writes the active features of a point, and counts them."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from gym_rlsuite.jit import kernel_methods

_BELOW_ONE = 1 - 1e-12


class FeatureMap(Protocol):
    def fill(self, point: np.ndarray, indices: np.ndarray, amounts: np.ndarray) -> int: ...

    def amount(self, amounts: np.ndarray, slot: int, k: int) -> float:
        """What `fill` wrote. Maps whose features are all 1 write and read nothing."""

    def step_size(self, index: int) -> float: ...


@kernel_methods
class UnitCube(NamedTuple):
    """Scales each variable into [0, 1). Where `widths` is infinite, by x / (1 + |x|)."""

    lows: np.ndarray
    widths: np.ndarray

    def scale(self, observation: Any, point: np.ndarray) -> bool:
        """False if the observation is not finite."""
        for axis in range(len(point)):
            value = np.float64(observation[axis])
            if not math.isfinite(value):
                return False
            if math.isinf(self.widths[axis]):
                unit = 0.5 + 0.5 * value / (1 + abs(value))
            else:
                unit = (value - self.lows[axis]) / self.widths[axis]
            point[axis] = min(max(unit, 0.0), _BELOW_ONE)
        return True


@kernel_methods
class Unscaled(NamedTuple):
    def scale(self, observation: Any, point: np.ndarray) -> bool:
        for axis in range(len(point)):
            point[axis] = observation[axis]
            if not math.isfinite(point[axis]):
                return False
        return True


@kernel_methods
class GridMap(NamedTuple):
    """Shifted grids over the cube: in each, the one cell that holds the point is active."""

    cells: np.ndarray  # per axis, the cells across the cube
    shifts: np.ndarray  # (axes, tilings), in cells
    strides: np.ndarray  # per axis
    groups: np.ndarray  # per axis: the first active feature of the grids that it belongs to
    bases: np.ndarray  # per active feature: where its grid's weights begin

    def fill(self, point: np.ndarray, indices: np.ndarray, amounts: np.ndarray) -> int:
        for k in range(len(self.bases)):
            indices[k] = self.bases[k]
        for axis in range(len(point)):
            position, stride = point[axis] * self.cells[axis], self.strides[axis]
            group = indices[self.groups[axis] :]
            for tiling in range(self.shifts.shape[1]):
                group[tiling] += np.int32(position + self.shifts[axis, tiling]) * stride
        return len(self.bases)

    def amount(self, amounts: np.ndarray, slot: int, k: int) -> float:
        return 1.0

    def step_size(self, index: int) -> float:
        return 1.0


@kernel_methods
class CosineMap(NamedTuple):
    """cos(pi c . x) for each row c of `frequencies`, with a step size of 1 / |c|."""

    frequencies: np.ndarray
    step_sizes: np.ndarray

    def fill(self, point: np.ndarray, indices: np.ndarray, amounts: np.ndarray) -> int:
        for k in range(len(self.frequencies)):
            phase = 0.0
            for axis in range(len(point)):
                phase += self.frequencies[k, axis] * point[axis]
            indices[k], amounts[k] = k, math.cos(math.pi * phase)
        return len(self.frequencies)

    def amount(self, amounts: np.ndarray, slot: int, k: int) -> float:
        return amounts[slot, k]

    def step_size(self, index: int) -> float:
        return self.step_sizes[index]


@kernel_methods
class NonZeroMap(NamedTuple):
    """The point is the feature vector already."""

    def fill(self, point: np.ndarray, indices: np.ndarray, amounts: np.ndarray) -> int:
        count = 0
        for index in range(len(point)):
            if point[index] != 0:
                indices[count], amounts[count] = index, point[index]
                count += 1
        return count

    def amount(self, amounts: np.ndarray, slot: int, k: int) -> float:
        return amounts[slot, k]

    def step_size(self, index: int) -> float:
        return 1.0
