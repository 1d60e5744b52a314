"""Compiling a user's plain feature function."""

import copy
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite.jit import compiled_allocating, kernel_methods
from gym_rlsuite.jit.plain import Callback, NotCompiled, PlainCode
from gym_rlsuite.jit.structs import Struct
from gym_rlsuite.stock import is_library

_TRIALS = 32


@kernel_methods
class FunctionScaler(NamedTuple):
    """Stands in for a scaler such as `UnitCube`, and gives the function's feature vector."""

    function: Callback
    inputs: np.ndarray
    outputs: np.ndarray

    def scale(self, observation: Any, point: np.ndarray) -> bool:
        for axis in range(len(self.inputs)):
            self.inputs[axis] = observation[axis]
        if self.function.call() != 0:
            return False
        for index in range(len(point)):
            point[index] = self.outputs[index]
        return True


@compiled_allocating
def _features(given: Any, result: Any) -> int:
    features = np.asarray(given.function(given.observation)).ravel()
    if len(features) != len(result.outputs):
        return 1
    for index in range(len(features)):
        result.outputs[index] = features[index]
        if not math.isfinite(result.outputs[index]):
            return 1
    return 0


class CompiledFeatures:
    """`scaler` takes an observation as a vector, and shows it to the function as the env would."""

    settle = None

    def __init__(
        self, function: Callable[[Any], Any], space: spaces.Space, size: int, code: PlainCode
    ) -> None:
        if not inspect.isfunction(function) or is_library(function.__module__):
            raise NotCompiled("it is no plain function of your own")
        self.function, self.space, self.has_changed = function, space, code.has_changed
        self._array = np.zeros(space.shape or (), space.dtype)
        self._given = Struct({"function": function, "observation": self._blank()}, {})
        self._inputs = self._array.reshape(-1) if space.shape else self._given.cell("observation")
        self._outputs = np.zeros(size)
        self._structs = self._given, Struct({"outputs": self._outputs}, {})
        callback = code.callback(_features, self._structs, self._is_alike)
        self.scaler = FunctionScaler(callback, self._inputs, self._outputs)

    def error(self) -> Exception | None:
        """What Python makes of the observation on which the compiled code failed."""
        try:
            self._in_python()
        except Exception as error:
            return error
        return None

    def _blank(self) -> Any:
        if self.space.shape:
            return self._array
        if isinstance(self.space, spaces.Discrete):
            return 0
        if isinstance(self.space, spaces.Tuple) and all(
            type(x) is spaces.Discrete for x in self.space
        ):
            return (0,) * len(self.space)
        raise NotCompiled(f"its observations are no arrays or integers, but {self.space}")

    def _in_python(self) -> np.ndarray:
        numbers = self._inputs.tolist()
        seen = numbers[0] if isinstance(self.space, spaces.Discrete) else tuple(numbers)
        features = self.function(self._array.copy() if self.space.shape else seen)
        return np.array(features, float).reshape(len(self._outputs))

    def _is_alike(self) -> bool:
        space = copy.deepcopy(self.space)
        space.seed(0)
        for _ in range(_TRIALS):
            self._inputs[:] = np.ravel(space.sample())
            try:
                with np.errstate(all="ignore"):
                    expected = self._in_python()
            except Exception:  # no env need give every observation of its space
                continue
            if np.isfinite(expected).all() and not self._gives(expected):
                return False
        return True

    def _gives(self, expected: np.ndarray) -> bool:
        try:
            # NumPy stays with float32 where Numba goes on in float64.
            return not _features(*self._structs) and np.allclose(
                self._outputs, expected, 1e-4, 1e-4
            )
        except Exception:
            return False
