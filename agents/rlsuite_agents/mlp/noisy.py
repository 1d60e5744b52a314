"""The noisy linear layer, as a torch module."""

import math

import torch
from torch import nn
from torch.nn import functional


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
