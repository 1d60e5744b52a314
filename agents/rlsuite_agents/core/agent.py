"""What every agent adds to its SB3 base class: checked settings, own random streams, safe files.

`core/` is the adapter to SB3: the loops use none of its underscored names.
"""

import contextlib
import copy
import math
import operator
import secrets
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common import utils
from stable_baselines3.common.base_class import BaseAlgorithm, maybe_make_env
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from gym_rlsuite import checks
from gym_rlsuite.stock import is_library
from gym_rlsuite.twins import inspect_env
from rlsuite_agents.core import logs, seeding
from rlsuite_agents.core.lean import LeanMonitor, LeanVecEnv
from rlsuite_agents.core.settings import (
    NEVER,
    Device,
    checked,
    explains_mistakes,
    inherited_setting_names,
    refuse_unknown,
    setting_names,
    warn_of_unused,
)
from rlsuite_agents.files import aliases, model_file
from rlsuite_agents.files.archive import PathOrFile
from rlsuite_agents.loops.progress_bar import ProgressBar
from rlsuite_agents.loops.state import RunState

_PARTS = ("env", "generators", "_logger", "_total_timesteps", "_vec_normalize_env", "action_space")
"""Attributes that are no settings, but which a `Setup` is made from."""

# A mixin, so that an agent descends from `BaseAlgorithm` or from `DQN` along one line only.
if TYPE_CHECKING:
    _Algorithm = BaseAlgorithm
else:
    _Algorithm = object


def kept_in_run_state(name: str) -> Any:
    """One of SB3's attributes, which the loops know by this name."""
    return property(
        operator.attrgetter(f"run_state.{name}"),
        lambda self, value: setattr(self.run_state, name, value),
    )


class Agent(_Algorithm):
    """Each constructor argument is a *setting*: kept under its own name, checked, and saved.

    A subclass's `_setup_model` calls `_prepare()` and then makes `self.policy`. State outside the
    policy goes in `_state()` and comes back through `_restore()`.
    """

    run_state: RunState
    generators: dict[str, np.random.Generator]
    _built_with: dict[str, Any] | None = None
    _drawn_seed: int | None = None

    is_average_reward: ClassVar[bool] = False
    """Whether it seeks the most reward per step, and has no discount."""

    _fixed_settings: ClassVar[tuple[str, ...]] = ("policy_kwargs",)
    """The settings that the policy is made from, so that a later change is an error."""

    num_timesteps = kept_in_run_state("steps")
    _episode_num = kept_in_run_state("episodes")
    ep_info_buffer = kept_in_run_state("recent_episodes")
    ep_success_buffer = kept_in_run_state("recent_successes")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if is_library(cls.__module__) and "__init__" in vars(cls):
            cls.__init__ = explains_mistakes(cls.__init__)  # type: ignore[method-assign]

    def _construct(self, arguments: dict[str, Any]) -> None:
        """The body of every constructor, which passes its `locals()`."""
        settings = {name: value for name, value in arguments.items() if name != "self"}
        policy, env, device = map(settings.pop, ("policy", "env", "device"))
        sets_up = settings.pop("_init_setup_model")
        self.run_state = RunState()
        self._init_sb3(policy, env, device)
        for name, value in settings.items():
            setattr(self, name, value)
        if sets_up:
            self._setup_model()
            warn_of_unused(type(self), settings)

    def _init_sb3(self, policy: Any, env: GymEnv | str | None, device: Device) -> None:
        BaseAlgorithm.__init__(self, policy, env, 0.0, device="cpu", support_multi_env=True)

    def _prepare(self) -> None:
        if not hasattr(self, "observation_space"):
            raise ValueError(f"{type(self).__name__} needs an env, or the id of one")
        self._built_with = None
        for name, value in self.settings.items():
            setattr(self, name, self._checked(name, value))
        self._check_settings()
        self.set_random_seed(None if self.seed == self._drawn_seed else self.seed)
        if not self._custom_logger:
            self._logger = Logger(None, [])

    def _finish_setup(self) -> None:
        """From here on, a new value of a setting is checked and takes effect."""
        self._built_with = {name: getattr(self, name, None) for name in self._fixed_settings}
        self.run_state.revision += 1

    def __setattr__(self, name: str, value: object) -> None:
        if self._built_with is None or isinstance(getattr(type(self), name, None), property):
            super().__setattr__(name, value)
        elif name in inherited_setting_names(type(self)):
            value, old = self._checked(name, value), vars(self).get(name)
            super().__setattr__(name, value)
            if not (
                isinstance(value, int | float | str) and type(old) is type(value) and old == value
            ):
                self.run_state.revision += 1
                self._on_new_setting(name)
        else:
            super().__setattr__(name, value)
            if callable(value) or name in _PARTS or hasattr(type(self), name):
                self.run_state.revision += 1

    def _checked(self, name: str, value: object) -> Any:
        return checked(name, value)

    def _on_new_setting(self, name: str) -> None:
        if name == "seed":
            self.set_random_seed(self.seed)

    def _check_settings(self) -> None:
        """Refuse settings that do not go together, and changes to the `_fixed_settings`."""
        for name, old in (self._built_with or {}).items():
            if not model_file.are_equal(getattr(self, name, None), old):
                raise ValueError(
                    f"{name} was changed after the model was made, when it can have no effect: "
                    f"give it to the constructor, or put {old!r} back"
                )

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as they now stand."""
        names = inherited_setting_names(type(self))
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    @property
    def stats_window_size(self) -> int:
        return self._stats_window_size

    @stats_window_size.setter
    def stats_window_size(self, size: int) -> None:
        self._stats_window_size, state = checked("stats_window_size", size), self.run_state
        if state.recent_episodes is not None:
            state.keep_episodes(state.recent_episodes, state.recent_successes, size)

    def _get_policy_from_name(self, policy_name: str) -> Any:
        what = f"policy for {type(self).__name__}:"
        return self.policy_aliases[checks.choice(what, policy_name, self.policy_aliases)]

    @staticmethod
    def _wrap_env(env: GymEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        if isinstance(env, gym.vector.VectorEnv):
            raise ValueError("SB3 takes no Gymnasium vector env: use its make_vec_env instead")
        if isinstance(env, gym.Env):
            env = LeanVecEnv(env if is_wrapped(env, Monitor) else LeanMonitor(env))
        return BaseAlgorithm._wrap_env(env, verbose, monitor_wrapper)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Start this model's own streams, and seed its env.

        Where a user's code takes part, it also seeds the global generators, as SB3 does.
        """
        if seed is None and self._built_with is not None:
            return
        if seed is None:
            seed = self._drawn_seed = self._drawn_seed or secrets.randbits(32)
        else:
            seed, self._drawn_seed = checked("seed", seed), None
        vars(self)["seed"] = seed
        self.generators = {use: seeding.new_generator(seed, use) for use in seeding.USES}
        if self.env is None:
            return
        is_known = inspect_env(self.env).unknown is None
        if self._drawn_seed is None:
            self.action_space.seed(seed)
            if not is_known or self._has_user_code():
                utils.set_random_seed(seed % 2**32)
        self._seed_env(is_known, insists=True)

    def _has_user_code(self) -> bool:
        return not all(is_library(cls.__module__) for cls in (type(self), self.policy_class))

    def _seed_env(self, is_known: bool, insists: bool) -> None:
        """A seed that was given overrides the env's own if we know the env, or if this `insists`.

        A seed that was drawn overrides nothing, and goes only to an env that we know.
        """
        assert self.env is not None
        is_given = self._drawn_seed is None
        overrides = is_given and (insists or is_known)
        if overrides or ((is_given or is_known) and seeding.is_unseeded(self.env)):
            seeding.seed_env(self.env, self.generators["env"])

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        is_new = env is not self.env
        super().set_env(env, force_reset)
        if is_new:
            self._seed_env(inspect_env(self.env).unknown is None, insists=False)

    def _attach_env(self, env: GymEnv | str) -> None:
        """Take an env whose spaces are the model's, with any number of sub-environments."""
        vec_env = self._wrap_env(maybe_make_env(env, self.verbose), self.verbose)
        for name in ("observation_space", "action_space"):
            if getattr(vec_env, name) != getattr(self, name):
                raise ValueError(
                    f"The env does not match the model: its {name} is {getattr(vec_env, name)}, "
                    f"and the model's is {getattr(self, name)}"
                )
        self._check_key_order(vec_env.observation_space)
        self.env, self._vec_normalize_env = vec_env, unwrap_vec_normalize(vec_env)

    def _check_key_order(self, other: Any) -> None:
        """Gymnasium counts two `Dict`s as equal in any order, but inputs are laid out by it."""
        ours = self.observation_space
        if isinstance(ours, gym.spaces.Dict) and ours == other and list(ours) != list(other):
            raise ValueError(
                f"The model's Dict has its keys in the order {list(ours)}, not {list(other)}. "
                "Gymnasium sorts those of a plain dict, and keeps the order of keywords"
            )

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        if self.env is None:
            raise ValueError("This model has no env: pass env= to load(), or call set_env()")
        self._check_settings()
        steps = math.ceil(checks.number("total_timesteps", total_timesteps, 0))
        if not self._custom_logger:
            self._open_logger(tb_log_name, reset_num_timesteps)
        self._begin_run(steps, reset_num_timesteps)
        return self._total_timesteps, self._init_callback(callback, progress_bar)

    def _init_callback(self, callback: MaybeCallback, progress_bar: bool = False) -> BaseCallback:
        callback = super()._init_callback(callback)
        if progress_bar:
            (bar := ProgressBar()).init_callback(self)
            callback = CallbackList([callback, bar])
            callback.model = self
        return callback

    def _open_logger(self, tb_log_name: str, is_new_run: bool) -> None:
        for output in self._logger.output_formats:
            output.close()
        self._logger.output_formats = []  # SB3's silent one would leave a folder at every call
        if self.verbose or self.tensorboard_log:
            arguments = self.verbose, self.tensorboard_log, tb_log_name, is_new_run
            self._logger = utils.configure_logger(*arguments)

    def _begin_run(self, steps: int, is_new_run: bool) -> None:
        state = self.run_state
        state.begin(is_new_run, self._stats_window_size)
        last_step = min(state.steps + steps, NEVER)
        start = {"_num_timesteps_at_start": state.steps, "_total_timesteps": last_step}
        vars(self).update(start, start_time=time.time_ns())

    def _write_logs(self, prints: bool) -> None:
        """`dump_logs`, to files only unless it `prints`."""
        with contextlib.nullcontext() if prints else logs.files_only(self.logger):
            self.dump_logs()

    def dump_logs(self) -> None:
        logs.record_run(self.logger, self.run_state, self._num_timesteps_at_start, self.start_time)
        self.logger.dump(self.num_timesteps)

    def __getstate__(self) -> dict[str, Any]:
        # For `multiprocessing`, torch would put the model's own tensors in shared memory.
        kinds = torch.Tensor | torch.nn.Module | torch.optim.Optimizer
        tensors = {name: value for name, value in vars(self).items() if isinstance(value, kinds)}
        quiet = {"_logger": Logger(None, []), "_custom_logger": False}
        own = {name: vars(self)[name] for name in model_file.users_names(self)}
        own = aliases.marked(own, self.policy) if "policy" in tensors else own
        return vars(self) | own | copy.deepcopy(tensors) | quiet

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "policy" in state:
            own = {name: state[name] for name in model_file.users_names(self)}
            vars(self).update(aliases.resolved(own, self.policy))

    def save(
        self,
        path: PathOrFile,
        exclude: Iterable[str] | None = None,
        include: Iterable[str] | None = None,
    ) -> None:
        """Write a model file. A kill or a full disk leaves the old file whole."""
        settings, state = self._stored_settings(), self._state() | {"drawn_seed": self._drawn_seed}
        left_out = {*self._excluded_save_params(), *self._get_torch_save_params()[0]}
        model_file.save(self, settings, state, left_out, path, exclude or (), include or ())

    @classmethod
    def load(
        cls,
        path: PathOrFile,
        env: GymEnv | str | None = None,
        device: Device = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = False,
        **kwargs: Any,
    ) -> Self:
        """Read a model file, running no code from it. Keywords replace saved settings.

        The episode in progress goes on if `env` matches the saved one, unless `force_reset`.
        """
        refuse_unknown(cls, kwargs)
        saved = model_file.read(path)
        if print_system_info:
            print(f"Saved with {saved['versions']}, loaded with {model_file.versions()}")
        replacements = (custom_objects or {}) | kwargs | {"device": device}
        return cls.from_saved(saved, env, replacements, force_reset)

    @classmethod
    def from_saved(
        cls,
        saved: dict[str, Any],
        env: GymEnv | str | None,
        replacements: dict[str, Any],
        force_reset: bool,
    ) -> Self:
        """The model in the contents of a model file."""
        with model_file.explaining_misfits():
            settings = model_file.settings_for(cls, saved, replacements)
            attributes = model_file.attributes_for(cls, saved, replacements)
            model = cls._without_env(settings, attributes)
            # A subclass's constructor may have changed them on the way, as it did the first time.
            for name in ("observation_space", "action_space", "n_envs"):
                settings[name] = saved["env"][name]
            for name in settings.keys() - {"device", "policy"}:
                setattr(model, name, settings[name])
            model._drawn_seed = saved["state"].get("drawn_seed")
            if env is not None:
                model._attach_env(env)
                model.n_envs = model.env.num_envs  # type: ignore[union-attr]
            model._setup_model()
            model._load_parameters(saved, replacements)
            model._restore(saved["state"], force_reset)
            if model.seed != saved["settings"].get("seed", model.seed):
                model.set_random_seed(model.seed)
            vars(model).update(aliases.resolved(attributes, model.policy))
        return model

    @classmethod
    def _without_env(cls, settings: dict[str, Any], attributes: dict[str, Any]) -> Self:
        """A model that is not yet set up.

        A user's constructor may need the env or the table. Then `attributes` stand for its work.
        """

        def construct(maker: Any) -> Any:
            model, names = cls.__new__(cls), {*setting_names(maker), "policy"} & {*settings}
            offered = {name: settings[name] for name in names}
            maker.__init__(model, env=None, _init_setup_model=False, **offered)
            return model

        if (family := model_file.family_of(cls)) is not cls:
            with contextlib.suppress(AttributeError, TypeError):
                return construct(cls)
        vars(model := construct(family)).update(attributes)
        return model

    def _load_parameters(self, saved: dict[str, Any], replacements: dict[str, Any]) -> None:
        self.set_parameters(saved["parameters"], device=self.device)

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: Device = "auto"
    ) -> None:
        if not isinstance(load_path_or_dict, dict):
            saved = model_file.read(load_path_or_dict)
            self._check_key_order(saved["env"].get("observation_space"))
            theirs = (saved["settings"].get("policy_kwargs") or {}).get("observations")
            if not np.array_equal(theirs, (self.policy_kwargs or {}).get("observations")):  # type: ignore[arg-type]
                raise ValueError("The file's table has rows for other observations than this one's")
            load_path_or_dict = saved["parameters"]
        super().set_parameters(load_path_or_dict, exact_match, device)

    def _stored_settings(self) -> dict[str, Any]:
        self._check_settings()
        return self.settings

    def _state(self) -> dict[str, Any]:
        """All that a resumed run needs besides settings and parameters, as plain data."""
        return {
            "steps": self.num_timesteps,
            "planned_steps": self._total_timesteps,
            "episodes": self._episode_num,
            "updates": self._n_updates,
            "recent_episodes": [
                {key: each[key] for key in "rlt" if key in each}
                for each in self.ep_info_buffer or ()
            ],
            "recent_successes": list(self.ep_success_buffer or ()),
            "generators": {
                name: each.bit_generator.state for name, each in self.generators.items()
            },
        }

    def _restore(self, state: dict[str, Any], force_reset: bool) -> None:
        self.num_timesteps, self._total_timesteps = state["steps"], state["planned_steps"]
        self._episode_num, self._n_updates = state["episodes"], state["updates"]
        recent = state["recent_episodes"], state["recent_successes"]
        self.run_state.keep_episodes(*recent, self._stats_window_size)
        for name, generator_state in state["generators"].items():
            self.generators[name].bit_generator.state = generator_state
