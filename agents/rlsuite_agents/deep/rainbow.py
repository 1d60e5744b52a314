"""Rainbow (Hessel et al. 2018): `PERDoubleDQN` with noisy layers and distributions of returns."""

from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.dqn.policies import DQNPolicy

from gym_rlsuite.jit.calls import Call, bind
from rlsuite_agents.deep.dqn import PERDoubleDQN
from rlsuite_agents.deep.networks import RainbowNetwork
from rlsuite_agents.deep.objectives import CategoricalObjective, Objective
from rlsuite_agents.deep.packing import Observations
from rlsuite_agents.deep.policies import within_masks
from rlsuite_agents.deep.support import ReturnTracker, Rewards, Support, takes_scan, widen
from rlsuite_agents.mlp.network import array_of

_LEAST_RANGE = 10.0


class Rainbow(PERDoubleDQN):
    """By default it is dueling, sums 3 steps, and explores by its noise alone."""

    q_net: RainbowNetwork
    q_net_target: RainbowNetwork
    n_atoms: int
    v_min: float | None
    v_max: float | None
    noise_std: float

    _fixed_settings = (*PERDoubleDQN._fixed_settings, "n_atoms", "noise_std")

    def __init__(
        self,
        policy: str | type[DQNPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule = 1e-4,
        buffer_size: int = 1_000_000,
        learning_starts: int = 100,
        batch_size: int = 32,
        tau: float = 1.0,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 4,
        gradient_steps: int = 1,
        replay_buffer_class: type | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int = 3,
        target_update_interval: int = 10_000,
        exploration_fraction: float = 0.1,
        exploration_initial_eps: float = 0.0,
        exploration_final_eps: float = 0.0,
        max_grad_norm: float = 10,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        n_atoms: int = 51,
        v_min: float | None = None,
        v_max: float | None = None,
        noise_std: float = 0.5,
        double_q: bool = True,
        prioritized_replay: bool | Literal["auto"] = "auto",
        per_alpha: float = 0.6,
        per_beta: float = 0.4,
        loss: Literal["huber"] = "huber",
        dueling: bool = True,
        action_masking: bool = True,
        epsilon: float | None = None,
        exploration_decay: float | None = None,
        learning_rate_decay: float | None = None,
        backend: Literal["auto", "dense", "torch"] = "auto",
        cuda_graphs: bool | Literal["auto"] = "auto",
        fused: bool | Literal["auto"] = "auto",
    ) -> None:
        """
        :param policy: "MlpPolicy", "CnnPolicy", "MultiInputPolicy", or a class.
        :param env: a Gymnasium env, its id, or one of SB3's VecEnvs.
        :param learning_rate: the optimizer's step size: a constant or a schedule.
        :param buffer_size: the transitions that the replay buffer holds.
        :param learning_starts: the transitions collected before the first update.
        :param batch_size: the transitions in one update.
        :param tau: the share of the way that the target network moves. 1 copies.
        :param gamma: the discount.
        :param train_freq: the steps between updates, or a pair such as (2, "episode").
        :param gradient_steps: the updates made each time. -1 makes one for each step.
        :param replay_buffer_class: another buffer, such as SB3's `HerReplayBuffer`.
        :param replay_buffer_kwargs: more arguments for the buffer's class.
        :param optimize_memory_usage: for SB3's buffers. Ours always stores an observation once.
        :param n_steps: the rewards summed before bootstrapping.
        :param target_update_interval: the steps between moves of the target network.
        :param exploration_fraction: the share of the run over which epsilon moves.
        :param exploration_initial_eps: epsilon at the start. The noise explores without it.
        :param exploration_final_eps: epsilon at the end.
        :param max_grad_norm: the norm at which gradients are clipped.
        :param stats_window_size: the episodes that a logged mean is over.
        :param tensorboard_log: a folder for TensorBoard's logs.
        :param policy_kwargs: SB3's arguments for the policy, `fourier_features` and `layer_norm`.
        :param verbose: 1 prints the logs, and which loop runs and why.
        :param seed: of all that is random. Without one, a seed is drawn and kept in `seed`.
        :param device: "auto" is the CPU for a small dense network, and else a GPU if there is one.
        :param _init_setup_model: False leaves the policy unmade, for `load`.
        :param n_atoms: how many returns, evenly spaced from `v_min` to `v_max`, a distribution is
            over.
        :param v_min: the lowest discounted return. None starts at -10, and moves out to cover the
            returns in the buffer.
        :param v_max: the highest, likewise from 10.
        :param noise_std: the noise's first size.
        :param double_q: the online network picks the next action, and the target network values it.
        :param prioritized_replay: draw transitions in proportion to |TD error| ** `per_alpha`.
            "auto" does so unless the buffer is of another class.
        :param per_alpha: the exponent on priorities.
        :param per_beta: the exponent on importance weights. It rises from here to 1 over the run.
        :param loss: unused: the loss is the KL divergence.
        :param dueling: the last layer gives a state's value and each action's advantage.
        :param action_masking: keep to the env's action masks, in acting and in targets.
        :param epsilon: a constant epsilon, in place of its start and its end.
        :param exploration_decay: a factor on epsilon after each episode, in place of
            `exploration_fraction`.
        :param learning_rate_decay: a factor on the step size after each episode.
        :param backend: "auto" takes "dense", which is compiled, wherever it applies.
        :param cuda_graphs: on a GPU, replay each update and action as one captured graph. "auto"
            does so unless the network has layers or hooks of your own.
        :param fused: "auto" compiles env and agent into one loop where that gives the same result.
        """
        self._construct(locals())

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.loss != "huber":
            raise ValueError("Rainbow's loss is the KL divergence: leave `loss` out")
        if self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max:
            raise ValueError(f"v_min must be below v_max, not {self.v_min} and {self.v_max}")

    def _setup_model(self) -> None:
        super()._setup_model()
        self._lay_support()

    def _network_arguments(self) -> dict[str, Any]:
        settings = {"dueling": self.dueling, "n_atoms": self.n_atoms, "noise_std": self.noise_std}
        return {"network_class": RainbowNetwork, "network_kwargs": settings}

    def _objective(self) -> Objective:
        return CategoricalObjective(self.q_net, self.q_net_target, self.double_q)

    def _on_new_setting(self, name: str) -> None:
        super()._on_new_setting(name)
        if name in ("v_min", "v_max"):
            self._lay_support()

    def set_parameters(self, *args: Any, **kwargs: Any) -> None:
        super().set_parameters(*args, **kwargs)
        self._lay_support()

    def _load_parameters(self, saved: dict[str, Any], replacements: dict[str, Any]) -> None:
        super()._load_parameters(saved, replacements)
        self._lay_support()

    def _lay_support(self) -> None:
        """Move it to the ends that are given. A free end gives way if the other passes it."""
        ends = self.q_net.support[[0, -1]]
        low, high = ends.tolist()
        low = low if self.v_min is None else self.v_min
        high = high if self.v_max is None else self.v_max
        if torch.equal(ends, ends.new_tensor([low, high])):
            return
        low = min(low, high - _LEAST_RANGE) if self.v_min is None else low
        high = max(high, low + _LEAST_RANGE) if self.v_max is None else high
        self._set_support(torch.linspace(low, high, self.n_atoms))

    def _set_support(self, atoms: torch.Tensor) -> None:
        for network in (self.q_net, self.q_net_target):
            network.support.copy_(atoms)

    def _support_of(self, atoms: np.ndarray, target_atoms: np.ndarray) -> Support:
        moves = self.v_min is None, self.v_max is None
        return Support(atoms, target_atoms, *moves, float(self.gamma))

    @property
    def _last_scan(self) -> np.ndarray:
        return self._memory.array("last_scan", (1,), np.int64)

    def _before_update(self) -> None:
        buffer, is_fixed = self.replay_buffer, None not in (self.v_min, self.v_max)
        if is_fixed or not takes_scan(self._counts, self._last_scan, buffer.size()):
            return
        rewards = Rewards.oldest_first(buffer)
        if normalizer := self._normalizer():
            rewards = rewards._replace(rewards=normalizer.normalize_reward(rewards.rewards))
        atoms = self.q_net.support.numpy(force=True).copy()
        if widen(self._support_of(atoms, atoms), rewards):
            self._set_support(torch.from_numpy(atoms))

    def _compiled_before_update(self) -> list[Call]:
        if None not in (self.v_min, self.v_max):
            return []
        buffer = self.replay_buffer
        support = self._support_of(*map(array_of, (self.q_net.support, self.q_net_target.support)))
        rewards = Rewards(buffer.transitions["reward"], buffer.transitions["ending"], buffer.n_envs)
        tracker = ReturnTracker(support, rewards, buffer.pool.ledger, self._counts, self._last_scan)
        return [bind(ReturnTracker.update, tracker)]

    def _own_choice(self, observation: Observations, masks: ArrayLike | None) -> np.ndarray:
        [noise] = torch.from_numpy(self.q_net.draw_noise(self.generators["predict"], 1))
        with self.q_net.under(noise.to(self.device)):
            actions = self.policy.predict(observation, deterministic=False)[0]
            return within_masks(self.policy, observation, actions, masks)
