"""Which policies the dense back end can train."""

from typing import Any

import torch
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from gym_rlsuite import jit
from rlsuite_agents.deep.hooks import users_torch_code
from rlsuite_agents.deep.layers import RandomFourierFeatures
from rlsuite_agents.deep.networks import DeepQNetwork
from rlsuite_agents.deep.optimizers import is_adam

MOST_WORK = 20_000_000
"""Weights times batch size. Past it, torch's threads or a GPU are the faster."""


def work_of(policy: DQNPolicy, batch_size: int) -> int:
    return batch_size * sum(weights.numel() for weights in policy.q_net.parameters())


def why_not_dense(policy: DQNPolicy, batch_size: int) -> str | None:
    if not jit.IS_ENABLED:
        return "NUMBA_DISABLE_JIT is set"
    online, target = policy.q_net, policy.q_net_target
    reason = _why_not_plain(online, policy) or _why_not_plain(target, policy)
    reason = reason or users_torch_code(policy) or _why_not_adam(policy)
    if reason:
        return reason
    shapes = [
        [each.shape for each in network.state_dict().values()] for network in (online, target)
    ]
    addresses = [each.data_ptr() for network in (online, target) for each in network.parameters()]
    if shapes[0] != shapes[1] or not all(map(torch.equal, online.buffers(), target.buffers())):
        return "the target network is not built like the online one"
    if len(set(addresses)) != 4 * len(list(online.q_net)[::2]):
        return "some weights are shared"
    if work_of(policy, batch_size) > MOST_WORK:
        return f"weights times batch_size is over {MOST_WORK:,}"
    return None


def _why_not_plain(network: Any, policy: DQNPolicy) -> str | None:
    if network.__class__ is not DeepQNetwork:
        return f"the network is a {type(network).__name__}"
    extractor: Any = network.features_extractor
    space = policy.observation_space
    is_flat = type(extractor) is FlattenExtractor and type(extractor.flatten) is nn.Flatten
    if not (is_flat or type(extractor) is RandomFourierFeatures):
        return f"the features come from a {type(extractor).__name__}"
    if is_image_space(space):
        return "the observations are images"
    layers: list[Any] = list(network.q_net) if type(network.q_net) is nn.Sequential else []
    if list(map(type, layers)) != [nn.Linear, nn.ReLU] * (len(layers) // 2) + [nn.Linear]:
        return "the network is not made of linear layers and ReLUs"
    width = get_flattened_obs_dim(space)
    if not is_flat:
        if extractor.frequencies.shape[1:] != (width,) or not _is_float32(extractor.frequencies):
            return "the Fourier frequencies have been replaced"
        width += 2 * len(extractor.frequencies)
    for layer in layers[::2]:
        if layer.bias is None or layer.weight.shape != (*layer.bias.shape, width):
            return "a layer has no bias, or does not fit the one before"
        width = len(layer.bias)
    weights = [each for layer in layers[::2] for each in (layer.weight, layer.bias)]
    if width != policy.action_space.n + bool(network.dueling) or width != network.n_heads:  # type: ignore[attr-defined]
        return "the last layer does not fit the actions"
    if not all(each.is_contiguous() for each in weights):
        return "some weights are not contiguous"
    if list(map(id, weights)) != list(map(id, network.parameters())):
        return "the network has other weights than those of its layers"
    is_frozen = network is policy.q_net and not all(each.requires_grad for each in weights)
    if is_frozen or not all(map(_is_float32, weights)):
        return "some weights are frozen, not float32 or not on the CPU"
    return None


def _is_float32(tensor: torch.Tensor) -> bool:
    return tensor.dtype == torch.float32 and tensor.is_cpu


def _why_not_adam(policy: DQNPolicy) -> str | None:
    optimizer = policy.optimizer
    group, *others = optimizer.param_groups
    is_coupled = group.get("weight_decay") and not group.get("decoupled_weight_decay")
    if not is_adam(optimizer) or others or is_coupled or group["maximize"]:
        return "the optimizer is not plain Adam or AdamW"
    if list(map(id, group["params"])) != list(map(id, policy.q_net.parameters())):
        return "the optimizer has other weights than the network"
    if len({float(state["step"]) for state in optimizer.state.values() if state}) > 1:
        return "the optimizer has moved some weights more often than others"
    return None
