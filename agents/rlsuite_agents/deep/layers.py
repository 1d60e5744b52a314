"""Two torch modules that SB3 lacks: random Fourier features, and noisy linear layers."""

import math

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.nn import functional

from gym_rlsuite import checks
from rlsuite_agents.files.allowed import storable_class


@storable_class
class RandomFourierFeatures(BaseFeaturesExtractor):
    """The observation x, then sin(Bx) and cos(Bx) for a fixed B drawn from N(0, scale ** 2).

    They let a small network tell nearby places apart (Tancik et al. 2020).
    """

    frequencies: torch.Tensor

    def __init__(
        self, observation_space: spaces.Space, n_frequencies: int = 16, scale: float = 20.0
    ) -> None:
        if not isinstance(observation_space, spaces.Box):
            raise ValueError(f"Fourier features need Box observations, not {observation_space}")
        n_frequencies = checks.integer("n_frequencies", n_frequencies, 1, 2**16)
        scale = checks.number("scale", scale, 0, above=True)
        size = math.prod(observation_space.shape)
        super().__init__(observation_space, size + 2 * n_frequencies)
        self.register_buffer("frequencies", scale * torch.randn(n_frequencies, size))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        flat = observations.flatten(1)
        phases = functional.linear(flat, self.frequencies)
        return torch.cat([flat, phases.sin(), phases.cos()], dim=1)


class NoisyLinear(nn.Linear):
    """A layer with factorised Gaussian noise of learned size (Fortunato et al. 2018).

    It keeps no noise of its own, so a prediction cannot disturb training.
    """

    def __init__(self, in_features: int, out_features: int, noise_std: float) -> None:
        super().__init__(in_features, out_features)
        std = noise_std / math.sqrt(in_features)
        self.weight_std = nn.Parameter(torch.empty(out_features, in_features).fill_(std))
        self.bias_std = nn.Parameter(torch.empty(out_features).fill_(std))
        self.noise_size = in_features + out_features

    def forward(self, input: torch.Tensor, noise: torch.Tensor | None = None) -> torch.Tensor:
        if noise is None:
            return super().forward(input)
        incoming, outgoing = noise.split([self.in_features, self.out_features])
        weight = torch.addcmul(self.weight, self.weight_std, outgoing.outer(incoming))
        return functional.linear(input, weight, torch.addcmul(self.bias, self.bias_std, outgoing))
