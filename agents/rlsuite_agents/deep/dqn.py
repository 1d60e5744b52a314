"""`PERDoubleDQN`: its arguments, `load` and `predict`."""

from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.dqn.policies import DQNPolicy

from rlsuite_agents.core.settings import DQN_FINAL_EPS
from rlsuite_agents.deep import sb3_file
from rlsuite_agents.deep.known_masks import known_masks
from rlsuite_agents.deep.packing import Observations, Packing
from rlsuite_agents.deep.policies import within_masks
from rlsuite_agents.deep.wiring import WiredAgent
from rlsuite_agents.files.archive import PathOrFile
from rlsuite_agents.loops.evaluating import masks_in_evaluation


class PERDoubleDQN(WiredAgent):
    """SB3's DQN, with its arguments and defaults, plus double Q and prioritized replay."""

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
        n_steps: int = 1,
        target_update_interval: int = 10_000,
        exploration_fraction: float = 0.1,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = DQN_FINAL_EPS,
        max_grad_norm: float = 10,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        double_q: bool = True,
        prioritized_replay: bool | Literal["auto"] = "auto",
        per_alpha: float = 0.6,
        per_beta: float = 0.4,
        loss: Literal["huber", "squared"] = "huber",
        dueling: bool = False,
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
        :param exploration_initial_eps: epsilon at the start.
        :param exploration_final_eps: epsilon at the end.
        :param max_grad_norm: the norm at which gradients are clipped.
        :param stats_window_size: the episodes that a logged mean is over.
        :param tensorboard_log: a folder for TensorBoard's logs.
        :param policy_kwargs: SB3's arguments for the policy, `fourier_features` and `layer_norm`.
        :param verbose: 1 prints the logs, and which loop runs and why.
        :param seed: of all that is random. Without one, a seed is drawn and kept in `seed`.
        :param device: "auto" is the CPU for a small dense network, and else a GPU if there is one.
        :param _init_setup_model: False leaves the policy unmade, for `load`.
        :param double_q: the online network picks the next action, and the target network values it.
        :param prioritized_replay: draw transitions in proportion to |TD error| ** `per_alpha`.
            "auto" does so unless the buffer is of another class.
        :param per_alpha: the exponent on priorities.
        :param per_beta: the exponent on importance weights. It rises from here to 1 over the run.
        :param loss: of each TD error. SB3's is Huber's.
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

    @classmethod
    def load(
        cls,
        path: PathOrFile,
        env: GymEnv | str | None = None,
        device: torch.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = False,
        **kwargs: Any,
    ) -> Self:
        """Read a model file, or with `env` a file of SB3's DQN. It runs no code from either."""
        if sb3_file.is_dqn(path):
            return sb3_file.load(cls, path, env, device, custom_objects or {}, kwargs)
        return super().load(
            path, env, device, custom_objects, print_system_info, force_reset, **kwargs
        )

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """The best allowed action if `deterministic`; otherwise it explores as in training.

        :param action_masks: after training under masks, they are needed unless the env is a finite
            one that we know, or the caller is SB3's `evaluate_policy`.
        """
        if action_masks is None and self.action_masking:
            action_masks = self._masks_for(observation)
        if deterministic:
            actions, state = self.policy.predict(observation, state, episode_start, True)
            return within_masks(self.policy, observation, actions, action_masks), state
        actions = self._own_choice(observation, action_masks)
        others = self._random_actions(np.shape(actions), action_masks)
        explores = self.generators["predict"].random(np.shape(actions)) < self.exploration_rate
        return np.where(explores, others, actions)[()], state

    def _masks_for(self, observation: Observations) -> np.ndarray | None:
        """For a `predict` that was given none. None if the model has never met a mask."""
        if observation is self._last_obs:
            masks = self._masks_now()
        else:
            masks = masks_in_evaluation(observation, self.n_actions)
        if masks is None and self._saw_masks.item():
            masks = known_masks(self._memory, Packing(self.observation_space), observation)
            if masks is None:
                raise ValueError(
                    "This model was trained under action masks, so it has not learned the values "
                    "of forbidden actions. Pass predict(..., action_masks=...), or train with "
                    "action_masking=False"
                )
        return masks

    def _dense_choice(self, observation: Observations) -> np.ndarray | None:
        """The greedy actions for `_last_obs`, from the dense back end. None if torch must act."""
        is_dense = self._choice is not None and self._choice.why_torch is None
        if observation is not self._last_obs or not is_dense or self._replaced_policy_method():
            return None
        trainer = self._current_trainer()
        trainer.packing.write(trainer.acting_views, ..., observation)
        trainer.backend.acting_forbidden[:] = False
        return trainer.backend.greedy_actions() + self.action_space.start

    def _own_choice(self, observation: Observations, masks: ArrayLike | None) -> np.ndarray:
        """What the network chooses in training, epsilon aside."""
        actions = self._dense_choice(observation)
        if actions is None:
            actions = self.policy.predict(observation, deterministic=False)[0]
        return within_masks(self.policy, observation, actions, masks)
