"""Keeping a user's second name for an array, such as `self.Q = self.q_table`, in a model's copy."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

_MARK = "the policy's array"
_MOST_ITEMS = 16  # a longer list is a log


def marked(attributes: dict[str, Any], policy: torch.nn.Module) -> dict[str, Any]:
    """The attributes, with a mark in place of each view of a whole array of the policy."""

    def mark(value: object) -> object:
        if isinstance(value, np.ndarray) and value.flags.c_contiguous and value.size:
            for name, tensor in policy.state_dict().items():
                if (tensor.data_ptr(), tensor.nbytes) == (value.ctypes.data, value.nbytes):
                    return _MARK, name, value.shape
        return value

    return {name: _mapped(mark, value) for name, value in attributes.items()}


def resolved(attributes: dict[str, Any], policy: torch.nn.Module) -> dict[str, Any]:
    """The inverse of `marked`."""

    def resolve(value: Any) -> object:
        if type(value) is tuple and len(value) == 3 and type(value[0]) is str and value[0] == _MARK:
            return policy.state_dict()[value[1]].numpy().reshape(value[2])
        return value

    return {name: _mapped(resolve, value) for name, value in attributes.items()}


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """`change` of the value or of a small container's items. What is unchanged is not copied."""
    if (changed := change(value)) is not value:
        return changed
    kind: Any = type(value)
    if kind not in (list, tuple, dict) or len(value) > _MOST_ITEMS:
        return value
    old = list(value.values() if kind is dict else value)
    new = list(map(change, old))
    if all(map(operator.is_, old, new)):
        return value
    return kind(zip(value, new, strict=True) if kind is dict else new)
