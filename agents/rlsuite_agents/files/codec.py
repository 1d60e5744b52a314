"""Python values as JSON and plain arrays, and back, with no pickle."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from rlsuite_agents.files.allowed import CLASSES, RECORDS

_SPACES: dict[str, tuple[str, ...]] = {
    "Box": ("low", "high", "dtype"),
    "Discrete": ("n", "start", "dtype"),
    "MultiDiscrete": ("nvec", "start", "dtype"),
    "MultiBinary": ("n",),
    "Tuple": ("spaces",),
}
_SPARSE_FROM = 2**16


@dataclass(frozen=True)
class Missing:
    """Stands for a user's function, class or object, which a file cannot hold."""

    description: str


class Encoder:
    """A value that JSON lacks becomes {"type": ..., "value": ...}, and so does every dict."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return self.encode(value.item())
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(each) for each in value]
        if isinstance(value, PurePath | torch.device | np.dtype):
            return str(value)
        kind, parts = self._parts(value)
        return {"type": kind, "value": parts}

    def _parts(self, value: Any) -> tuple[str, Any]:
        name = type(value).__name__
        if isinstance(value, torch.Tensor):
            return "tensor", self.encode(value.detach().cpu().numpy())
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return self._array(value)
        if RECORDS.get(name) is type(value):
            return "record", [name, self._fields(value, inspect.signature(type(value)).parameters)]
        if isinstance(value, dict):
            return "dict", [self.encode([key, each]) for key, each in value.items()]
        if isinstance(value, tuple):
            return "tuple", self.encode(list(value))
        if isinstance(value, spaces.Dict):
            return "dict space", self.encode(list(value.spaces.items()))
        if name in _SPACES and isinstance(value, spaces.Space):
            return "space", [name, self._fields(value, _SPACES[name])]
        if isinstance(value, TrainFrequencyUnit):
            return "unit", value.value
        if isinstance(value, type) and CLASSES.get(value.__name__) is value:
            return "class", value.__name__
        return "missing", getattr(value, "__qualname__", f"a {name}")

    def _fields(self, value: Any, names: Any) -> Any:
        return self.encode({name: getattr(value, name) for name in names})

    def _array(self, array: np.ndarray) -> tuple[str, Any]:
        # Most rows of a Racetrack table are unreachable, and leaving them out beats compressing.
        if array.size >= _SPARSE_FROM and array.dtype.kind in "biuf":
            bits = array.reshape(-1).view(f"u{array.itemsize}")
            is_set = bits != bits[0]
            if np.count_nonzero(is_set) < array.size // 3:
                places = np.flatnonzero(is_set)
                parts = [array.shape, array.flat[:1], places, array.reshape(-1)[places]]
                return "sparse array", self.encode(parts)
        self.arrays.append(array)
        return "array", len(self.arrays) - 1


class Decoder:
    def __init__(self, array_at: Callable[[int], np.ndarray], budget: int) -> None:
        self.array_at = array_at
        self.budget = budget

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(each) for each in node]
        if not isinstance(node, dict):
            return node
        value = self.decode(node["value"])
        match node["type"]:
            case "array":
                array = self.array_at(value)
                self._spend(array.nbytes)
                return array
            case "sparse array":
                return self._dense(*value)
            case "tensor":
                return torch.from_numpy(value)
            case "dict":
                return dict(value)
            case "tuple":
                return tuple(value)
            case "dict space":
                return spaces.Dict(value)
            case "space" if value[0] in _SPACES:
                return getattr(spaces, value[0])(**{k: value[1][k] for k in _SPACES[value[0]]})
            case "unit":
                return TrainFrequencyUnit(value)
            case "record" if value[0] in RECORDS:
                return RECORDS[value[0]](**value[1])
            case "class" if value in CLASSES:
                return CLASSES[value]
            case "missing":
                return Missing(str(value))
        raise ValueError(f"it names a {node['type']} that is not allowed: {str(value)[:80]}")

    def _dense(
        self, shape: tuple[int, ...], filler: np.ndarray, places: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        self._spend(math.prod(shape) * values.itemsize)
        array = np.zeros(shape, values.dtype)  # untouched zeros take no memory
        if any(filler.tobytes()):
            array[...] = filler[0]
        array.reshape(-1)[places] = values
        return array

    def _spend(self, size: int) -> None:
        self.budget -= size
        if self.budget < 0:
            raise ValueError("its arrays are too large")


def first_missing(value: Any) -> Missing | None:
    """The first thing in a decoded value that the file could not hold."""
    if isinstance(value, Missing):
        return value
    parts = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict | list | tuple):
        return next(filter(None, map(first_missing, parts)), None)
    return None
