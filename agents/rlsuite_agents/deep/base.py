"""What a deep agent keeps besides its learner: the policy, the replay buffer and the counters."""

import inspect
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.dqn.policies import DQNPolicy

from gym_rlsuite import checks
from rlsuite_agents.core.learning import LearningAgent
from rlsuite_agents.deep import optimizers, policies
from rlsuite_agents.deep.buffer import PrioritizedReplayBuffer
from rlsuite_agents.deep.buffer_file import load_buffer, save_buffer
from rlsuite_agents.deep.building import Building
from rlsuite_agents.deep.packing import Packing
from rlsuite_agents.files import model_file
from rlsuite_agents.files.archive import PathOrFile

_ALIKE_BUFFERS = (
    "ReplayBuffer",
    "DictReplayBuffer",
    "NStepReplayBuffer",
    "PrioritizedReplayBuffer",
)


class DeepAgent(LearningAgent, DQN):
    policy_aliases: ClassVar[dict[str, Any]] = {
        "MlpPolicy": policies.DeepMlpPolicy,
        "CnnPolicy": policies.DeepCnnPolicy,
        "MultiInputPolicy": policies.DeepMultiInputPolicy,
    }

    train_freq: TrainFreq  # type: ignore[assignment]
    prioritized_replay: bool
    per_alpha: float
    per_beta: float
    _counts: np.ndarray

    def _network_arguments(self) -> dict[str, Any]:
        """What one of our policies needs to build this agent's network."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.learning_rate is None:
            raise ValueError("learning_rate must be a number or a schedule, not None")
        self.train_freq = _checked_train_freq(self.train_freq)
        if self.replay_buffer_class is not None:  # ours does all that these do
            name = getattr(self.replay_buffer_class, "__name__", self.replay_buffer_class)
            checks.choice("replay_buffer_class", name, _ALIKE_BUFFERS)
            self.replay_buffer_class = None
        for name in self.replay_buffer_kwargs:
            checks.choice("key of replay_buffer_kwargs", name, ["handle_timeout_termination"])

    def _make_policy(self) -> DQNPolicy:
        """On the CPU, from this model's own seed."""
        Packing(self.observation_space)  # it refuses what no network can read
        self.policy_class = policies.IN_PLACE_OF.get(self.policy_class, self.policy_class)
        arguments = dict(self.policy_kwargs)
        if issubclass(self.policy_class, policies.DeepMlpPolicy):
            arguments |= self._network_arguments()
        elif self._network_arguments() != {"network_kwargs": {"dueling": False}}:
            raise ValueError("For dueling or Rainbow, a policy must extend DeepMlpPolicy")
        if self.policy_class in self.policy_aliases.values():
            _check_stock_policy(self.policy_class, self.policy_kwargs, self.observation_space)
        both_spaces = self.observation_space, self.action_space
        rate = float(self._learning_rates[0])
        with Building(int(self.generators["weights"].integers(2**63))):
            return self.policy_class(*both_spaces, lambda _: rate, **arguments)  # type: ignore[return-value]

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto"
    ) -> None:
        if not isinstance(load_path_or_dict, dict):
            load_path_or_dict = model_file.read(load_path_or_dict)["parameters"]
        optimizer = self.policy.optimizer
        state, groups = optimizer.state, optimizer.param_groups
        try:
            super().set_parameters(load_path_or_dict, exact_match, device)
        finally:
            optimizer.param_groups = groups
            if optimizers.is_adam(optimizer):
                optimizer.state = state
        if optimizers.is_adam(optimizer) and "policy.optimizer" in load_path_or_dict:
            optimizers.load_in_place(optimizer, load_path_or_dict["policy.optimizer"])

    @property  # type: ignore[override]
    def replay_buffer(self) -> PrioritizedReplayBuffer:
        """Made when first needed, so that a model loaded to predict has none."""
        if self._buffer is None:
            both_spaces = self.observation_space, self.action_space
            buffer = PrioritizedReplayBuffer(self.buffer_size, *both_spaces, n_envs=self.n_envs)
            self.replay_buffer = buffer
        return self._buffer  # type: ignore[return-value]

    @replay_buffer.setter  # type: ignore[override]
    def replay_buffer(self, buffer: PrioritizedReplayBuffer | None) -> None:
        if buffer is not None:
            if type(buffer) is not PrioritizedReplayBuffer:
                raise ValueError(f"{type(self).__name__} needs a PrioritizedReplayBuffer")
            for name in ("observation_space", "action_space", "n_envs"):
                if getattr(buffer, name) != getattr(self, name):
                    raise ValueError(
                        f"The buffer does not match the model: its {name} is "
                        f"{getattr(buffer, name)}, and the model's is {getattr(self, name)}"
                    )
            buffer.generator = np.random.default_rng(self.seed)  # for a user's own `sample`
            self._apply_settings_to(buffer)
        self._buffer = buffer

    def _apply_settings_to(self, buffer: PrioritizedReplayBuffer) -> None:
        buffer.alpha = self.per_alpha if self.prioritized_replay else 0.0
        buffer.beta, buffer.gamma, buffer.n_steps = self.per_beta, self.gamma, self.n_steps
        bootstraps = self.replay_buffer_kwargs.get("handle_timeout_termination", True)
        buffer.handle_timeout_termination, buffer.device = bool(bootstraps), self.device

    def save_replay_buffer(self, path: PathOrFile) -> None:
        """Write the buffer, atomically and with no pickle."""
        save_buffer(self.replay_buffer, path)

    def load_replay_buffer(self, path: PathOrFile, truncate_last_traj: bool = True) -> None:
        """Read a buffer, running no code from it. An episode goes on only if it really does."""
        self.replay_buffer = load_buffer(path)

    def _normalizer(self) -> VecNormalize | None:
        """The env's `VecNormalize`, unless a wrapper outside it reshapes the observations."""
        normalizer = self._vec_normalize_env
        fits = normalizer is not None and normalizer.observation_space == self.observation_space
        return normalizer if fits else None

    @property
    def _n_updates(self) -> int:
        return self._counts["updates"].item()

    @_n_updates.setter
    def _n_updates(self, count: int) -> None:
        self._counts["updates"] = count

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"counts": self._counts}

    def _restore(self, state: dict[str, Any], force_reset: bool) -> None:
        super()._restore(state, force_reset)
        self._counts[:] = state["counts"]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "use_sde_at_warmup"]


def _checked_train_freq(train_freq: Any) -> TrainFreq:
    is_pair = isinstance(train_freq, tuple | list) and len(train_freq) == 2
    count, unit = train_freq if is_pair else (train_freq, "step")
    unit = checks.choice("unit of train_freq", getattr(unit, "value", unit), ["step", "episode"])
    return TrainFreq(checks.integer("train_freq", count, 1), TrainFrequencyUnit(unit))


def _check_stock_policy(policy_class: type, arguments: dict[str, Any], space: Any) -> None:
    known = [*list(inspect.signature(DQNPolicy).parameters)[3:], "fourier_features"]
    for name in arguments:
        checks.choice("key of policy_kwargs", name, known)
    if "features_extractor_class" in arguments:
        return
    if isinstance(space, spaces.Dict) != (policy_class is policies.DeepMultiInputPolicy):
        raise ValueError('"MultiInputPolicy" is for Dict observations, and they need it')
    if policy_class is policies.DeepCnnPolicy and len(space.shape) != 3:
        raise ValueError(f'"CnnPolicy" needs images, not {space}: use "MlpPolicy"')
