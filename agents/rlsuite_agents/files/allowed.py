"""The classes that a file may name. Nothing else is ever looked up or built."""

import inspect
from typing import TypeVar

import torch
from stable_baselines3.common import torch_layers, type_aliases, utils

Class = TypeVar("Class", bound=type)

CLASSES: dict[str, type] = {}
"""Stored by name: policies, activations, optimizers and feature extractors."""

RECORDS: dict[str, type] = {}
"""Whose instances are stored too, as the arguments that their constructor takes."""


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
