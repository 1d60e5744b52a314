"""What the deep agents minimise: a TD error's loss, or the distance of two distributions.

`losses` gives each transition's loss, and the error that its priority comes from. `draw_noise`
gives a row of noise for each of `count` passes through a network.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.dqn.policies import DQNPolicy
from torch.nn import functional

from gym_rlsuite.jit import kernel
from rlsuite_agents.deep.networks import RainbowNetwork

PASSES = 3
"""Through a network in one update: online, target, and online again for double Q."""

LOSSES: dict[str, Callable[..., torch.Tensor]] = {
    "huber": functional.smooth_l1_loss,
    "squared": functional.mse_loss,
}


class Steps(NamedTuple):
    """A batch of n-step transitions, on the device."""

    observations: PyTorchObs
    next_observations: PyTorchObs
    actions: torch.Tensor
    rewards: torch.Tensor
    discounts: torch.Tensor
    forbidden: torch.Tensor


class TDObjective(NamedTuple):
    """DQN (Mnih et al. 2015), or double DQN (van Hasselt et al. 2016)."""

    online: torch.nn.Module
    target: torch.nn.Module
    double_q: bool
    loss: str

    def draw_noise(self, generator: np.random.Generator, count: int) -> np.ndarray:
        return np.zeros((count, 0), np.float32)

    def action_values(self, observations: PyTorchObs, noise: torch.Tensor) -> torch.Tensor:
        return self.online(observations)

    def losses(self, steps: Steps, noise: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.no_grad():
            next_values = self.target(steps.next_observations)
            choosing = self.online(steps.next_observations) if self.double_q else next_values
            next_value = of_actions(next_values, best_allowed(choosing, steps.forbidden))
            targets = td_target(steps.rewards, steps.discounts, next_value)
        values = of_actions(self.online(steps.observations), steps.actions)
        return LOSSES[self.loss](values, targets, reduction="none"), values.detach() - targets


class CategoricalObjective(NamedTuple):
    """C51 on noisy networks, with the KL divergence as the error (Hessel et al. 2018)."""

    online: RainbowNetwork
    target: RainbowNetwork
    double_q: bool

    def draw_noise(self, generator: np.random.Generator, count: int) -> np.ndarray:
        return self.online.draw_noise(generator, count)

    def action_values(self, observations: PyTorchObs, noise: torch.Tensor) -> torch.Tensor:
        return self.online(observations, noise[0])

    def losses(self, steps: Steps, noise: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        support, after = self.online.support, steps.next_observations
        with torch.no_grad():
            probabilities = self.target.logits(after, noise[1]).softmax(dim=2)
            choosing = self.online(after, noise[2]) if self.double_q else probabilities @ support
            returns = td_target(steps.rewards[:, None], steps.discounts[:, None], support)
            chosen = of_actions(probabilities, best_allowed(choosing, steps.forbidden))
            targets = project(returns, chosen, support)
        logits = of_actions(self.online.logits(steps.observations, noise[0]), steps.actions)
        losses = functional.kl_div(logits.log_softmax(dim=1), targets, reduction="none").sum(dim=1)
        return losses, losses.detach()


Objective = TDObjective | CategoricalObjective


class Plan(NamedTuple):
    """All that a back end is built from, and holds fixed."""

    policy: DQNPolicy
    objective: Objective
    device: torch.device
    batch_size: int
    n_envs: int
    max_grad_norm: float
    generator: np.random.Generator  # of Rainbow's noise
    backend: Literal["auto", "dense", "torch"]
    cuda_graphs: bool | Literal["auto"]


@kernel
def td_target(rewards: Any, discount: Any, next_value: Any) -> Any:
    """`rewards` is the sum over n steps, and `discount` is gamma ** n, or 0 past an ending."""
    return rewards + discount * next_value


def of_actions(values: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    """Each row's entry for its action, from (batch, actions) or (batch, actions, atoms)."""
    index = actions.view(-1, 1, *[1] * (values.ndim - 2))
    return values.gather(1, index.expand(-1, 1, *values.shape[2:])).squeeze(1)


def best_allowed(values: torch.Tensor, forbidden: torch.Tensor) -> torch.Tensor:
    return values.masked_fill(forbidden, -torch.inf).argmax(dim=1)


def project(
    returns: torch.Tensor, probabilities: torch.Tensor, support: torch.Tensor
) -> torch.Tensor:
    """Split each return's probability between the two nearest atoms (Bellemare et al. 2017)."""
    spacing = support[1] - support[0]
    places = (returns.clamp(support[0], support[-1]) - support[0]) / spacing
    atoms = torch.arange(len(support), device=support.device, dtype=support.dtype)
    shares = (places.unsqueeze(2) - atoms).abs_().neg_().add_(1).clamp_(min=0)
    return torch.bmm(probabilities.unsqueeze(1), shares).squeeze(1)
