"""Rainbow (Hessel et al. 2018): `PERDoubleDQN` with noisy layers and distributions of returns."""

from typing import Any

import numpy as np
import torch

from rlsuite_agents.deep.dqn import PERDoubleDQN
from rlsuite_agents.deep.networks import RainbowNetwork
from rlsuite_agents.deep.objectives import CategoricalObjective, Objective

_LEAST_RANGE = 10.0
_LONGEST_HORIZON = 1000


class Rainbow(PERDoubleDQN):
    """By default it is dueling, sums 3 steps, and explores by its noise alone.

    :param n_atoms: how many returns, evenly spaced from `v_min` to `v_max`, a distribution is over.
    :param v_min: the lowest discounted return, and `v_max` the highest. None sets it at the first
        update, from the rewards seen until then.
    :param noise_std: the noise's first size.
    """

    q_net: RainbowNetwork
    q_net_target: RainbowNetwork

    def __init__(
        self,
        *args: Any,
        n_atoms: int = 51,
        v_min: float | None = None,
        v_max: float | None = None,
        noise_std: float = 0.5,
        dueling: bool = True,
        n_steps: int = 3,
        exploration_initial_eps: float = 0.0,
        exploration_final_eps: float = 0.0,
        **kwargs: Any,
    ) -> None:
        self.n_atoms, self.v_min, self.v_max, self.noise_std = n_atoms, v_min, v_max, noise_std
        kwargs |= {"dueling": dueling, "n_steps": n_steps}
        kwargs["exploration_initial_eps"] = exploration_initial_eps
        kwargs["exploration_final_eps"] = exploration_final_eps
        super().__init__(*args, **kwargs)

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.loss != "huber":
            raise ValueError("Rainbow's loss is the KL divergence: leave `loss` out")
        if self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max:
            raise ValueError(f"v_min must be below v_max, not {self.v_min} and {self.v_max}")

    def _setup_model(self) -> None:
        super()._setup_model()
        self._lay_support(np.zeros(1))

    def _network_arguments(self) -> dict[str, Any]:
        settings = {"dueling": self.dueling, "n_atoms": self.n_atoms, "noise_std": self.noise_std}
        return {"network_class": RainbowNetwork, "network_kwargs": settings}

    def _objective(self) -> Objective:
        return CategoricalObjective(self.q_net, self.q_net_target, self.double_q)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        # Weights that came through `set_parameters` bring their own support.
        is_new = self._n_updates == 0 and not self.q_net.is_support_set
        if is_new and (count := len(self.replay_buffer.priorities)):
            self._lay_support(self.replay_buffer.transitions["reward"][:count])
            self.q_net.is_support_set.fill_(True)
        super().train(gradient_steps, batch_size)

    def _lay_support(self, rewards: np.ndarray) -> None:
        """Cover each single reward, and the mean reward earned for ever."""
        lasting = float(rewards.mean()) / max(1 - self.gamma, 1 / _LONGEST_HORIZON)
        low = min(-_LEAST_RANGE, float(rewards.min()), lasting)
        high = max(_LEAST_RANGE, float(rewards.max()), lasting)
        high = high if self.v_max is None else self.v_max
        low = min(low, high - _LEAST_RANGE) if self.v_min is None else self.v_min
        high = max(high, low + _LEAST_RANGE) if self.v_max is None else high
        for network in (self.q_net, self.q_net_target):
            network.support.copy_(torch.linspace(low, high, self.n_atoms))

    def _own_choice(self, observation: Any) -> np.ndarray:
        self.policy.set_training_mode(False)
        batch, is_batch = self.policy.obs_to_tensor(observation)
        [noise] = torch.from_numpy(self.q_net.draw_noise(self.generators["predict"], 1))
        with torch.no_grad():
            actions = self.q_net(batch, noise.to(self.device)).argmax(dim=1).cpu().numpy()
        return (actions if is_batch else actions[0]) + self.q_net.action_space.start
