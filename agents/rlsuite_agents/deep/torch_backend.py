"""The torch back end: one update and one choice of actions, for any policy on any device."""

import math

import numpy as np
import torch
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.utils import get_parameters_by_name
from torch import nn

from rlsuite_agents.deep.graphs import GraphedFunction, is_safe_to_capture
from rlsuite_agents.deep.hooks import users_torch_code
from rlsuite_agents.deep.layers import RandomFourierFeatures
from rlsuite_agents.deep.networks import DeepQNetwork, RainbowNetwork
from rlsuite_agents.deep.objectives import PASSES, Plan, Steps, best_allowed
from rlsuite_agents.deep.optimizers import is_adam
from rlsuite_agents.deep.packing import Packing
from rlsuite_agents.deep.replay import Batch
from rlsuite_agents.mlp.noisy import NoisyLinear

# Switching between training and evaluation costs a tenth of a small update, and these ignore it.
_MODELESS = {
    *(DeepQNetwork, RainbowNetwork, NoisyLinear, RandomFourierFeatures, FlattenExtractor),
    *(nn.Sequential, nn.Flatten, nn.Linear, nn.ReLU, nn.Tanh),
}


class TorchBackend:
    """Fill `batch` and call `update`, or fill the acting arrays and call `greedy_actions`."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.policy, self.objective = plan, plan.policy, plan.objective
        self.packing = Packing(plan.policy.observation_space)
        self.optimizer = plan.policy.optimizer
        online, target = plan.objective.online, plan.objective.target
        self.actor = plan.objective._replace(online=plan.policy.q_net)  # type: ignore[arg-type]
        is_modeless = {type(each) for each in online.modules()} <= _MODELESS
        is_stock = users_torch_code(plan.policy) is None
        self.has_modes = not (is_modeless and is_stock)
        is_safe = is_stock and is_safe_to_capture(online)
        self.captures = captures = is_safe if plan.cuda_graphs == "auto" else plan.cuda_graphs
        self.online_weights = list(online.parameters())
        self.target_weights = list(target.parameters())
        trained = {id(each) for group in self.optimizer.param_groups for each in group["params"]}
        self.has_other_weights = trained != set(map(id, self.online_weights)) or self.has_modes
        self.online_statistics = get_parameters_by_name(online, ["running_"])
        self.target_statistics = get_parameters_by_name(target, ["running_"])
        # Only fused Adam can skip a step by itself. Any other waits for the host to look first.
        is_plain = is_adam(self.optimizer) and len(self.optimizer.param_groups) == 1
        self.steps_on_device = is_plain and plan.device.type == "cuda"

        n_actions = int(plan.policy.action_space.n)  # type: ignore[attr-defined]
        batch = Batch.create(plan.batch_size, self.packing.width, n_actions)
        noise = self.objective.draw_noise(plan.generator, 0).shape[1]
        inputs = [*batch[:7], np.zeros((PASSES, noise), np.float32), np.zeros((), np.float32)]
        output = np.zeros(plan.batch_size + 2, np.float32)
        self.updating = GraphedFunction(self._update, inputs, output, plan.device, captures)
        self.batch = Batch._make([*self.updating.inputs[:7], *batch[7:]])
        self.errors = self.updating.output[2:]

        rows = np.zeros((plan.n_envs, self.packing.width), np.float32)
        inputs = [rows, inputs[7][:1].copy(), np.zeros((plan.n_envs, n_actions), bool)]
        output = np.zeros(plan.n_envs, np.int64)
        self.acting = GraphedFunction(self._act, inputs, output, plan.device, captures)
        self.acting_rows, _, self.acting_forbidden = self.acting.inputs

    def greedy_actions(self) -> np.ndarray:
        self.acting.inputs[1][:] = self.objective.draw_noise(self.plan.generator, 1)
        self.acting()
        return self.acting.output

    def _act(
        self, rows: torch.Tensor, noise: torch.Tensor, forbidden: torch.Tensor
    ) -> torch.Tensor:
        self._set_mode(is_training=False)
        with torch.no_grad():
            return best_allowed(
                self.actor.action_values(self.packing.views(rows), noise), forbidden
            )

    def update(self) -> float:
        """One gradient step. It returns the loss; after a NaN, the weights are as before."""
        noise, rate = self.updating.inputs[7:]
        noise[:] = self.objective.draw_noise(self.plan.generator, PASSES)
        rate[...] = float(self.optimizer.param_groups[0]["lr"])
        self.updating()
        loss, norm = self.updating.output[:2].tolist()
        if not math.isfinite(loss + norm):
            return math.nan
        if not self.steps_on_device:
            self._step_from_host(norm)
        return loss

    def _update(self, *inputs: torch.Tensor) -> torch.Tensor:
        """The loss, the gradient's norm, and each transition's error."""
        before, after, actions, rewards, discounts, weights, forbidden, noise, rate = inputs
        views = self.packing.views
        self._set_mode(is_training=True)
        steps = Steps(views(before), views(after), actions, rewards, discounts, forbidden)
        with torch.enable_grad():
            losses, errors = self.objective.losses(steps, noise)
            for each in self.online_weights:
                each.grad = None
            if self.has_other_weights:
                self.optimizer.zero_grad()
            losses.backward(weights / len(weights))
        self.gradients = {each: each.grad for each in self.online_weights if each.grad is not None}
        norm = torch.stack(torch._foreach_norm(list(self.gradients.values()))).norm()
        summary = torch.stack([losses.detach().dot(weights) / len(weights), norm])
        if self.steps_on_device:
            self._step_on_device(rate, summary)
        return torch.cat([summary, errors])

    def _step_on_device(self, rate: torch.Tensor, summary: torch.Tensor) -> None:
        """By the protocol of `torch.amp`: Adam divides by `grad_scale`, or stops at `found_inf`."""
        scale = ((summary[1] + 1e-6) / self.plan.max_grad_norm).clamp(min=1)
        extras = {"grad_scale": scale, "found_inf": (~summary.sum().isfinite()).float()}
        groups = self.optimizer.param_groups
        vars(self.optimizer).update(extras)
        self.optimizer.param_groups = [each | {"lr": rate, "capturable": True} for each in groups]
        self.optimizer._warned_capturable_if_run_uncaptured = True
        try:
            self.optimizer.step()
        finally:
            self.optimizer.param_groups = groups
            for name in extras:
                delattr(self.optimizer, name)

    def _step_from_host(self, norm: float) -> None:
        for weights, gradient in self.gradients.items():  # a graph writes to these very tensors
            weights.grad = gradient
        if (factor := self.plan.max_grad_norm / (norm + 1e-6)) < 1:
            torch._foreach_mul_(list(self.gradients.values()), factor)
        self.optimizer.step()

    def show_gradients(self) -> None:
        """Torch has left them in `.grad`."""

    def _set_mode(self, is_training: bool) -> None:
        if self.has_modes and self.policy.training != is_training:
            self.policy.set_training_mode(is_training)

    @torch.no_grad()
    def polyak_update(self, tau: float) -> None:
        """Move the target network towards the online one."""
        torch._foreach_lerp_(self.target_weights, self.online_weights, tau)  # type: ignore[arg-type]
        if self.online_statistics:  # of batch norm
            torch._foreach_copy_(self.target_statistics, self.online_statistics)
