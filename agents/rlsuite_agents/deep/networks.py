"""SB3's Q-network, with a dueling head, and Rainbow's, which is noisy and categorical."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.dqn.policies import QNetwork
from torch import nn

from rlsuite_agents.mlp.noisy import NoisyLinear


class DeepQNetwork(QNetwork):
    """Without the two options its weights are those of SB3's `QNetwork`, name for name."""

    def __init__(self, *args: Any, dueling: bool = False, layer_norm: bool = False, **kwargs: Any):
        super().__init__(*args, **kwargs)
        for index, width in enumerate(self.net_arch if layer_norm else []):
            self.q_net.insert(3 * index + 1, nn.LayerNorm(width))
        self.dueling = dueling
        self.options: dict[str, Any] = {"dueling": dueling, "layer_norm": layer_norm}
        self.n_heads = int(self.action_space.n) + dueling
        if dueling:
            self.q_net[-1] = nn.Linear(self.q_net[-1].in_features, self.n_heads)  # type: ignore[arg-type]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | self.options

    def features(self, obs: PyTorchObs) -> torch.Tensor:
        if type(self.features_extractor) is NatureCNN and not isinstance(obs, dict):
            obs = obs.contiguous(memory_format=torch.channels_last)  # convolutions run faster
        from_zero = _counted_from_zero(obs, self.observation_space)
        return self.extract_features(from_zero, self.features_extractor)

    def forward(self, obs: PyTorchObs) -> torch.Tensor:
        outputs = self.q_net(self.features(obs))
        return duel(outputs) if self.dueling else outputs

    def _predict(self, observation: PyTorchObs, deterministic: bool = True) -> torch.Tensor:
        return super()._predict(observation) + int(self.action_space.start)


class RainbowNetwork(DeepQNetwork):
    """A distribution of returns over `support` for each action. No noise gives the mean net."""

    support: torch.Tensor
    _noise: torch.Tensor | None = None

    def __init__(self, *args: Any, n_atoms: int, noise_std: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.options |= {"n_atoms": n_atoms, "noise_std": noise_std}
        self.register_buffer("support", torch.linspace(-10, 10, n_atoms))
        for index, layer in enumerate(self.q_net):
            if isinstance(layer, nn.Linear):
                size = self.n_heads * n_atoms if layer is self.q_net[-1] else layer.out_features
                self.q_net[index] = NoisyLinear(layer.in_features, size, noise_std)
        self.noise_sizes = [each.noise_size for each in self.q_net if isinstance(each, NoisyLinear)]

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        state_dict.pop(f"{prefix}is_support_set", None)  # older files have it
        super()._load_from_state_dict(state_dict, prefix, *args)

    def draw_noise(self, generator: np.random.Generator, count: int) -> np.ndarray:
        """`count` rows, each the noise for one pass."""
        normal = generator.standard_normal((count, sum(self.noise_sizes)), np.float32)
        return np.copysign(np.sqrt(np.abs(normal)), normal)

    @contextlib.contextmanager
    def under(self, noise: torch.Tensor) -> Iterator[None]:
        """Passes that are given no noise take this, so that the policy's `predict` explores."""
        self._noise = noise
        try:
            yield
        finally:
            del self._noise

    def logits(self, obs: PyTorchObs, noise: torch.Tensor | None = None) -> torch.Tensor:
        """(batch, actions, atoms)"""
        noise = self._noise if noise is None else noise
        parts = iter(() if noise is None else noise.split(self.noise_sizes))
        outputs = self.features(obs)
        for layer in self.q_net:
            is_noisy = isinstance(layer, NoisyLinear)
            outputs = layer(outputs, next(parts, None)) if is_noisy else layer(outputs)
        outputs = outputs.view(-1, self.n_heads, outputs.shape[1] // self.n_heads)
        return duel(outputs) if self.dueling else outputs

    def forward(self, obs: PyTorchObs, noise: torch.Tensor | None = None) -> torch.Tensor:
        return self.logits(obs, noise).softmax(dim=2) @ self.support


def duel(outputs: torch.Tensor) -> torch.Tensor:
    """Q = V + A - mean(A), where V comes last along the actions' axis (Wang et al. 2016)."""
    advantages, value = outputs.split([outputs.shape[1] - 1, 1], dim=1)
    return advantages + (value - advantages.mean(dim=1, keepdim=True))


def _counted_from_zero(obs: Any, space: spaces.Space) -> Any:
    """SB3's one-hot encoding ignores a space's `start`."""
    if isinstance(space, spaces.Dict):
        return {key: _counted_from_zero(part, space[key]) for key, part in obs.items()}
    if isinstance(space, spaces.Discrete) and space.start:
        return obs - int(space.start)
    if isinstance(space, spaces.MultiDiscrete) and space.start.any():
        columns = zip(obs.unbind(1), space.start.tolist(), strict=True)
        return torch.stack([column - start for column, start in columns], dim=1)
    return obs
