"""Build a torch module from a model's own seed, and refuse one that is too large."""

import math
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

MOST_WEIGHTS = 2**28
"""In a policy, its target network included."""

_RANDOM = {
    *(torch.rand, torch.randn, torch.randint, torch.randperm, torch.normal, torch.bernoulli),
    *(torch.Tensor.uniform_, torch.Tensor.normal_, torch.Tensor.random_, torch.Tensor.bernoulli_),
}


class Building(TorchFunctionMode):
    """Inside it, and on this thread alone, torch draws from `seed`, not from its global generator.

    Layers initialise themselves as they always do, a user's own among them.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)
        self.n_weights = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if (func in _RANDOM or "generator" in kwargs) and kwargs.get("generator") is None:
            kwargs["generator"] = self.generator
        if func in (torch.empty, torch.randn) and args:
            self._count(args if isinstance(args[0], int) else args[0])
        return func(*args, **kwargs)

    def _count(self, shape: Any) -> None:
        self.n_weights += math.prod(map(int, shape))
        if self.n_weights > MOST_WEIGHTS:
            raise ValueError(
                f"The network and its target need at least {self.n_weights:,} weights, over the "
                f"limit of {MOST_WEIGHTS:,}: make net_arch or the features smaller"
            )
