"""What a deep agent keeps besides its learner: the policy, the replay buffer and the counters."""

import copy
import enum
import inspect
import itertools
import warnings
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common import buffers
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.dqn.policies import DQNPolicy

from gym_rlsuite import checks
from rlsuite_agents.core.learning import LearningAgent
from rlsuite_agents.deep import optimizers, policies, sb3_file
from rlsuite_agents.deep.buffer import PrioritizedReplayBuffer
from rlsuite_agents.deep.buffer_file import load_buffer, save_buffer
from rlsuite_agents.deep.building import Building
from rlsuite_agents.deep.packing import Packing
from rlsuite_agents.deep.replay import NONE
from rlsuite_agents.deep.routine import COUNTS
from rlsuite_agents.files.allowed import storable_class
from rlsuite_agents.files.archive import PathOrFile

for _class in (
    buffers.ReplayBuffer,
    buffers.DictReplayBuffer,
    buffers.NStepReplayBuffer,
    HerReplayBuffer,
):
    storable_class(_class)

# The buffer's attributes that are the model's settings too, and what a new buffer has in them.
_SHARED = {"alpha": "per_alpha", "beta": "per_beta", "gamma": "gamma", "n_steps": "n_steps"}
_UNSET = {
    name: inspect.signature(PrioritizedReplayBuffer).parameters[name].default for name in _SHARED
}


def _counter(name: str) -> Any:
    return property(
        lambda self: self._counts[name].item(), lambda self, count: self._counts[name].fill(count)
    )


class DeepAgent(LearningAgent, DQN):
    policy_aliases: ClassVar[dict[str, Any]] = {
        "MlpPolicy": policies.DeepMlpPolicy,
        "CnnPolicy": policies.DeepCnnPolicy,
        "MultiInputPolicy": policies.DeepMultiInputPolicy,
    }

    train_freq: TrainFreq  # type: ignore[assignment]
    prioritized_replay: bool | Literal["auto"]
    action_masking: bool
    per_alpha: float
    per_beta: float
    batch_norm_stats: list[torch.Tensor]
    batch_norm_stats_target: list[torch.Tensor]
    _counts: np.ndarray
    _buffer: Any
    _picks_device: bool

    _fixed_settings: ClassVar[tuple[str, ...]] = (
        "policy_kwargs",
        "dueling",
        "buffer_size",
        "replay_buffer_class",
        "replay_buffer_kwargs",
    )
    _n_updates, _n_calls = _counter("updates"), _counter("rounds")

    def _init_sb3(self, policy: Any, env: Any, device: torch.device | str) -> None:
        self._counts, self._picks_device = np.zeros(1, COUNTS), device == "auto"
        OffPolicyAlgorithm.__init__(
            self, policy, env, 0.0, device=device, support_multi_env=True, sde_support=False
        )

    def _construct(self, arguments: dict[str, Any]) -> None:
        super()._construct(arguments)
        if arguments["_init_setup_model"]:
            self.replay_buffer  # noqa: B018  (one that cannot fit is refused now)

    def _checked(self, name: str, value: object) -> Any:
        if name.endswith("_eps"):  # SB3 scripts start above 1 to explore fully for a while
            return checks.number(name, value, 0)
        if name == "action_masking":
            return bool(checks.choice(name, value, [False, True]))
        if name == "learning_rate" and value is None:
            raise ValueError("learning_rate must be a number or a schedule, not None")
        if name == "replay_buffer_class" and not (value is None or callable(value)):
            raise ValueError(f"replay_buffer_class must be a class, not {value!r}")
        return super()._checked(name, value)

    def _set_exploration_rate(self, rate: float) -> None:
        self._schedules.now["exploration"] = rate  # as in SB3, until the next step

    # The policy.

    def _network_arguments(self) -> dict[str, Any]:
        """What one of our policies needs to build this agent's network."""
        raise NotImplementedError

    def _make_policy(self) -> DQNPolicy:
        """On the CPU, from this model's own seed."""
        Packing(self.observation_space)  # it refuses what no network can read
        self.policy_class = policies.IN_PLACE_OF.get(self.policy_class, self.policy_class)
        arguments = dict(self.policy_kwargs)
        if issubclass(self.policy_class, policies.DeepMlpPolicy):
            arguments |= self._network_arguments()
        elif self._network_arguments() != {"network_kwargs": {"dueling": False}}:
            raise ValueError(
                "For Rainbow, and for dueling=True as in the command's presets, a policy must "
                "extend rlsuite_agents.deep.policies.DeepMlpPolicy"
            )
        if self.policy_class in self.policy_aliases.values():
            _check_stock_policy(self.policy_class, self.policy_kwargs, self.observation_space)
        both_spaces = self.observation_space, self.action_space
        rate = 0.0 if callable(self.learning_rate) else self.learning_rate
        with Building(int(self.generators["weights"].integers(2**63))):
            return self.policy_class(*both_spaces, lambda _: rate, **arguments)  # type: ignore[return-value]

    def _has_user_code(self) -> bool:
        """Any class in the arguments may draw from a global generator, as SB3's buffers do."""
        has_extractor = "features_extractor_class" in self.policy_kwargs
        return super()._has_user_code() or has_extractor or self.replay_buffer_class is not None

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "policy":
            self._create_aliases()

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: torch.device | str = "auto"
    ) -> None:
        """As in SB3. It also reads the weights in a file of SB3's DQN, without unpickling."""
        parameters = load_path_or_dict
        if isinstance(parameters, dict):  # an optimizer would go on with the very same tensors
            parameters = copy.deepcopy(parameters)
        elif sb3_file.is_dqn(parameters):
            parameters = sb3_file.read_parameters(parameters)
        super().set_parameters(parameters, exact_match, device)
        optimizers.prepare(self.policy.optimizer)

    def _load_parameters(self, saved: dict[str, Any], replacements: dict[str, Any]) -> None:
        parameters, description = saved["parameters"], saved["state"].get("optimizer")
        layers = saved["state"].get("layers")
        if layers and not replacements.keys() & {"policy_kwargs", "policy_class", "policy"}:
            for before, now in itertools.zip_longest(layers, _layers_of(self.policy)):
                if before != now:
                    raise ValueError(
                        f"The saved network had a {before} where its settings give a {now}. Make "
                        "the model, change it again, and call set_parameters(path)"
                    )
        if description and (
            "policy_kwargs" not in replacements or "optimizer_class" in replacements
        ):
            optimizers.rebuild(self.policy, description, replacements.get("optimizer_class"))
        options = [dict(group) for group in self.policy.optimizer.param_groups]
        super().set_parameters(parameters, device=self.device)
        if "optimizer_kwargs" in (replacements.get("policy_kwargs") or {}):
            self.policy.optimizer.param_groups = options
        optimizers.prepare(self.policy.optimizer)
        for name, weights in self.policy.named_parameters():
            if name in saved["state"].get("frozen", ()):
                weights.requires_grad_(False)

    # The replay buffer.

    @property
    def replay_buffer(self) -> Any:
        """Made when first needed, so that a model loaded to predict has none."""
        if self._buffer is None:
            self.replay_buffer = self._make_buffer(self.buffer_size)
        return self._buffer

    @replay_buffer.setter
    def replay_buffer(self, buffer: Any) -> None:
        for name in ("observation_space", "action_space", "n_envs") if buffer is not None else ():
            if getattr(buffer, name) != getattr(self, name):
                raise ValueError(
                    f"The buffer does not match the model: its {name} is "
                    f"{getattr(buffer, name)}, and the model's is {getattr(self, name)}"
                )
        is_ours = isinstance(buffer, PrioritizedReplayBuffer)
        if is_ours and buffer.packing.parts != Packing(self.observation_space).parts:
            raise ValueError(  # Gymnasium's Dicts are equal whatever their order
                f"The buffer does not match the model: it lists its keys as in "
                f"{buffer.observation_space}, and the model as in {self.observation_space}"
            )
        self._buffer = buffer
        self.run_state.revision += 1
        if self._built_with is not None:  # the settings that made the old buffer are free again
            self._built_with |= {
                k: v
                for k, v in self.settings.items()
                if k in self._fixed_settings and "buffer" in k
            }
        self._agree_with_buffer()

    def _make_buffer(self, size: int) -> Any:
        buffer_class: Any = self.replay_buffer_class or PrioritizedReplayBuffer
        options = {"optimize_memory_usage": self.optimize_memory_usage} | self.replay_buffer_kwargs
        if buffer_class is PrioritizedReplayBuffer:
            for name in options:
                checks.choice(
                    "key of replay_buffer_kwargs", name, inspect.signature(buffer_class).parameters
                )
        elif inspect.isclass(buffer_class) and issubclass(buffer_class, HerReplayBuffer):
            if self.env is None:
                raise ValueError("HerReplayBuffer needs the env: pass env= to load()")
            options["env"] = self.env
        elif inspect.isclass(buffer_class) and issubclass(buffer_class, buffers.NStepReplayBuffer):
            options = {"gamma": self.gamma, "n_steps": self.n_steps} | options
        both_spaces = self.observation_space, self.action_space
        return buffer_class(size, *both_spaces, device=self.device, n_envs=self.n_envs, **options)

    def _agree_with_buffer(self) -> None:
        """What was changed on the buffer becomes the model's setting, and the other way round."""
        buffer = self._buffer
        if buffer is None:
            return
        if not isinstance(buffer, PrioritizedReplayBuffer):
            self._check_other_buffer(buffer)
            return
        for name, setting in _SHARED.items():
            is_given = not buffer.agreed and name in self.replay_buffer_kwargs
            if is_given or getattr(buffer, name) != (buffer.agreed or _UNSET)[name]:
                setattr(self, setting, getattr(buffer, name))
                if name == "alpha" and buffer.agreed:
                    self.prioritized_replay = self.prioritized_replay or True
        buffer.agreed = {name: getattr(self, setting) for name, setting in _SHARED.items()}
        buffer.agreed["alpha"] *= bool(self.prioritized_replay)
        for name, value in buffer.agreed.items():
            setattr(buffer, name, value)
        buffer.generator, buffer.device = self.generators["replay"], self.device

    def _check_other_buffer(self, buffer: buffers.BaseBuffer) -> None:
        name = type(buffer).__name__
        if self.prioritized_replay is True:
            raise ValueError(
                f"prioritized_replay=True needs a PrioritizedReplayBuffer, but the buffer is a "
                f"{name}: leave out one of the two"
            )
        if self.n_steps > 1 and getattr(buffer, "n_steps", 1) != self.n_steps:
            warnings.warn(
                f"n_steps={self.n_steps} is ignored: the {name} is used as given", stacklevel=2
            )

    def _reset_env(self) -> None:
        super()._reset_env()
        buffer = self.replay_buffer
        if isinstance(buffer, PrioritizedReplayBuffer):
            buffer.newest[:] = NONE
        elif getattr(buffer, "optimize_memory_usage", False) and buffer.size():
            buffer.dones[buffer.pos - 1] = True  # its next observation is about to be overwritten

    def save_replay_buffer(self, path: PathOrFile) -> None:
        """Write the buffer, atomically and with no pickle."""
        save_buffer(self.replay_buffer, path)

    def load_replay_buffer(self, path: PathOrFile, truncate_last_traj: bool = True) -> None:
        """Read a buffer, running no code from it. An episode goes on only if it really does."""
        buffer = load_buffer(path, self._make_buffer)
        if isinstance(buffer, PrioritizedReplayBuffer):  # the model's settings hold
            buffer.agreed = {name: getattr(buffer, name) for name in _SHARED}
            bootstraps = self.replay_buffer_kwargs.get("handle_timeout_termination", True)
            buffer.handle_timeout_termination = bootstraps
        elif isinstance(buffer, HerReplayBuffer) and truncate_last_traj:
            buffer.truncate_last_trajectory()
        self.replay_buffer = buffer

    def _normalizer(self) -> VecNormalize | None:
        """The env's `VecNormalize`, unless a wrapper outside it reshapes the observations."""
        normalizer = self._vec_normalize_env
        fits = normalizer is not None and normalizer.observation_space == self.observation_space
        return normalizer if fits else None

    def _stored_settings(self) -> dict[str, Any]:
        self._agree_with_buffer()
        settings = super()._stored_settings()
        options = {
            k: v
            for k, v in self.replay_buffer_kwargs.items()
            if k not in _SHARED or self.replay_buffer_class
        }
        if isinstance(strategy := options.get("goal_selection_strategy"), enum.Enum):
            options["goal_selection_strategy"] = strategy.name.lower()
        return settings | {"replay_buffer_kwargs": options}

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "counts": self._counts,
            "optimizer": optimizers.describe(self.policy),
            "layers": _layers_of(self.policy),
            "frozen": [
                name.removeprefix("_orig_mod.")
                for name, weights in self.policy.named_parameters()
                if not weights.requires_grad
            ],
        }

    def _restore(self, state: dict[str, Any], force_reset: bool) -> None:
        super()._restore(state, force_reset)
        self._counts[:] = state["counts"]


def _layers_of(policy: DQNPolicy) -> list[str]:
    return [type(each).__name__ for each in policy.q_net.modules() if not list(each.children())]


def _check_stock_policy(policy_class: type, arguments: dict[str, Any], space: spaces.Space) -> None:
    known = [*list(inspect.signature(DQNPolicy).parameters)[3:], "fourier_features", "layer_norm"]
    for name in arguments:
        checks.choice("key of policy_kwargs", name, known)
    if "features_extractor_class" in arguments:
        return
    if isinstance(space, spaces.Dict) != (policy_class is policies.DeepMultiInputPolicy):
        raise ValueError('"MultiInputPolicy" is for Dict observations, and they need it')
    if policy_class is policies.DeepCnnPolicy and len(space.shape or ()) != 3:
        raise ValueError(f'"CnnPolicy" needs images, not {space}: use "MlpPolicy"')
