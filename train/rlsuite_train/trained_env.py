"""Copies of the env that a model trains on, for when a new env would play otherwise.

A curriculum has reached another stage, a bandit has drifted, or the run's seed drew the layout.
"""

import contextlib
import functools
import random
from collections.abc import Callable
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from gym_rlsuite.env import KernelEnv
from gym_rlsuite.rollout import Chooser, greedy, rollout
from gym_rlsuite.tabulation.constants import IsolatedThawer
from gym_rlsuite.tabulation.errors import Interruption
from gym_rlsuite.tabulation.snapshots import Freezer, Same
from gym_rlsuite.tabulation.unread import Call, Origin, Output
from gym_rlsuite.tabulation.views import detached
from gym_rlsuite.twins.inspection import wrappers_of
from rlsuite_train.plain_agent import PlainAgent
from rlsuite_train.sampling import normalization_of
from rlsuite_train.seeding import global_generators_kept

_TRIAL_STEPS = 200


class FrozenEnv:
    """An env as it stands. Its copies hold none of its open files, and have their own generators.

    Reset a copy without a seed, which an env may take as a sign to begin anew.

    :param shared: objects that are not to be copied.
    """

    def __init__(self, env: gym.Env, shared: list[Any]) -> None:
        freezer = _Freezer({id(each): index for index, each in enumerate(shared)}, set())
        self._frozen, self._shared = freezer.freeze(env), shared
        self.parts = [part for _, part in freezer.seen.values()]

    def copy(self, seed: int) -> gym.Env:
        numpy = np.random.default_rng(seed)
        legacy, python = numpy.integers(2**32, size=2).tolist()
        others = {"legacy": np.random.RandomState(legacy), "python": random.Random(python)}
        return _Thawer(self._shared, {"numpy": numpy} | others, Call()).thaw(self._frozen)

    def copies(self, seed: int, count: int) -> gym.vector.VectorEnv:
        makers = [functools.partial(self.copy, seed + index) for index in range(count)]
        return gym.vector.SyncVectorEnv(makers)


class _Freezer(Freezer):
    def _other(self, value: Any, kind: type, path: str | None) -> Any:
        if isinstance(value, KernelEnv):  # its pickle leaves out the addresses of compiled code
            return self._reduced(value, kind)
        return super()._other(value, kind, path)


class _Thawer(IsolatedThawer):
    def uncopied(self, same: Same, is_output: bool) -> Any:
        return _OpenOutput(Origin(self.call)) if is_output else super().uncopied(same, is_output)


class _OpenOutput(Output):
    __slots__ = ()

    def __bool__(self) -> bool:
        return True


def changed_env(model: Any, new: gym.Env, horizon: int) -> FrozenEnv | None:
    """The model's env, if it can be copied and plays otherwise than `new` on the same draws."""
    with contextlib.suppress(Exception, Interruption):
        with global_generators_kept():
            new.reset(seed=0)
        fresh = FrozenEnv(new, [])
        trained = FrozenEnv(_layer_like(new, model), fresh.parts)
        policy = functools.partial(greedy, model, normalization_of(model))
        seen, actions = _trial(trained.copy(0), policy, horizon)
        replay = iter(actions)
        seen_anew, _ = _trial(fresh.copy(0), lambda: lambda *_: next(replay, None), horizon)
        return None if data_equivalence(seen, seen_anew, exact=True) else trained
    return None


def _layer_like(new: gym.Env, model: Any) -> gym.Env:
    """The model's env, without the monitors and other wrappers that training has added."""
    env = model.monitor if isinstance(model, PlainAgent) else model.get_env().unwrapped.envs[0]
    return [*wrappers_of(env), env.unwrapped][-1 - len(wrappers_of(new))]


def _trial(env: gym.Env, policy: Callable[[], Chooser], horizon: int) -> tuple[list, list]:
    """The observations and returns of a few episodes, and their actions."""
    seen, actions = list[Any](), list[Any]()

    def noting(observation: Any, info: Any) -> Any:
        seen.append(detached(observation))
        actions.append(choose(observation, info))
        return actions[-1]

    with global_generators_kept():
        while len(actions) < _TRIAL_STEPS:
            choose = policy()
            seen.append([now.episode_return for now in islice(rollout(env, noting), horizon + 1)])
    return seen, actions
