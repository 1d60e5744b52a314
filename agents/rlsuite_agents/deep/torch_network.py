"""The torch back end: one update and one choice of actions, for any policy on any device."""

import math

import numpy as np
import torch
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.utils import get_parameters_by_name
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from rlsuite_agents.deep.layers import NoisyLinear, RandomFourierFeatures
from rlsuite_agents.deep.networks import DeepQNetwork, RainbowNetwork
from rlsuite_agents.deep.objectives import Objective, Steps
from rlsuite_agents.deep.packing import Packing
from rlsuite_agents.deep.replay import Batch

_PASSES = 3  # through a network in one update: online, target, and online again for double Q
# Switching between training and evaluation costs a tenth of a small update, and these ignore it.
_MODELESS = {
    *(DeepQNetwork, RainbowNetwork, NoisyLinear, RandomFourierFeatures, FlattenExtractor),
    *(nn.Sequential, nn.Flatten, nn.Linear, nn.ReLU, nn.Tanh),
}


class TorchNetwork:
    """Fill `batch` and call `update`, or fill `acting_rows` and call `greedy_actions`."""

    def __init__(
        self,
        policy: DQNPolicy,
        objective: Objective,
        batch_size: int,
        n_envs: int,
        max_grad_norm: float,
    ) -> None:
        self.policy, self.objective, self.max_grad_norm = policy, objective, max_grad_norm
        self.packing, self.device = Packing(policy.observation_space), policy.device
        online, target = policy.q_net, policy.q_net_target
        self.has_modes = not {type(each) for each in online.modules()} <= _MODELESS
        self.online_weights = list(online.parameters())
        self.target_weights = list(target.parameters())
        self.online_statistics = get_parameters_by_name(online, ["running_"])
        self.target_statistics = get_parameters_by_name(target, ["running_"])
        self.batch = Batch.create(batch_size, self.packing.width)
        self.errors = np.zeros(batch_size, np.float32)
        self.acting_rows = np.zeros((n_envs, self.packing.width), np.float32)

    def greedy_actions(self, generator: np.random.Generator) -> np.ndarray:
        self._set_mode(is_training=False)
        rows, noise = self._on_device(self.acting_rows, self.objective.draw_noise(generator, 1))
        with torch.no_grad():
            values = self.objective.action_values(self.packing.views(rows), noise)
        return values.cpu().numpy().argmax(axis=1)

    def update(self, generator: np.random.Generator, learning_rate: float) -> float:
        """One gradient step. It returns the loss; after a NaN, the weights are as before."""
        loss = self._backward(self.objective.draw_noise(generator, _PASSES))
        gradients = [each.grad for each in self.online_weights if each.grad is not None]
        norm = torch.stack(torch._foreach_norm(gradients)).norm().item()
        if not math.isfinite(loss + norm):
            return math.nan
        if (clipping := self.max_grad_norm / (norm + 1e-6)) < 1:
            torch._foreach_mul_(gradients, clipping)
        for group in self.policy.optimizer.param_groups:
            group["lr"] = learning_rate
        self.policy.optimizer.step()
        return loss

    @torch.enable_grad()
    def _backward(self, noise: np.ndarray) -> float:
        """Leave the batch's gradient and `errors` behind, and return its weighted mean loss."""
        before, after, *columns, weights, noises = self._on_device(*self.batch[:6], noise)
        steps = Steps(self.packing.views(before), self.packing.views(after), *columns)
        self._set_mode(is_training=True)
        losses, errors = self.objective.losses(steps, noises)
        for each in self.online_weights:
            each.grad = None
        losses.backward(weights / len(weights))
        self.errors[:] = errors.cpu().numpy()
        return losses.detach().dot(weights).item() / len(weights)

    def _set_mode(self, is_training: bool) -> None:
        if self.has_modes and self.policy.training != is_training:
            self.policy.set_training_mode(is_training)

    def _on_device(self, *arrays: np.ndarray) -> list[torch.Tensor]:
        return [torch.from_numpy(array).to(self.device) for array in arrays]

    @torch.no_grad()
    def follow(self, tau: float) -> None:
        """Move the target network towards the online one."""
        torch._foreach_lerp_(self.target_weights, self.online_weights, tau)  # type: ignore[arg-type]
        if self.online_statistics:  # of batch norm
            torch._foreach_copy_(self.target_statistics, self.online_statistics)
