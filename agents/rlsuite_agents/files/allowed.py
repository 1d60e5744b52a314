"""The classes that a file may name. Nothing else is ever looked up or built."""

import copy
import inspect
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from stable_baselines3.common import torch_layers, type_aliases, utils

Class = TypeVar("Class", bound=type)

CLASSES: dict[str, type] = {}
"""Stored by name: policies, activations, optimizers and feature extractors."""

RECORDS: dict[str, type] = {}
"""Whose instances are stored too, as the arguments that their constructor takes."""

_FACTORIES: list[Any] = [bool, int, float, str, list, tuple, set, dict, Counter, defaultdict, deque]
_FACTORIES += [np.zeros, np.ones, np.full, np.float32, np.float64, np.int64, copy.deepcopy]
FACTORIES: dict[str, Callable[..., Any]] = {each.__name__: each for each in _FACTORIES}
"""What may make a `defaultdict`'s new entries. Loading never calls one."""

BIT_GENERATORS: dict[str, Callable[[], np.random.BitGenerator]] = {
    name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
}


def storable_class(cls: Class) -> Class:
    CLASSES[cls.__name__] = cls
    return cls


def storable_record(cls: Class) -> Class:
    """Allow instances of a class that keeps each constructor argument under its own name."""
    RECORDS[cls.__name__] = cls
    return cls


for _module, _base in [
    (torch.nn.modules.activation, torch.nn.Module),
    (torch.optim, torch.optim.Optimizer),
    (torch_layers, torch_layers.BaseFeaturesExtractor),
]:
    for _, _class in inspect.getmembers(_module, inspect.isclass):
        if issubclass(_class, _base):
            storable_class(_class)

for _class in (
    utils.ConstantSchedule,
    utils.LinearSchedule,
    type_aliases.TrainFreq,
):
    storable_record(_class)
