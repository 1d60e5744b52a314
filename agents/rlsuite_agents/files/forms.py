"""The types that a file can hold besides JSON's: how each is taken apart and put together again."""

import collections
import copy
import inspect
import math
import numbers
import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from rlsuite_agents.files.allowed import BIT_GENERATORS, FACTORIES

_PURE_NAMES = {"array", "inf", "nan", "int8", "int16", "int32", "uint8", "uint32"}


class Form(NamedTuple):
    """`join(split(value))` equals `value`. Files hold `name`, so it never changes."""

    name: str
    split: Callable[[Any], Any]
    join: Callable[[Any], Any]


def _pairs(mapping: Any) -> list[list[Any]]:
    return [[key, value] for key, value in mapping.items()]


def _split_defaultdict(mapping: defaultdict) -> list[Any]:
    factory: Any = mapping.default_factory
    if _is_constant(factory):
        factory = partial(copy.deepcopy, factory())
    return [factory, _pairs(mapping)]


def _is_constant(function: object) -> bool:
    """Whether it is sure to give the same at every call, as `lambda: np.zeros(4)` is."""
    if not inspect.isfunction(function) or inspect.signature(function).parameters:
        return False
    found = inspect.getclosurevars(function)
    used = {**found.builtins, **found.globals, **found.nonlocals}
    return (
        set(function.__code__.co_names) <= {*used, *FACTORIES, *_PURE_NAMES}
        and not any(map(inspect.iscode, function.__code__.co_consts))
        and all(
            any(each is module for module in (np, math, collections))
            or isinstance(each, numbers.Number)
            or is_factory(each)
            for each in used.values()
        )
    )


def is_factory(value: object) -> bool:
    return any(value is each for each in FACTORIES.values())


def generator_at(state: dict[str, Any]) -> np.random.Generator:
    bits = BIT_GENERATORS[state["bit_generator"]]()
    bits.state = state
    return np.random.Generator(bits)


def _join_random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(BIT_GENERATORS[state["bit_generator"]]())
    generator.set_state(state)
    return generator


def _join_random(state: tuple[Any, ...]) -> random.Random:
    generator = random.Random()
    generator.setstate(state)
    return generator


def _items(parts: Any) -> list[Any]:
    """A damaged file might have a vast range or array here, and listing that would fill memory."""
    if not isinstance(parts, list):
        raise TypeError(f"it has a {type(parts).__name__} in place of a list")
    return parts


FORMS: dict[type, Form] = {
    tuple: Form("tuple", list, lambda parts: tuple(_items(parts))),
    set: Form("set", list, lambda parts: set(_items(parts))),
    frozenset: Form("frozenset", list, lambda parts: frozenset(_items(parts))),
    deque: Form(
        "deque",
        lambda queue: [list(queue), queue.maxlen],
        lambda parts: deque(_items(parts[0]), parts[1]),
    ),
    dict: Form("dict", _pairs, lambda parts: dict(_items(parts))),
    OrderedDict: Form("ordered dict", _pairs, lambda parts: OrderedDict(_items(parts))),
    Counter: Form("counter", _pairs, lambda parts: Counter(dict(_items(parts)))),
    defaultdict: Form(
        "defaultdict", _split_defaultdict, lambda parts: defaultdict(parts[0], _items(parts[1]))
    ),
    partial: Form(
        "partial",
        lambda call: [call.func, list(call.args), call.keywords],
        lambda parts: partial(parts[0], *_items(parts[1]), **parts[2]),
    ),
    bytes: Form("bytes", bytes.hex, bytes.fromhex),
    bytearray: Form("bytearray", bytearray.hex, bytearray.fromhex),
    complex: Form("complex", lambda z: [z.real, z.imag], lambda parts: complex(*_items(parts))),
    range: Form("range", lambda r: [r.start, r.stop, r.step], lambda parts: range(*_items(parts))),
    type(Path()): Form("path", Path.as_posix, Path),
    np.str_: Form("numpy text", str.__str__, lambda text: np.str_(str(text))),
    random.Random: Form("random", random.Random.getstate, _join_random),
    np.random.Generator: Form("generator", lambda rng: rng.bit_generator.state, generator_at),
    np.random.RandomState: Form(
        "random state", lambda rng: rng.get_state(legacy=False), _join_random_state
    ),
    torch.device: Form("device", str, torch.device),
    torch.Size: Form("size", list, lambda parts: torch.Size(_items(parts))),
    spaces.Dict: Form("dict space", lambda space: list(space.spaces.items()), spaces.Dict),
    TrainFrequencyUnit: Form("unit", lambda unit: unit.value, TrainFrequencyUnit),
}
"""By exact type: a subclass would come back as its base, without its own methods."""
