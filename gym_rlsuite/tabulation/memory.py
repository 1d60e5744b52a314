"""Noticing a policy that remembers: one that sets a flag as it acts, and later goes by it."""

import inspect
from collections.abc import Iterator
from enum import Enum
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite.stock import module_name
from gym_rlsuite.tabulation.places import Place
from gym_rlsuite.tabulation.snapshots import MISSING
from gym_rlsuite.tabulation.source import is_envs_own

_PLAIN = (int, float, str, tuple, list, type(None), np.generic, np.ndarray, Enum)
_DEEPEST = 4
_LARGEST_DICT = 50  # a larger one is a table

Memory = dict[tuple[int, str], tuple[Place, Any]]


def memory_of(policy: object) -> Memory:
    """The plain values in a policy's attributes, and in the variables that its code names."""
    found = ((place, place.read()) for place in _places(policy, _DEEPEST))
    return {
        (id(place.owner), place.name): (place, value)
        for place, value in found
        if isinstance(value, _PLAIN)
    }


def differences(memories: list[Memory]) -> tuple[list[Place], list[list[Any]]]:
    """The places in which the memories differ, and what each memory holds in them."""
    places, columns = [], []
    for key, (place, _) in memories[-1].items():
        column = [each[key][1] if key in each else MISSING for each in memories]
        if any(each is not column[0] for each in column):
            places.append(place)
            columns.append(column)
    return places, [list(row) for row in zip(*columns, strict=True)]


def recall(places: list[Place], values: list[Any]) -> None:
    for place, value in zip(places, values, strict=True):
        place.write(value)


def _places(value: Any, depth: int) -> Iterator[Place]:
    if not depth or isinstance(value, gym.Env | type):
        return
    own: list[Place] = []
    if inspect.ismethod(value):
        yield from _places(value.__self__, depth)
    elif inspect.isfunction(value) and is_envs_own(value.__module__):
        own = [Place(cell, "cell_contents") for cell in value.__closure__ or ()]
        own += [Place(value.__globals__, name) for name in value.__code__.co_names]
        own += [Place(vars(value), name) for name in vars(value)]
    elif type(value) is dict and len(value) <= _LARGEST_DICT:
        own = [Place(value, name) for name in value if isinstance(name, str)]
    elif depth == _DEEPEST or is_envs_own(module_name(type(value))):
        attributes = getattr(value, "__dict__", {})
        own = [Place(attributes, name) for name in attributes] if type(attributes) is dict else []
        yield from _places(getattr(type(value), "predict", None), depth - 1)
    for place in own:
        yield place
        yield from _places(place.read(), depth - 1)
