"""Any SB3 model as a `gym_rlsuite.exact.Policy`: all that we assume of their insides."""

import inspect
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from gym_rlsuite.exact.asking import HISTORY
from gym_rlsuite.exact.policies import probabilities_method
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.rollout import takes_masks
from gym_rlsuite.rows import as_numbers, is_numbered
from gym_rlsuite.stock import replaced_method
from rlsuite_agents.loops.feeder import unbatch
from rlsuite_agents.planning.agent import PlanningAgent


def normalizer_in(model: object) -> VecNormalize | None:
    """The `VecNormalize` that the model is training under."""
    return getattr(model, "_vec_normalize_env", None)


def on_raw_observations(model: Any, space: spaces.Space) -> Any:
    """The model as a policy for `exact`: under `VecNormalize`, with that in front of it."""
    if (normalizer := normalizer_in(model)) is None or not normalizer.norm_obs:
        return model
    fits = model.observation_space == space and not hasattr(model.policy, "lstm_actor")
    return _Normalized(model, normalizer) if fits else model


class _Normalized:
    def __init__(self, model: object, normalizer: VecNormalize) -> None:
        ask: Any = probabilities_method(model)
        self.ask, self.normalizer, self.action_masking = ask, normalizer, takes_masks(model, ask)

    def action_probabilities(
        self, observations: Any, deterministic: bool, action_masks: np.ndarray | None = None
    ) -> np.ndarray:
        masks = {} if action_masks is None else {"action_masks": action_masks}
        return self.ask(self.normalizer.normalize_obs(observations), deterministic, **masks)


class SB3Policy:
    """:param model: an SB3 model, or its `policy`."""

    def __init__(self, model: Any) -> None:
        self.model, self.network = model, getattr(model, "policy", model)

    def action_probabilities(
        self, observations: np.ndarray, deterministic: bool, action_masks: Any = None
    ) -> np.ndarray:
        model, network = self.model, self.network
        is_maskable = type(getattr(network, "action_dist", None)).__name__.startswith("Maskable")
        is_maskable |= "action_masks" in inspect.signature(model.predict).parameters
        masks = {"action_masks": action_masks} if is_maskable else {}
        parts = model, network, getattr(network, "q_net", network)
        is_stock = not any(replaced_method(each, ["predict", "_predict"]) for each in parts)
        if is_stock and not deterministic and hasattr(network, "get_distribution"):
            distribution = network.get_distribution(self._tensor(observations), **masks)
            return distribution.distribution.probs.detach().cpu().numpy()
        is_dqn = hasattr(network, "q_net") or hasattr(network, "quantile_net")
        is_epsilon_greedy = is_stock and is_dqn and "Noisy" not in repr(network)
        if not (deterministic or (is_epsilon_greedy and hasattr(model, "exploration_rate"))):
            raise ValueError(
                f"{type(model).__name__} does not tell the probabilities of its actions. Use "
                "deterministic=True, or give it action_probabilities(observations, deterministic)"
            )
        epsilon = 0.0 if deterministic else min(model.exploration_rate, 1.0)
        actions, space = (
            model.predict(observations, deterministic=True, **masks)[0],
            model.action_space,
        )
        allowed = np.ones((1, space.n)) if masks.get("action_masks") is None else action_masks
        evenly = allowed / np.maximum(allowed.sum(axis=1, keepdims=True), 1)
        return (1 - epsilon) * np.eye(space.n)[actions - space.start] + epsilon * evenly

    def state_values(self, observations: np.ndarray) -> np.ndarray:
        """The critic's value of each observation, or else that of its best action."""
        if hasattr(self.model, "state_values"):
            return np.asarray(self.model.state_values(observations))
        with torch.no_grad():
            estimates = self._estimates(self._tensor(observations))
        return estimates.reshape(len(observations), -1).mean(dim=1).cpu().numpy()

    def action_values(self, observations: np.ndarray) -> np.ndarray | None:
        """(observations, actions), or None for a model that does not act on such values."""
        network = self.network
        if hasattr(network, "batch_values"):  # which may be a policy gradient's preferences
            values = network.batch_values(observations)[0]
            is_greedy = np.array_equal(values.max(axis=1), self.state_values(observations))
            return values if is_greedy or isinstance(self.model, PlanningAgent) else None
        with torch.no_grad():
            if hasattr(network, "quantile_net"):
                return network.quantile_net(self._tensor(observations)).mean(dim=1).cpu().numpy()
            if hasattr(network, "q_net"):
                return network.q_net(self._tensor(observations)).cpu().numpy()
        return None

    def why_no_table(self, mdp: FiniteMDP) -> str | None:
        if hasattr(self.network, "lstm_actor"):
            return f"is recurrent: it {HISTORY}"
        if not is_numbered(mdp.observation_space) and self.saw_normalized(mdp):
            return (
                "was trained under VecNormalize, so it would misread raw observations. Pass "
                "lambda obs: model.predict(vec_normalize.normalize_obs(obs), deterministic=True)"
            )
        return None

    def _tensor(self, observations: np.ndarray) -> Any:
        self.network.set_training_mode(False)
        return self.network.obs_to_tensor(observations)[0]

    def _estimates(self, observations: Any) -> torch.Tensor:
        """For each observation, one estimate of its value or several."""
        network = self.network
        if hasattr(network, "predict_values"):
            return network.predict_values(observations)
        if hasattr(network, "quantile_net"):
            return network.quantile_net(observations).mean(dim=1).amax(dim=1)
        if hasattr(network, "q_net"):
            return network.q_net(observations).amax(dim=1)
        critics = network.critic(observations, network.actor(observations, deterministic=True))
        return torch.cat(critics, dim=1) if isinstance(critics, tuple) else critics

    def saw_normalized(self, mdp: FiniteMDP | None = None) -> bool:
        """Whether a `VecNormalize` rescaled its observations in training."""
        model = self.model
        if (normalizer := normalizer_in(model)) is not None:
            return normalizer.norm_obs
        # A loaded model has lost its VecNormalize, but keeps the last observations that it saw.
        raw, seen = getattr(model, "_last_original_obs", None), getattr(model, "_last_obs", None)
        is_on_policy = isinstance(model, OnPolicyAlgorithm)  # where nothing else sets `raw`
        if is_on_policy and raw is not None and (mdp is None or seen is None):
            return True
        if raw is None or seen is None:
            return getattr(model, "saw_normalized_observations", False)
        space = model.observation_space
        raws, seens = list(unbatch(raw)), list(unbatch(seen))
        numbers = () if mdp is None else mdp.numbers.astype(float)
        states = {each.tobytes() for each in numbers}
        if not all(map(space.contains, seens)):
            return True
        is_state = [as_numbers(space, each[0]).tobytes() in states for each in (raws, seens)]
        return is_state[0] and not is_state[1]  # or else it may know another layout
