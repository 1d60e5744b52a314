"""The three policies of SB3's DQN, built on our networks."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from stable_baselines3.common.torch_layers import CombinedExtractor, NatureCNN
from stable_baselines3.dqn import policies as sb3

from gym_rlsuite import checks
from rlsuite_agents.deep.layers import RandomFourierFeatures
from rlsuite_agents.deep.masking import allowed_instead
from rlsuite_agents.deep.networks import DeepQNetwork
from rlsuite_agents.deep.packing import Observations
from rlsuite_agents.files.allowed import storable_class
from rlsuite_agents.loops.evaluating import masks_in_evaluation

MOST_LAYERS = 100


@storable_class
class DeepMlpPolicy(sb3.DQNPolicy):
    """It takes SB3's `policy_kwargs`, and:

    :param fourier_features: the arguments of a `RandomFourierFeatures` to put before the layers,
        such as `{"n_frequencies": 16, "scale": 20}`.
    :param layer_norm: normalise each hidden layer, before its activation.
    :param network_class: given by the agent, as are the `network_kwargs` for it.
    """

    def __init__(
        self,
        *args: Any,
        fourier_features: dict[str, Any] | None = None,
        layer_norm: bool = False,
        network_class: type[DeepQNetwork] = DeepQNetwork,
        network_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.network_class, self.network_kwargs = network_class, network_kwargs or {}
        if checks.choice("layer_norm", layer_norm, [False, True]):
            self.network_kwargs = self.network_kwargs | {"layer_norm": True}
        if fourier_features is not None:
            if "features_extractor_class" in kwargs:
                raise ValueError("fourier_features is itself a features extractor: give only one")
            for name in fourier_features:
                checks.choice("key of fourier_features", name, ["n_frequencies", "scale"])
            kwargs["features_extractor_class"] = RandomFourierFeatures
            kwargs["features_extractor_kwargs"] = fourier_features
        if kwargs.get("net_arch") is not None:
            kwargs["net_arch"] = _checked_widths(kwargs["net_arch"])
        super().__init__(*args, **kwargs)

    def make_q_net(self) -> DeepQNetwork:
        net_args = self._update_features_extractor(self.net_args, features_extractor=None)
        return self.network_class(**net_args, **self.network_kwargs)

    def predict(
        self,
        observation: Observations,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """The best allowed action. Exploring, and remembering masks, are the model's business."""
        if action_masks is None:
            action_masks = masks_in_evaluation(observation, int(self.q_net.action_space.n), self)
        actions, state = super().predict(observation, state, episode_start, deterministic)
        # Toy-text envs cannot take the 0-d array that SB3 gives.
        return within_masks(self, observation, actions[()], action_masks), state

    def _get_constructor_parameters(self) -> dict[str, Any]:
        network = {"network_class": self.network_class, "network_kwargs": self.network_kwargs}
        return super()._get_constructor_parameters() | network


@storable_class
class DeepCnnPolicy(DeepMlpPolicy):
    def __init__(self, *args: Any, features_extractor_class: type = NatureCNN, **kwargs: Any):
        super().__init__(*args, features_extractor_class=features_extractor_class, **kwargs)


@storable_class
class DeepMultiInputPolicy(DeepMlpPolicy):
    def __init__(
        self, *args: Any, features_extractor_class: type = CombinedExtractor, **kwargs: Any
    ) -> None:
        super().__init__(*args, features_extractor_class=features_extractor_class, **kwargs)


IN_PLACE_OF: dict[type, type[DeepMlpPolicy]] = {
    sb3.MlpPolicy: DeepMlpPolicy,
    sb3.CnnPolicy: DeepCnnPolicy,
    sb3.MultiInputPolicy: DeepMultiInputPolicy,
}


def within_masks(
    policy: sb3.DQNPolicy, observation: Observations, actions: np.ndarray, masks: ArrayLike | None
) -> np.ndarray:
    """`actions`, with the allowed action of the highest value in place of each forbidden one."""

    def values() -> np.ndarray:
        policy.set_training_mode(False)
        with torch.no_grad():
            return policy.q_net(policy.obs_to_tensor(observation)[0]).cpu().numpy()

    return allowed_instead(actions, masks, policy.q_net.action_space, values)


def _checked_widths(net_arch: Any) -> list[int]:
    if not isinstance(net_arch, list | tuple) or len(net_arch) > MOST_LAYERS:
        raise ValueError(f"net_arch must be a list of up to {MOST_LAYERS} widths, such as [64, 64]")
    return [checks.integer("Each width in net_arch", width, 1) for width in net_arch]
