"""Everything that decides a run's result, as plain data."""

import dataclasses
import hashlib
import json
import pkgutil
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from gym_rlsuite import checks
from rlsuite_agents.core.lean import LeanMonitor
from rlsuite_train.algorithms import Algorithm, algorithm
from rlsuite_train.environments import (
    argument_names,
    chosen_env,
    count_states,
    make_env,
    with_files_embedded,
)
from rlsuite_train.presets import CALLBACKS, WRAPPERS, preset_for
from rlsuite_train.settings import keywords_for, merged

LARGEST_SEED = 2**32 - 1


@dataclass(frozen=True)
class Experiment:
    """Make one with `create`. It needs no other file, so it can be saved or sent to a worker."""

    env: str
    algo: str
    steps: int
    seed: int
    env_args: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    wrappers: dict[str, dict[str, Any]] = field(default_factory=dict)
    training_callbacks: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        algorithm(self.algo)
        object.__setattr__(self, "steps", checks.integer("steps", self.steps, 1))
        object.__setattr__(self, "seed", checks.integer("seed", self.seed, 0, LARGEST_SEED))
        for name in self.wrappers:
            checks.choice("wrapper", name, WRAPPERS)
        for name in self.training_callbacks:
            checks.choice("callback", name, CALLBACKS)

    @classmethod
    def create(
        cls,
        env: str,
        algo: str,
        *,
        env_args: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        steps: int | None = None,
        seed: int | None = None,
        preset: bool = True,
    ) -> Self:
        """Put `settings`, whose keys may be dotted, over the preset, and check that all fits.

        Without `preset` only its step count is used. Without `seed` one is drawn.
        """
        algorithm(algo)
        bare = make_env(env, env_args or {})
        if misplaced := argument_names(env) & set(settings or {}):
            raise ValueError(f"{min(misplaced)} is an argument of the env: give it with --env-arg")
        base = preset_for(algo, env, count_states(bare))
        if not preset:
            base = base._replace(settings={}, wrappers={}, callbacks={})
        experiment = cls(
            env,
            algo,
            base.steps if steps is None else steps,
            secrets.randbelow(LARGEST_SEED) if seed is None else seed,
            as_plain_data(with_files_embedded(bare, env_args or {})),
            as_plain_data(merged(base.settings, settings or {})),
            base.wrappers,
            base.callbacks,
        )
        experiment.make_model()
        return experiment

    @classmethod
    def from_json(
        cls, saved: Any, env: str | None = None, env_args: Mapping[str, Any] | None = None
    ) -> Self:
        """The inverse of `to_json`, for data from anyone. `env` and `env_args` are the user's."""
        kinds = {"env": str, "algo": str, "steps": int, "seed": int}
        names = [each.name for each in dataclasses.fields(cls)]
        for name in names:
            if not (isinstance(saved, dict) and isinstance(saved.get(name), kinds.get(name, dict))):
                raise ValueError(f"The run's description is damaged: it has no {name}")
        env, env_args = chosen_env(saved["env"], saved["env_args"], env, env_args or {})
        chosen: dict[str, Any] = {"env": env, "env_args": env_args}
        return cls(**{name: saved[name] for name in names} | chosen)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def checksum(self) -> str:
        return checksum(self.to_json())

    def replace(self, **changes: Any) -> Self:
        """The same with, say, another seed."""
        return dataclasses.replace(self, **changes)

    @property
    def algorithm(self) -> Algorithm:
        return algorithm(self.algo)

    def make_env(self, render_mode: str | None = None) -> gym.Env:
        """The bare env, for scoring and playing."""
        return make_env(self.env, self.env_args, render_mode)

    def make_training_env(self, render_mode: str | None = None) -> gym.Env:
        env = self.make_env(render_mode)
        for name, keywords in self.wrappers.items():
            env = pkgutil.resolve_name(WRAPPERS[name])(env, **keywords)
        return env

    def make_model(self, env: gym.Env | None = None) -> BaseAlgorithm:
        """An untrained model, on a new training env unless one is given."""
        env = env or self.make_training_env()
        is_stock = self.algorithm.is_stock
        keywords = keywords_for(self.algorithm, self.settings, env.observation_space)
        try:
            model = self.algorithm.load()(
                env=LeanMonitor(env) if is_stock else env, seed=self.seed, **keywords
            )
        except (AssertionError, TypeError, LookupError, RuntimeError) as error:
            raise ValueError(f"{self.algo} cannot train on {self.env}: {error}") from error
        if is_stock and not (model.verbose or model.tensorboard_log):
            model.set_logger(Logger(None, []))  # SB3's silent one leaves an empty folder behind
        return model

    def callbacks(self) -> list[BaseCallback]:
        """New instances of the preset's callbacks, to pass to `learn`."""
        return [
            pkgutil.resolve_name(CALLBACKS[name])(self.make_env(), **keywords)
            for name, keywords in self.training_callbacks.items()
        ]


def checksum(data: Any) -> str:
    """Of plain data, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def as_plain_data(values: dict[str, Any]) -> dict[str, Any]:
    """As JSON would give them back, so that a saved experiment equals the one that ran."""

    def listed(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise ValueError(f"An experiment holds only numbers, text, lists and dicts: {value!r}")
        return value.tolist()

    return dict(json.loads(json.dumps(values, default=listed)))
