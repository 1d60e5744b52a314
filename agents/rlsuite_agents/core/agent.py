"""The base of every agent: SB3's `BaseAlgorithm`, with its own random streams and safe files."""

import secrets
import statistics
import time
from collections import deque
from collections.abc import Iterable
from typing import Any, Self

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import configure_logger
from stable_baselines3.common.vec_env import VecEnv

from gym_rlsuite import checks
from rlsuite_agents.core.lean import LeanMonitor, LeanVecEnv
from rlsuite_agents.core.settings import checked, refuse_unknown, setting_names
from rlsuite_agents.files import model_file
from rlsuite_agents.files.archive import PathOrFile

STREAMS = ("env", "agent", "predict", "weights")


class Agent(BaseAlgorithm):
    """Each constructor argument is a *setting*: kept under its own name, checked, and saved.

    A subclass's `_setup_model` calls `_prepare()` and then makes `self.policy`. State outside the
    policy goes in `_state()` and comes back through `_restore()`.
    """

    generators: dict[str, np.random.Generator]

    def __new__(cls, *args: Any, **settings: Any) -> Self:
        if args and isinstance(args[0], gym.Env | VecEnv):
            policy = next(iter(cls.policy_aliases))
            raise ValueError(f'As in SB3, the policy comes first: {cls.__name__}("{policy}", env)')
        refuse_unknown(cls, settings)
        return super().__new__(cls)

    def _prepare(self) -> None:
        if not hasattr(self, "observation_space"):
            raise ValueError(f"{type(self).__name__} needs an env, or the id of one")
        self._check_settings()
        self.set_random_seed(self.seed)
        self._logger = Logger(None, [])

    def _check_settings(self) -> None:
        for name, value in self.settings.items():
            setattr(self, name, checked(name, value))

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as they now stand."""
        names = setting_names(type(self))
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def _stored_settings(self) -> dict[str, Any]:
        return self.settings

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
        """Start this model's own streams. Global generators are neither read nor reseeded."""
        self.seed = secrets.randbits(32) if seed is None else checked("seed", seed)
        children = np.random.SeedSequence(self.seed).spawn(len(STREAMS))
        self.generators = dict(zip(STREAMS, map(np.random.default_rng, children), strict=True))
        self._seed_env()

    def _seed_env(self) -> None:
        if self.env is not None:
            self.env.seed(int(self.generators["env"].integers(2**31)))

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        self._seed_env()

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        """Set counters, logger and callback as SB3 does, but leave the env alone."""
        if self.env is None:
            raise ValueError("This model has no env: pass env= to load(), or call set_env()")
        self._check_settings()
        total_timesteps = checks.integer("total_timesteps", total_timesteps)
        self.start_time = time.time_ns()
        if reset_num_timesteps or self.ep_info_buffer is None:
            self._keep_episodes([], [])
        if reset_num_timesteps:
            self.num_timesteps = self._episode_num = 0
        self._num_timesteps_at_start = self.num_timesteps
        self._total_timesteps = self.num_timesteps + total_timesteps
        if not self._custom_logger:
            for output in self._logger.output_formats:
                output.close()
            # SB3's silent logger would leave an empty folder behind at every call.
            self._logger = Logger(None, [])
            if self.verbose or self.tensorboard_log:
                self._logger = configure_logger(
                    self.verbose, self.tensorboard_log, tb_log_name, reset_num_timesteps
                )
        return self._total_timesteps, self._init_callback(callback, progress_bar)

    def _keep_episodes(self, infos: Iterable[Any], successes: Iterable[Any]) -> None:
        self.ep_info_buffer = deque(infos, maxlen=self._stats_window_size)
        self.ep_success_buffer = deque(successes, maxlen=self._stats_window_size)

    @property
    def stats_window_size(self) -> int:
        return self._stats_window_size

    @stats_window_size.setter
    def stats_window_size(self, size: int) -> None:
        self._stats_window_size = size

    def dump_logs(self) -> None:
        record = self.logger.record
        seconds = max((time.time_ns() - self.start_time) / 1e9, 1e-9)
        record("time/episodes", self._episode_num, exclude="tensorboard")
        record("time/fps", int((self.num_timesteps - self._num_timesteps_at_start) / seconds))
        record("time/time_elapsed", int(seconds), exclude="tensorboard")
        record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        if episodes := self.ep_info_buffer:
            record("rollout/ep_rew_mean", statistics.fmean([each["r"] for each in episodes]))
            record("rollout/ep_len_mean", statistics.fmean([each["l"] for each in episodes]))
        if self.ep_success_buffer:
            record("rollout/success_rate", statistics.fmean(self.ep_success_buffer))
        self.logger.dump(self.num_timesteps)

    def save(
        self,
        path: PathOrFile,
        exclude: Iterable[str] | None = None,
        include: Iterable[str] | None = None,
    ) -> None:
        """Write a model file. A kill or a full disk leaves the old file whole."""
        model_file.save(self, path, set(exclude or ()), set(include or ()))

    @classmethod
    def load(
        cls,
        path: PathOrFile,
        env: GymEnv | str | None = None,
        device: Any = "auto",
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
        return model_file.rebuild(cls, saved, env, replacements, force_reset)

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto"
    ) -> None:
        if not isinstance(load_path_or_dict, dict):
            load_path_or_dict = model_file.read(load_path_or_dict)["parameters"]
        super().set_parameters(load_path_or_dict, exact_match, device)

    def _state(self) -> dict[str, Any]:
        """All that a resumed run needs besides settings and parameters, as plain data."""
        return {
            "steps": self.num_timesteps,
            "planned_steps": self._total_timesteps,
            "episodes": self._episode_num,
            "updates": self._n_updates,
            "recent_episodes": [
                {key: each[key] for key in "rlt"} for each in self.ep_info_buffer or ()
            ],
            "recent_successes": list(self.ep_success_buffer or ()),
            "generators": {
                name: each.bit_generator.state for name, each in self.generators.items()
            },
        }

    def _restore(self, state: dict[str, Any], force_reset: bool) -> None:
        self.num_timesteps, self._total_timesteps = state["steps"], state["planned_steps"]
        self._episode_num, self._n_updates = state["episodes"], state["updates"]
        self._keep_episodes(state["recent_episodes"], state["recent_successes"])
        for name, generator in self.generators.items():
            generator.bit_generator.state = state["generators"][name]
