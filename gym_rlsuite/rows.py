"""The order of rows in a Q-table, or in any other array by state."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces


class RowIndex:
    """Numbers a discrete space: `np.ravel_multi_index` of the observation minus its `start`."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.sizes, self.starts = zip(*_axes(space), strict=True)
        self.n_rows = math.prod(self.sizes)
        self._axes = list(zip(self.sizes, self.starts, strict=True))
        self._is_scalar = isinstance(space, spaces.Discrete)

    def row(self, observation: Any) -> int:
        """The row of one observation."""
        if self._is_scalar and type(observation) is int:
            row = observation - self.starts[0]
            if 0 <= row < self.n_rows:
                return row
        row = 0
        for value, (size, start) in zip(_flat(observation), self._axes, strict=True):
            if not start <= value < start + size or value % 1:
                raise self._outside(observation)
            row = row * size + int(value) - start
        return row

    def rows(self, observations: Any) -> np.ndarray:
        """The rows of a batch. A `Tuple` observation is a row of integers."""
        table = np.asarray(observations).reshape(-1, len(self.sizes))
        digits = table - np.array(self.starts)
        is_inside = ((digits >= 0) & (digits < self.sizes) & (digits == digits // 1)).all(axis=1)
        if not is_inside.all():
            raise self._outside(table[is_inside.argmin()].squeeze())
        return np.ravel_multi_index(tuple(digits.astype(np.int64, copy=False).T), self.sizes)

    def observations(self, rows: Any) -> np.ndarray:
        """The inverse of `rows`."""
        table = np.stack(np.unravel_index(rows, self.sizes), axis=-1) + self.starts
        return table if self.space.shape is None else table.reshape(-1, *self.space.shape)

    def _outside(self, observation: Any) -> ValueError:
        return ValueError(f"The observation {observation} is outside the space {self.space}")


class ListedRows:
    """Numbers the observations of a finite env whose space is a `Box`, in the order given."""

    def __init__(self, observations: np.ndarray) -> None:
        self.n_rows, self._dtype, self._listed = len(observations), observations.dtype, observations
        self._rows = {each.tobytes(): row for row, each in enumerate(observations)}

    def row(self, observation: Any) -> int:
        row = self._rows.get(np.asarray(observation, self._dtype).tobytes())
        if row is None:
            raise ValueError(f"The observation {observation} is none of this table's states")
        return row

    def rows(self, observations: Any) -> np.ndarray:
        return np.array([self.row(each) for each in observations], np.int64)

    def observations(self, rows: Any) -> np.ndarray:
        return self._listed[rows]


def _flat(observation: Any) -> list[Any]:
    if isinstance(observation, np.ndarray):
        return observation.ravel().tolist()
    if isinstance(observation, tuple | list):
        return [value for part in observation for value in _flat(part)]
    return [observation]


def _axes(space: spaces.Space) -> list[tuple[int, int]]:
    if isinstance(space, spaces.Discrete):
        return [(int(space.n), int(space.start))]
    if isinstance(space, spaces.MultiDiscrete):
        return list(zip(space.nvec.ravel().tolist(), space.start.ravel().tolist(), strict=True))
    if isinstance(space, spaces.Tuple):
        return [axis for part in space for axis in _axes(part)]
    raise ValueError(
        f"A table needs Discrete, MultiDiscrete or Tuple observations, not {space}. "
        'For continuous ones use "LinearPolicy" (LinearQLearning) or "MlpPolicy" (PERDoubleDQN).'
    )
