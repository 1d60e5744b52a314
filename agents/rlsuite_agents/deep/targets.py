"""The formulas of the deep agents. Kernels take numbers in compiled code, and tensors in torch."""

from typing import Any

import torch

from gym_rlsuite.jit import kernel

PRIORITY_FLOOR = 1e-6
"""Added to each error, so that every transition can be drawn again."""


@kernel
def td_target(rewards: Any, discount: Any, next_value: Any) -> Any:
    """`rewards` is the sum over n steps, and `discount` is gamma ** n, or 0 past an ending."""
    return rewards + discount * next_value


@kernel
def priority_of(error: Any, alpha: float) -> Any:
    """Proportional prioritization (Schaul et al. 2016)."""
    return (abs(error) + PRIORITY_FLOOR) ** alpha


@kernel
def importance_weight(priority: Any, smallest: float, beta: float) -> Any:
    """(N * probability) ** -beta, over the largest such weight in the buffer."""
    return (smallest / priority) ** beta


def of_actions(values: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    """Each row's entry for its action, from (batch, actions) or (batch, actions, atoms)."""
    index = actions.view(-1, 1, *[1] * (values.ndim - 2))
    return values.gather(1, index.expand(-1, 1, *values.shape[2:])).squeeze(1)


def best_allowed(values: torch.Tensor, forbidden: torch.Tensor) -> torch.Tensor:
    return values.masked_fill(forbidden, -torch.inf).argmax(dim=1)


def duel(outputs: torch.Tensor) -> torch.Tensor:
    """Q = V + A - mean(A), where V comes last along the actions' axis (Wang et al. 2016)."""
    advantages, value = outputs.split([outputs.shape[1] - 1, 1], dim=1)
    return advantages + (value - advantages.mean(dim=1, keepdim=True))


def project(
    returns: torch.Tensor, probabilities: torch.Tensor, support: torch.Tensor
) -> torch.Tensor:
    """Split each return's probability between the two nearest atoms (Bellemare et al. 2017)."""
    spacing = support[1] - support[0]
    places = (returns.clamp(support[0], support[-1]) - support[0]) / spacing
    atoms = torch.arange(len(support), device=support.device, dtype=support.dtype)
    shares = (places.unsqueeze(2) - atoms).abs_().neg_().add_(1).clamp_(min=0)
    return torch.bmm(probabilities.unsqueeze(1), shares).squeeze(1)
