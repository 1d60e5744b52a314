"""Python values as JSON and plain arrays, and back, with no pickle."""

import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlsuite_agents.files.allowed import CLASSES, FACTORIES, RECORDS
from rlsuite_agents.files.forms import FORMS, is_factory

_JOINS = {form.name: form.join for form in FORMS.values()}
_SPACES: dict[str, tuple[str, ...]] = {
    "Box": ("low", "high", "dtype"),
    "Discrete": ("n", "start", "dtype"),
    "MultiDiscrete": ("nvec", "start", "dtype"),
    "MultiBinary": ("n",),
    "Tuple": ("spaces",),
}
_PACKED_FROM = 256  # items of a list
_SPARSE_FROM = 2**14  # bytes of an array
_ITEM_BYTES = 32  # what a number costs in a list, more than in an array
_DEEPEST = 100
_LONGEST_DTYPE = 9000  # characters. NumPy reads no header of over 10,000
_PLAIN_KINDS = "biuf"  # of NumPy: bool, int, unsigned and float


@dataclass(frozen=True)
class Missing:
    """Stands for a user's function, class or object, which a file cannot hold."""

    description: str


class UnstorableError(ValueError):
    def __init__(self, description: str) -> None:
        super().__init__(f"A file cannot store {description}")
        self.description = description


class Encoder:
    """A value that JSON lacks becomes {"type": ..., "value": ...}, and so does every dict.

    `size` counts the bytes that the `Decoder` will spend of its budget.
    """

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.size = 0

    def encode(self, value: object, depth: int = 0) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if depth > _DEEPEST:
            raise UnstorableError("a value that contains itself, or is nested too deeply")
        if type(value) is not list:
            kind, parts = self._split(value)
        elif packed := self._packed(value):
            kind, parts = packed
        else:
            return [self.encode(each, depth + 1) for each in value]
        return {"type": kind, "value": self.encode(parts, depth + 1)}

    def _split(self, value: Any) -> tuple[str, Any]:
        cls, name = type(value), type(value).__name__
        if isinstance(value, dict) and cls.__module__.startswith("rlsuite_agents."):
            cls = dict  # the agent that saves one of our own kinds of dict also rebuilds it
        if cls in FORMS:
            return FORMS[cls].name, FORMS[cls].split(value)
        if cls is np.ndarray and not value.dtype.hasobject:
            return self._array(value)
        if isinstance(value, np.generic) and value.dtype.kind in _PLAIN_KINDS and value.nbytes <= 8:
            return "scalar", [value.dtype.str, value.item()]
        if isinstance(value, np.generic):
            return "array scalar", np.asarray(value)
        if isinstance(value, np.dtype) and value.subdtype is None:
            return "dtype", np.zeros(0, value) if value.names else value.str
        if cls is torch.Tensor and value.layout is torch.strided and value.dtype != torch.bfloat16:
            return "tensor with grad" if value.requires_grad else "tensor", value.numpy(force=True)
        if RECORDS.get(name) is cls:
            return "record", [name, _fields(value, inspect.signature(cls).parameters)]
        for space, fields in _SPACES.items():
            if isinstance(value, getattr(spaces, space)):
                return "space", [space, _fields(value, fields)]
        if isinstance(value, type) and CLASSES.get(value.__name__) is value:
            return "class", value.__name__
        if is_factory(value):
            return "factory", value.__name__
        if cls is Missing:
            return "missing", value.description
        if cls is np.ndarray:
            raise UnstorableError("an array of objects")
        raise UnstorableError(getattr(value, "__qualname__", f"a {name}"))

    def _packed(self, items: list[Any]) -> tuple[str, Any] | None:
        """A long list of like items as arrays, which are far smaller and quicker than JSON."""
        if len(items) < _PACKED_FROM or len(set(map(type, items))) > 1:
            return None
        cls = type(items[0])
        if cls in (list, tuple) and len(set(map(len, items))) == 1:
            columns = [list(column) for column in zip(*items, strict=True)]
            return (f"{cls.__name__}s", columns) if 0 < len(columns) < _PACKED_FROM else None
        if cls in (bool, float):
            kind, array = "numbers", np.array(items)
        elif cls is int and (largest := max(map(abs, items))) < 2**63:
            kind, array = "numbers", np.array(items, np.min_scalar_type(-1 - largest))
        elif issubclass(cls, np.number | np.bool_) or (cls is np.ndarray and items[0].ndim):
            if len({(each.shape, each.dtype) for each in items}) > 1:
                return None
            kind, array = "rows", np.array(items, items[0].dtype)
        else:
            return None
        self.size += len(items) * _ITEM_BYTES
        return kind, array

    def _array(self, array: np.ndarray) -> tuple[str, Any]:
        if array.dtype.names and len(str(array.dtype.descr)) > _LONGEST_DTYPE:
            raise UnstorableError("an array with so many fields")
        self.size += array.nbytes
        # Most rows of a Racetrack table are unreachable, and leaving them out beats compressing.
        if (
            array.nbytes >= _SPARSE_FROM
            and array.dtype.kind in _PLAIN_KINDS
            and array.itemsize <= 8
        ):
            flat = array.reshape(-1)
            bits = flat.view(f"u{array.itemsize}")
            sample = bits[np.random.default_rng(0).integers(len(bits), size=101)]
            filler = np.sort(sample)[50:51]  # a value that fills most places is the median
            is_set, index_type = bits != filler, np.min_scalar_type(len(bits))
            entry_bytes = index_type.itemsize + array.itemsize
            if np.count_nonzero(is_set) * entry_bytes < array.nbytes // 2:
                places = np.flatnonzero(is_set).astype(index_type)
                return "sparse array", [array.shape, filler.view(array.dtype), places, flat[places]]
        self.arrays.append(array)
        return "array", len(self.arrays) - 1


def _fields(value: object, names: Iterable[str]) -> dict[str, Any]:
    fields = {name: getattr(value, name) for name in names}
    # A space may keep its bounds in a subclass of ndarray, as Racetrack's does.
    return {k: np.asarray(v) if isinstance(v, np.ndarray) else v for k, v in fields.items()}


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
        match kind := node["type"]:
            case _ if kind in _JOINS:
                return _JOINS[kind](value)
            case "array":
                array = self.array_at(value)
                self._spend(array.nbytes)
                return array
            case "sparse array":
                return self._dense(*value)
            case "numbers" | "rows" if kind == "rows" or value.ndim == 1:
                self._spend(len(value) * _ITEM_BYTES)
                return value.tolist() if kind == "numbers" else [row.copy() for row in value]
            case "lists" | "tuples" if all(isinstance(column, list) for column in value):
                return list(map(list if kind == "lists" else tuple, zip(*value, strict=True)))
            case "scalar" if np.dtype(value[0]).kind in _PLAIN_KINDS and np.isscalar(value[1]):
                return np.dtype(value[0]).type(value[1])
            case "array scalar":
                return value[()]
            case "dtype":
                return np.dtype(value) if isinstance(value, str) else value.dtype
            case "tensor" | "tensor with grad":
                return torch.from_numpy(value).requires_grad_(kind != "tensor")
            case "space" if value[0] in _SPACES:
                return getattr(spaces, value[0])(**{k: value[1][k] for k in _SPACES[value[0]]})
            case "record" if value[0] in RECORDS:
                return RECORDS[value[0]](**value[1])
            case "class" if value in CLASSES:
                return CLASSES[value]
            case "factory" if value in FACTORIES:
                return FACTORIES[value]
            case "missing":
                return Missing(str(value))
        raise ValueError(f"it names a {kind} that is not allowed: {str(value)[:80]}")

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


def unstorable(value: object) -> Missing | None:
    """The first thing in a value that a file cannot hold, if there is any."""
    try:
        Encoder().encode(value, depth=10)  # in a file it lies some levels down
    except UnstorableError as error:
        return Missing(error.description)
    return None


def first_missing(value: Any) -> Missing | None:
    """The first thing in a decoded value that the file could not hold."""
    if isinstance(value, Missing):
        return value
    parts = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict | list | tuple):
        return next(filter(None, map(first_missing, parts)), None)
    return None
