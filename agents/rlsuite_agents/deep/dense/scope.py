"""Which policies the dense back end can train."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from gym_rlsuite import jit
from rlsuite_agents.deep.dense.heads import CAN_DRAW_NOISE
from rlsuite_agents.deep.hooks import users_torch_code
from rlsuite_agents.deep.layers import RandomFourierFeatures
from rlsuite_agents.deep.networks import DeepQNetwork, RainbowNetwork
from rlsuite_agents.deep.objectives import CategoricalObjective, Objective, TDObjective
from rlsuite_agents.mlp import network as mlp
from rlsuite_agents.mlp import optimizers
from rlsuite_agents.mlp.noisy import NoisyLinear

_NETWORKS = {TDObjective: DeepQNetwork, CategoricalObjective: RainbowNetwork}


def n_inputs_of(network: Any) -> int:
    space, extractor = network.observation_space, network.features_extractor
    n_frequencies = len(extractor.frequencies) if type(extractor) is RandomFourierFeatures else 0
    return int(sum(map(get_flattened_obs_dim, _parts_of(space)))) + 2 * n_frequencies


def why_not_dense(policy: DQNPolicy, objective: Objective) -> str | None:
    if not jit.IS_ENABLED:
        return "NUMBA_DISABLE_JIT is set"
    online, target = networks = policy.q_net, policy.q_net_target
    if objective.online is not online or objective.target is not target:
        return "the model's networks are not its policy's"
    for network in networks:
        if network.__class__ is not _NETWORKS.get(type(objective)):
            return f"the network is a {type(network).__name__}"
        if reason := _why_not_these_features(network, policy) or _why_not_these_layers(network):
            return reason
    if _build_of(online) != _build_of(target):
        return "the target network is not built like the online one"
    weights = list(online.parameters())
    if not all(each.requires_grad for each in weights):
        return "some weights are frozen"
    return users_torch_code(policy) or optimizers.why_unsupported(policy.optimizer, weights)


def _parts_of(space: spaces.Space) -> list[spaces.Space]:
    return list(space.values()) if isinstance(space, spaces.Dict) else [space]


def _build_of(network: Any) -> Any:
    shapes = [each.shape for each in network.state_dict().values()]
    return shapes, bool(network.dueling), mlp.noise_size(network.q_net)


def _why_not_these_features(network: Any, policy: DQNPolicy) -> str | None:
    extractor, space = network.features_extractor, policy.observation_space
    if (network.observation_space, network.action_space) != (space, policy.action_space):
        return "the network's spaces are not the policy's"
    if any(map(is_image_space, _parts_of(space))):
        return "the observations are images"
    kind = type(extractor)
    if isinstance(space, spaces.Dict):
        parts = extractor.extractors.items() if kind is CombinedExtractor else []
        fits = [(key, type(each)) for key, each in parts] == [(key, nn.Flatten) for key in space]
    elif kind is RandomFourierFeatures:
        frequencies, width = extractor.frequencies, get_flattened_obs_dim(space)
        fits = frequencies.shape[1:] == (width,) and mlp.is_plain(frequencies)
    else:
        fits = kind is FlattenExtractor and type(extractor.flatten) is nn.Flatten
    return None if fits else f"the features come from a {kind.__name__}"


def _why_not_these_layers(network: Any) -> str | None:
    layers, is_rainbow = network.q_net, type(network) is RainbowNetwork
    if type(layers) is not nn.Sequential:
        return f"the layers are in a {type(layers).__name__}"
    if is_rainbow and not CAN_DRAW_NOISE:
        return "this build of NumPy does not export its samplers"
    if is_rainbow and not (mlp.is_plain(network.support) and len(network.support) > 1):
        return "the support has been replaced"
    if network.n_heads != network.action_space.n + bool(network.dueling):
        return "the last layer does not fit the actions"
    n_outputs = network.n_heads * (len(network.support) if is_rainbow else 1)
    if reason := mlp.why_unsupported(layers, n_inputs_of(network), n_outputs):
        return reason
    noise_sizes = [mlp.noise_size([each]) for each in layers if type(each) is NoisyLinear]
    if noise_sizes != (network.noise_sizes if is_rainbow else []):
        return "the noisy layers have been changed"
    weights = [each for layer in layers for each in mlp.parameters_of(layer)]
    if list(map(id, weights)) != list(map(id, network.parameters())):
        return "the network has other weights than those of its layers"
    return None
