"""What the torch back end minimises: a TD error's loss, or the distance of two distributions."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from stable_baselines3.dqn.policies import DQNPolicy
from torch.nn import functional

from rlsuite_agents.deep.networks import RainbowNetwork
from rlsuite_agents.deep.targets import best_allowed, of_actions, project, td_target

PASSES = 3
"""Through a network in one update: online, target, and online again for double Q."""

LOSSES: dict[str, Any] = {"huber": functional.smooth_l1_loss, "squared": functional.mse_loss}


class Steps(NamedTuple):
    """A batch of n-step transitions, on the device."""

    observations: Any
    next_observations: Any
    actions: torch.Tensor
    rewards: torch.Tensor
    discounts: torch.Tensor
    forbidden: torch.Tensor


class Objective(Protocol):
    @property
    def online(self) -> torch.nn.Module: ...

    @property
    def target(self) -> torch.nn.Module: ...

    def draw_noise(self, generator: np.random.Generator, count: int) -> np.ndarray:
        """A row of noise for each of `count` passes through a network."""

    def action_values(self, observations: Any, noise: torch.Tensor) -> torch.Tensor: ...

    def losses(self, steps: Steps, noise: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each transition's loss, and the error that its priority comes from."""


class Plan(NamedTuple):
    """All that a back end holds fixed."""

    policy: DQNPolicy
    objective: Objective
    device: torch.device
    batch_size: int
    n_envs: int
    max_grad_norm: float


class TDObjective(NamedTuple):
    """DQN (Mnih et al. 2015), or double DQN (van Hasselt et al. 2016)."""

    online: torch.nn.Module
    target: torch.nn.Module
    double_q: bool
    loss: str

    def draw_noise(self, generator: np.random.Generator, count: int) -> np.ndarray:
        return np.zeros((count, 0), np.float32)

    def action_values(self, observations: Any, noise: torch.Tensor) -> torch.Tensor:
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

    def action_values(self, observations: Any, noise: torch.Tensor) -> torch.Tensor:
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
