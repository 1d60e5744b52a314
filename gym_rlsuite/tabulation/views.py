"""What an agent is shown of a state, as a hashable key: the observation and the action mask."""

import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike

View = tuple[Hashable, bytes | None]
_ARRAYS = (spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)


class Coder(NamedTuple):
    """Turns the observations of one space into hashable keys, and back."""

    key: Callable[[Any], Hashable]
    observation: Callable[[Any], Any]


def coder_for(space: spaces.Space) -> Coder:
    if isinstance(space, spaces.Discrete):
        return Coder(_integer, int)
    if isinstance(space, _ARRAYS):
        dtype, shape = space.dtype, space.shape
        return Coder(
            lambda observation: _array(observation, dtype).reshape(shape).tobytes(),
            lambda key: np.frombuffer(key, dtype).reshape(shape).copy(),
        )
    if isinstance(space, spaces.Tuple):
        keys, observations = zip(*map(coder_for, space), strict=True)
        return Coder(
            lambda parts: tuple([key(part) for key, part in zip(keys, parts, strict=True)]),
            lambda key: tuple(map(operator.call, observations, key)),
        )
    if isinstance(space, spaces.Dict):
        names, inner = list(space), coder_for(spaces.Tuple(space.values()))
        return Coder(
            lambda parts: inner.key([parts[name] for name in names]),
            lambda key: dict(zip(names, inner.observation(key), strict=True)),
        )
    return Coder(_text, str)


def form_of(observation: Any) -> object:
    """What a policy can see of an observation besides its values: types, and the order of keys."""
    if isinstance(observation, dict):
        return tuple(observation), form_of(tuple(observation.values()))
    if isinstance(observation, tuple | list):
        return type(observation), *map(form_of, observation)
    if isinstance(observation, np.ndarray):
        return observation.dtype, observation.shape
    return type(observation)


def detached(observation: Any) -> Any:
    """A copy in the same form, which shares nothing with the env."""
    if isinstance(observation, dict):
        return {name: detached(part) for name, part in observation.items()}
    if isinstance(observation, list):
        return list(map(detached, observation))
    if isinstance(observation, tuple):
        return getattr(type(observation), "_make", tuple)(map(detached, observation))
    return np.array(observation) if isinstance(observation, np.ndarray) else observation


def _integer(observation: Any) -> int:
    if type(observation) is int:
        return observation
    value = _array(observation, np.float64).item()
    if value != int(value):
        raise ValueError(f"{value} is no integer")
    return int(value)


def _array(observation: Any, dtype: DTypeLike) -> np.ndarray:
    array = np.asarray(observation, dtype)
    if array.dtype.kind == "f":
        return array + 0.0  # which makes -0.0 into 0.0
    if array is not observation and array.tolist() != np.asarray(observation).tolist():
        raise ValueError(f"as {array.dtype} it would be {array}")
    return array


def _text(observation: Any) -> str:
    if not isinstance(observation, str):
        raise ValueError("only spaces of numbers and of text can be listed")
    return observation
