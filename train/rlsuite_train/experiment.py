"""Everything that decides a run's result, as plain data."""

import contextlib
import copy
import dataclasses
import hashlib
import inspect
import json
import pkgutil
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.logger import Logger

from gym_rlsuite import checks
from gym_rlsuite.stock import is_library
from gym_rlsuite.twins import inspect_env
from rlsuite_agents.core.lean import LeanMonitor
from rlsuite_train.agent_wrappers import refuse_own_wrappers
from rlsuite_train.algorithms import Algorithm, algorithm, algorithm_name, check_name
from rlsuite_train.context import Context
from rlsuite_train.environments import (
    argument_names,
    chosen_env,
    env_name,
    make_env,
    refuse_running_statistics,
    source_of,
    with_files_embedded,
    wrappers_in,
)
from rlsuite_train.episodes import EpisodeBudget, EpisodeRecorder
from rlsuite_train.fingerprint import makers_of
from rlsuite_train.own_code import short_name
from rlsuite_train.plain_agent import PlainAgent
from rlsuite_train.presets import CALLBACKS, WRAPPERS, preset_for
from rlsuite_train.remarks import TABULATE_ADVICE
from rlsuite_train.sampling import STEP_CAP
from rlsuite_train.scoring import Scorer
from rlsuite_train.seeding import global_generators_kept, seed_envs
from rlsuite_train.settings import keywords_for, over_preset

LARGEST_SEED = 2**32 - 1
_ALWAYS_SAVED = (
    *("env", "algo", "steps", "seed"),
    *("env_args", "settings", "wrappers", "training_callbacks"),
)
_SAVED_IF_SET = ("episodes", "tabulate")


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
    episodes: int | None = None  # in place of `steps`
    tabulate: bool = False
    context: Context = field(default_factory=Context, compare=False, repr=False)

    def __post_init__(self) -> None:
        check_name(self.algo)
        object.__setattr__(self, "steps", checks.integer("steps", self.steps, 1))
        object.__setattr__(self, "seed", checks.integer("seed", self.seed, 0, LARGEST_SEED))
        if self.episodes is not None:
            object.__setattr__(self, "episodes", checks.integer("episodes", self.episodes, 1))
        checks.choice("tabulate", self.tabulate, [True, False])
        for name in self.wrappers:
            checks.choice("wrapper", name, WRAPPERS)
        for name in self.training_callbacks:
            checks.choice("callback", name, CALLBACKS)

    @classmethod
    def create(
        cls,
        env: object,
        algo: object,
        *,
        env_args: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        steps: int | None = None,
        episodes: int | None = None,
        seed: int | None = None,
        preset: bool = True,
        tabulate: bool = False,
        context: Context | None = None,
    ) -> Self:
        """Put `settings`, whose keys may be dotted, over the preset, and check that all fits.

        Without `preset` only its step count is used. Without `seed` one is drawn.
        """
        context, env_args = context or Context(), env_args or {}
        env, algo = env_name(env, context.objects), algorithm_name(algo, context.objects)
        agent = algorithm(algo, context.objects)
        if misplaced := argument_names(env) & set(settings or {}):
            raise ValueError(f"{min(misplaced)} is an argument of the env: give it with --env-arg")
        with contextlib.closing(make_env(env, env_args, None, context.objects)) as bare:
            env_args = as_plain_data(with_files_embedded(bare, env_args))
            refuse_running_statistics(bare)
        scorer = context.scorer(env, env_args, tabulate)
        limit = scorer.task.time_limit if scorer.task else scorer.time_limit
        base = preset_for(agent.nearest_named() or "", env, scorer.n_states, limit)
        if not preset or agent.has_own_defaults:
            base = base._replace(settings={}, wrappers={}, callbacks={})
        experiment = cls(
            env,
            algo,
            base.steps if steps is None else steps,
            secrets.randbelow(LARGEST_SEED) if seed is None else seed,
            env_args,
            as_plain_data(over_preset(agent, base.settings, settings or {})),
            base.wrappers,
            base.callbacks,
            None if agent.is_planner else episodes,
            tabulate,
            context,
        )
        model = experiment.make_model(given := experiment.make_training_env())
        if not agent.is_plain:
            refuse_own_wrappers(model, given)
        return experiment

    @classmethod
    def from_json(
        cls, saved: Any, env: str | None = None, env_args: Mapping[str, Any] | None = None
    ) -> Self:
        """The inverse of `to_json`, for data from anyone. `env` and `env_args` are the user's.

        Its `algo` may name a module, which `algorithm` would import: ask the user first.
        """
        kinds = {"env": str, "algo": str, "steps": int, "seed": int}
        for name in _ALWAYS_SAVED:
            if not (isinstance(saved, dict) and isinstance(saved.get(name), kinds.get(name, dict))):
                raise ValueError(f"The run's description is damaged: it has no {name}")
        env, env_args = chosen_env(saved["env"], saved["env_args"], env, env_args or {})
        chosen: dict[str, Any] = {"env": env, "env_args": env_args}
        names = [name for name in (*_ALWAYS_SAVED, *_SAVED_IF_SET) if name in saved]
        return cls(**{name: saved[name] for name in names} | chosen)

    def to_json(self) -> dict[str, Any]:
        names = [*_ALWAYS_SAVED, *(name for name in _SAVED_IF_SET if getattr(self, name))]
        return copy.deepcopy({name: getattr(self, name) for name in names})

    def checksum(self) -> str:
        return checksum(self.to_json())

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, such as the seed."""
        return dataclasses.replace(self, **changes)

    @property
    def algorithm(self) -> Algorithm:
        return algorithm(self.algo, self.context.objects)

    @property
    def scorer(self) -> Scorer:
        return self.context.scorer(self.env, self.env_args, self.tabulate)

    @property
    def most_steps(self) -> int:
        """The steps after which a run stops, even if it has not yet played all its episodes."""
        if self.episodes is None:
            return self.steps
        return self.episodes * (self.scorer.time_limit or STEP_CAP) + 100 * STEP_CAP

    def make_env(self, render_mode: str | None = None) -> gym.Env:
        """The env without the preset's wrappers, for scoring and playing."""
        if self.tabulate and render_mode is None:
            return copy.deepcopy(self.scorer.env)
        with global_generators_kept():  # which a user's constructor may seed, in mid-run
            return make_env(self.env, self.env_args, render_mode, self.context.objects)

    def env_code(self) -> list[Any]:
        """The classes and functions that make the env, for a `Fingerprint`."""
        objects = self.context.objects
        with contextlib.closing(make_env(self.env, self.env_args, None, objects)) as env:
            source, makers = source_of(self.env, objects), makers_of(env)
        own = [] if isinstance(source, str | EnvSpec) else [source]
        return [*makers, *own, *wrappers_in(self.env_args, objects)]

    def make_training_env(self, render_mode: str | None = None) -> gym.Env:
        if inspect_env(env := self.make_env(render_mode)).unknown:
            seed_envs([env], self.seed)
        for name, keywords in self.wrappers.items():
            env = pkgutil.resolve_name(WRAPPERS[name])(env, **keywords)
        return env

    def make_model(self, env: gym.Env | None = None) -> Any:
        """An untrained model, on a new training env unless one is given."""
        env, agent = env or self.make_training_env(), self.algorithm
        keywords = keywords_for(agent, self.settings, env.observation_space)
        try:
            if agent.is_plain:
                return PlainAgent(agent.maker, env, self.seed, **keywords)
            # Under any reward wrapper that a subclass adds, the monitor sees the env's own rewards.
            is_monitored = agent.is_stock or not is_library(agent.maker.__init__.__module__)
            model = agent.maker(
                env=LeanMonitor(env) if is_monitored else env, seed=self.seed, **keywords
            )
        except (AssertionError, TypeError, LookupError, RuntimeError) as error:
            names = map(short_name, (self.algo, self.env))
            raise ValueError(f"{' cannot train on '.join(names)}: {error}") from error
        except ValueError as error:
            if "spac" in str(error) and self.scorer.trains_without_table:
                raise ValueError(f"{error} {TABULATE_ADVICE}") from error
            raise
        if agent.is_stock and not (model.verbose or model.tensorboard_log):
            model.set_logger(Logger(None, []))  # SB3's silent one leaves an empty folder behind
        return model

    def callbacks(self) -> list[BaseCallback]:
        """New instances of the preset's callbacks, to pass to `learn`."""
        made = []
        for name, keywords in self.training_callbacks.items():
            cls = pkgutil.resolve_name(CALLBACKS[name])
            env = [self.make_env()] if "eval_env" in inspect.signature(cls).parameters else []
            made.append(cls(*env, **keywords))
        return made

    def learn(self, model: Any, callback: CallbackList, recorder: EpisodeRecorder) -> None:
        """Train for what is left of the budget. `recorder` is among the callbacks."""
        steps, options = max(self.most_steps - model.num_timesteps, 0), {}
        if self.episodes and self.algorithm.is_ours:
            options["episodes"] = max(self.episodes - recorder.episodes, 0)
        elif self.episodes:
            callback.callbacks.append(EpisodeBudget(recorder, self.episodes))
        model.learn(steps, callback, reset_num_timesteps=not model.num_timesteps, **options)
        if self.episodes and model.num_timesteps >= self.most_steps:
            raise ValueError(
                f"only {recorder.episodes:,} episodes ended in {self.most_steps:,} steps"
            )


def checksum(data: object) -> str:
    """A hash of plain data, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def as_plain_data(values: dict[str, Any]) -> dict[str, Any]:
    """The values after a trip through JSON, so that a saved experiment equals the one that ran."""

    def listed(value: object) -> Any:
        if not hasattr(value, "tolist"):
            raise ValueError(
                f"An experiment holds only numbers, text, lists and dicts, not {value!r}. "
                "Write a falling learning rate as 'lin_1e-3', or set it in a subclass"
            )
        return value.tolist()

    return dict(json.loads(json.dumps(values, default=listed)))
