"""Which policies the dense back end can train."""

import torch
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from rlsuite_agents.deep.layers import RandomFourierFeatures
from rlsuite_agents.deep.networks import DeepQNetwork
from rlsuite_agents.deep.optimizers import is_adam

MOST_WORK = 20_000_000
"""Weights times batch size. Past it, torch's threads or a GPU are the faster."""


def work_of(policy: DQNPolicy, batch_size: int) -> int:
    return batch_size * sum(weights.numel() for weights in policy.q_net.parameters())


def why_not_dense(policy: DQNPolicy, batch_size: int) -> str | None:
    network, optimizer = policy.q_net, policy.optimizer
    if type(network) is not DeepQNetwork:
        return f"the network is a {type(network).__name__}"
    if type(network.features_extractor) not in (FlattenExtractor, RandomFourierFeatures):
        return f"the features come from a {type(network.features_extractor).__name__}"
    if is_image_space(policy.observation_space):
        return "the observations are images"
    layers = [type(layer) for layer in network.q_net]
    if layers != [nn.Linear, nn.ReLU] * (len(layers) // 2) + [nn.Linear]:
        return "the network is not made of linear layers and ReLUs"
    if not all(each.requires_grad and each.dtype == torch.float32 for each in network.parameters()):
        return "some weights are frozen or not float32"
    group, *others = optimizer.param_groups
    is_coupled = group.get("weight_decay") and not group.get("decoupled_weight_decay")
    if not is_adam(optimizer) or others or is_coupled or group["maximize"]:
        return "the optimizer is not plain Adam or AdamW"
    if work_of(policy, batch_size) > MOST_WORK:
        return f"weights times batch_size is over {MOST_WORK:,}"
    return None
