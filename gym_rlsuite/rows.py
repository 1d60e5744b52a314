"""The order of rows in a Q-table, or in any other array by state."""

import copy
import math
import re
import zlib
from collections.abc import Hashable, Sequence
from numbers import Integral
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
    """Numbers the observations of a finite env whose space has no order of its own, as given.

    :param observations: all of them, in an array. Those that have parts go by `as_numbers`.
    """

    def __init__(self, observations: np.ndarray, space: spaces.Space) -> None:
        self.n_rows, self._dtype, self._listed = len(observations), observations.dtype, observations
        self.space = space
        self._rows = {self._key(each): row for row, each in enumerate(observations)}

    def row(self, observation: Any) -> int:
        row = self._rows.get(self._key(observation))
        if row is None:
            raise ValueError(f"The observation {observation} is none of this table's states")
        return row

    def rows(self, observations: Any) -> np.ndarray:
        return np.array([self.row(each) for each in observations], np.int64)

    def observations(self, rows: Any) -> np.ndarray:
        return self._listed[rows]

    def _key(self, observation: Any) -> bytes:
        if self.space.shape is None and not isinstance(observation, np.ndarray):
            observation = as_numbers(self.space, observation)
        return (np.asarray(observation, self._dtype) + self._dtype.type(0)).tobytes()  # no -0.0


def is_numbered(space: spaces.Space | None) -> bool:
    """Whether `RowIndex` takes the space. The rows of any other are the observations that occur."""
    if isinstance(space, spaces.Tuple):
        return all(map(is_numbered, space))
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


def by_labels(
    table: Any, states: Sequence[Hashable] | None = None, actions: Sequence[Hashable] | None = None
) -> np.ndarray:
    """A table as an array. A data frame goes by its labels: numbers, tuples or these names."""
    if hasattr(table, "sort_index"):
        table = table.take(_order(list(table.index), states or ()))
        if table.ndim == 2:
            table = table.take(_order(list(table.columns), actions or ()), axis=1)
    return np.asarray(table)


def from_grid(
    table: np.ndarray, space: spaces.Space, observations: np.ndarray
) -> np.ndarray | None:
    """The entries for these observations, of a table with an axis for each integer of a `Box`.

    Or for each key of a `Dict`, if the axes' lengths tell which is whose.
    """
    if isinstance(space, spaces.Dict):
        return _from_axes_by_key(table, space, observations)
    if not (isinstance(space, spaces.Box) and space.is_bounded() and len(space.shape) == 1):
        return None
    sizes = tuple((space.high.astype(float) - space.low + 1).tolist())
    digits = observations - space.low.astype(float)
    is_on_grid = ((digits % 1 == 0) & (digits >= 0) & (digits < sizes)).all()
    fits = is_on_grid and len(sizes) > 1 and table.shape[: len(sizes)] == sizes
    return table[tuple(digits.astype(np.int64).T)] if fits else None


def _from_axes_by_key(
    table: np.ndarray, space: spaces.Dict, observations: np.ndarray
) -> np.ndarray | None:
    parts = [part for part in space.values() if isinstance(part, spaces.Discrete)]
    sizes, lengths = [int(part.n) for part in parts], table.shape[: len(space)]
    if not 1 < len(set(sizes)) == len(space) or sorted(lengths) != sorted(sizes):
        return None
    if observations.dtype == object:
        observations = np.array([as_numbers(space, each) for each in observations])
    digits = observations.astype(np.int64) - [part.start for part in parts]
    return table[tuple(digits[:, sizes.index(length)] for length in lengths)]


def _order(labels: list[Any], names: Sequence[Hashable]) -> list[int]:
    """The places of `names` among the labels, or of rising numbers, or else all as they stand."""
    for key in (lambda label: label, _plain):
        places = {key(label): place for place, label in enumerate(labels)}
        if len(names) == len(labels) == len(places) and places.keys() == set(map(key, names)):
            return [places[key(name)] for name in names]
    is_sortable = all(isinstance(label, Integral | tuple) for label in labels)
    return sorted(range(len(labels)), key=labels.__getitem__ if is_sortable else None)


def _plain(label: Hashable) -> str:
    """The "left" of "Left" or "Q_left"."""
    return re.sub(r"^[qp](?=[\W_])|[\W_]", "", str(label).lower())


def parts_of(space: spaces.Space, observation: Any) -> list[tuple[spaces.Space, Any]]:
    """The innermost spaces of a `Dict` or a `Tuple`, each with its part of an observation."""
    if isinstance(space, spaces.Dict):
        return [part for name in space for part in parts_of(space[name], observation[name])]
    if isinstance(space, spaces.Tuple):
        pairs = zip(space, observation, strict=True)
        return [part for pair in pairs for part in parts_of(*pair)]
    return [(space, observation)]


def as_numbers(space: spaces.Space, observation: Any) -> np.ndarray:
    """One observation as a vector, with its parts side by side. A text is a checksum."""
    parts = [
        [zlib.crc32(value.encode())] if isinstance(value, str) else np.asarray(value, part.dtype)
        for part, value in parts_of(space, observation)
    ]
    return np.concatenate(parts, axis=None, dtype=float)


def from_numbers(space: spaces.Space, numbers: np.ndarray) -> Any:
    """The inverse of `as_numbers`."""
    rest = iter(numbers.tolist())

    def part(space: spaces.Space) -> Any:
        if isinstance(space, spaces.Dict):
            return {name: part(space[name]) for name in space}
        if isinstance(space, spaces.Tuple):
            return tuple(map(part, space))
        if isinstance(space, spaces.Discrete):
            return int(next(rest))
        shape = space.shape or ()
        return np.fromiter(rest, space.dtype, math.prod(shape)).reshape(shape)

    return part(space)


def stacked(space: spaces.Space, observations: list[Any]) -> np.ndarray:
    """Observations as `FiniteMDP` holds them: an array of numbers if one will do, or of objects."""
    if space.shape is not None:
        return np.array(observations, space.dtype)
    if is_numbered(space):
        return np.array([_flat(each) for each in observations], np.int64)
    return np.fromiter(observations, object, len(observations))


def batched(space: spaces.Space, observations: np.ndarray) -> Any:
    """Some of `stacked`'s observations as a VecEnv gives them: a `Dict` as a dict of arrays."""
    if observations.dtype != object:
        return observations.copy()

    def batch(space: spaces.Space, values: list[Any]) -> Any:
        if isinstance(space, spaces.Dict):
            return {name: batch(space[name], [each[name] for each in values]) for name in space}
        if isinstance(space, spaces.Tuple):
            return tuple(map(batch, space, map(list, zip(*values, strict=True))))
        return np.array(values)

    return batch(space, list(observations))


def unstacked(space: spaces.Space, observation: Any) -> Any:
    """A fresh copy of one of `stacked`'s observations, in the form that the env gives."""
    if isinstance(space, spaces.Tuple) and isinstance(observation, np.ndarray):
        sizes = [len(_axes(part)) for part in space]
        parts = np.split(observation, np.cumsum(sizes)[:-1])
        return tuple(map(unstacked, space, parts))
    if isinstance(space, spaces.Discrete):
        return np.asarray(observation).item()
    copied = copy.deepcopy(observation)
    return copied if space.shape is None else copied.reshape(space.shape)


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
    raise ValueError(needs_finite(space))


def needs_finite(space: spaces.Space | None) -> str:
    """The error message for a space that cannot index a table."""
    return (
        f"A table needs Discrete, MultiDiscrete or Tuple observations, or an env that can be "
        f'tabulated, not {space}. For continuous ones use "LinearPolicy" (LinearQLearning) or '
        '"MlpPolicy" (PERDoubleDQN).'
    )
