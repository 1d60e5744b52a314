"""Random Fourier features, as one of SB3's features extractors."""

import math

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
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
