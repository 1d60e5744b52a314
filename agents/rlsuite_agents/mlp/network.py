"""A sequence of torch's modules as compiled passes over a fixed number of samples."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from gym_rlsuite.jit.calls import Call, bind
from rlsuite_agents.mlp.activations import ACTIVATIONS
from rlsuite_agents.mlp.layers import Activation, LayerNorm, Linear, Noise, Parameters, Units
from rlsuite_agents.mlp.noisy import NoisyLinear
from rlsuite_agents.mlp.numerics import aligned_zeros

OPTIONS = ("negative_slope", "alpha", "approximate", "eps", "normalized_shape")
"""Attributes of modules that are read once, when a `Network` is made."""

_FUNCTIONS: dict[type, Any] = {getattr(nn, each.__name__): each for each in ACTIVATIONS}


def array_of(tensor: torch.Tensor) -> np.ndarray:
    """A NumPy view of a tensor."""
    return tensor.detach().numpy()


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether compiled code can work on it."""
    return tensor.dtype == torch.float32 and tensor.is_cpu and tensor.is_contiguous()


def parameters_of(module: nn.Module) -> list[torch.Tensor]:
    names = ["weight", "bias"] + ["weight_std", "bias_std"] * (type(module) is NoisyLinear)
    return [] if type(module) in _FUNCTIONS else [getattr(module, name) for name in names]


def why_unsupported(modules: Iterable[nn.Module], n_inputs: int, n_outputs: int) -> str | None:
    """Kernels check no shapes, so ask this before making a `Network`."""
    width = n_inputs
    seen: list[int] = []
    for module in modules:
        kind = type(module)
        if kind not in (nn.Linear, NoisyLinear, nn.LayerNorm, *_FUNCTIONS):
            return f"the network has a {kind.__name__}"
        if getattr(module, "approximate", "none") != "none":
            return "the network has an approximate GELU"
        if not (tensors := parameters_of(module)):
            continue
        if not all(isinstance(each, nn.Parameter) and is_plain(each) for each in tensors):
            return "a weight or bias is missing, not contiguous, not float32 or not on the CPU"
        above = width if kind is nn.LayerNorm else tensors[1].numel()
        shapes = [(width,) if kind is nn.LayerNorm else (above, width), (above,)] * 2
        is_over_units = tuple(getattr(module, "normalized_shape", [width])) == (width,)
        if [each.shape for each in tensors] != shapes[: len(tensors)] or not is_over_units * above:
            return "a layer does not fit the one before"
        width, seen = above, seen + [each.data_ptr() for each in tensors]
    if len(set(seen)) < len(seen):
        return "some weights are shared"
    return None if width == n_outputs else "the last layer does not fit the outputs"


def noise_size(modules: Iterable[nn.Module]) -> int:
    return sum(sum(each.weight.shape) for each in modules if type(each) is NoisyLinear)


class Gradients:
    """A gradient for each tensor, end to end in `flat`."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        room = [-(-each.numel() // 16) * 16 for each in tensors]  # each starts a cache line
        self.flat = aligned_zeros(sum(room))
        parts = np.split(self.flat, np.cumsum(room)[:-1])
        self.arrays = {
            each: part[: each.numel()].reshape(each.shape)
            for each, part in zip(tensors, parts, strict=True)
        }
        self._shown = [(each, torch.from_numpy(array)) for each, array in self.arrays.items()]

    def show(self) -> None:
        """Make them the tensors' `.grad`."""
        for tensor, gradient in self._shown:
            if tensor.grad is not gradient:
                tensor.grad = gradient


class Workspace:
    """Networks that run one after another share one, so that their arrays stay in the cache."""

    def __init__(self, n_samples: int) -> None:
        self.n_samples = n_samples
        self._arrays: dict[Hashable, np.ndarray] = {}

    def array(self, name: Hashable, *shape: int) -> np.ndarray:
        if (name, shape) not in self._arrays:
            self._arrays[name, shape] = aligned_zeros(*shape)
        return self._arrays[name, shape]

    def units(self, name: Hashable, count: int) -> Units:
        return Units(*(self.array((name, each), count, self.n_samples) for each in Units._fields))

    def inputs(self, count: int) -> Units:
        return self.units("inputs", count)


class Network:
    """Fill `inputs.values` and run `forward`; then fill `outputs.deltas` and run `backward`.

    :param gradients: where `backward` writes. Without them there is no backward pass.
    :param noise: each noisy layer's incoming and outgoing factors, as they stand at each pass.
    """

    def __init__(
        self,
        modules: Iterable[nn.Module],
        n_inputs: int,
        workspace: Workspace,
        gradients: Gradients | None = None,
        noise: np.ndarray | None = None,
    ) -> None:
        self._workspace, self._gradients, self._noise = workspace, gradients, noise
        self._layers: list[Any] = []
        self.inputs = self.outputs = workspace.inputs(n_inputs)
        for module in modules:
            self._add(module)
        self.forward: list[Call] = [bind(type(each).forward, each) for each in self._layers]
        learning = reversed(self._layers) if gradients else ()
        self.backward: list[Call] = [bind(type(each).backward, each) for each in learning]

    def _add(self, module: nn.Module) -> None:
        workspace, place, below = self._workspace, len(self._layers), self.outputs
        tensors = parameters_of(module)
        above = self.outputs = workspace.units(place, len(tensors[1] if tensors else below.values))
        if function := _FUNCTIONS.get(type(module)):
            options = [np.float32(getattr(module, name)) for name in function._fields]
            self._layers.append(Activation(below.flat(), above.flat(), function(*options)))
            return
        arrays = list(map(array_of, tensors))
        gradients = (
            [self._gradients.arrays[each] for each in tensors] if self._gradients else arrays
        )
        own, own_gradients = Parameters(*arrays[:2]), Parameters(*gradients[:2])
        if type(module) is nn.LayerNorm:
            others = np.float32(module.eps), workspace.array(place, 3, workspace.n_samples)
            self._layers.append(LayerNorm(below, above, own, own_gradients, *others))
            return
        if type(module) is NoisyLinear and self._noise is not None:
            incoming, outgoing, self._noise = np.split(
                self._noise, np.cumsum(own.weight.shape[::-1])
            )
            mean = own
            own = Parameters(*(workspace.array((place, "noisy"), *each.shape) for each in mean))
            std, std_gradients = Parameters(*arrays[2:]), Parameters(*gradients[2:])
            noise = Noise(incoming, outgoing, mean, std, own, own_gradients, std_gradients)
            self._layers.append(noise)
        self._layers.append(Linear(below, above, own, own_gradients, place > 0))
