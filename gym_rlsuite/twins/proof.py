"""Proving a twin, by replaying a few seeded episodes through it and through a copy of its env."""

import itertools
import math
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite.env import observe_dynamics, reset_dynamics, step_dynamics
from gym_rlsuite.stock import is_library
from gym_rlsuite.streams import Stream
from gym_rlsuite.twins.twin import Twin

_EPISODES, _MOST_STEPS = 3, 25
_MOST_PROOFS = 64
_PROOFS: dict[tuple[object, ...], str | None] = {}


def first_difference(twin: Twin) -> str | None:
    """How the twin differs from its env, if it does."""
    if twin.proof_key is None:
        return _replay(twin)
    key = twin.proof_key, type(twin.env), *_helpers_of(type(twin.env))
    if (verdict := _PROOFS.get(key, "")) == "":
        if len(_PROOFS) >= _MOST_PROOFS:
            _PROOFS.clear()
        verdict = _PROOFS[key] = _replay(twin)
    return verdict


def _helpers_of(env_class: type[gym.Env]) -> list[object]:
    """The global functions that `step` and `reset` call, since a user may patch those too."""
    return [
        helper
        for method in (env_class.step, env_class.reset)
        for helper in map(method.__globals__.get, method.__code__.co_names)
        if callable(helper)
    ]


def _replay(twin: Twin) -> str | None:
    env, dynamics = twin.copy_env(), twin.dynamics
    env.render_mode, env.np_random = None, np.random.default_rng(0)
    stream, actions = Stream.of(np.random.default_rng(0)), np.random.default_rng(1)
    # Our tables only add and compare, as Python does, so they need not wait for the compiler.
    is_table = twin.mdp is not None and is_library(type(dynamics).__module__)
    entries: Any = reset_dynamics, step_dynamics, observe_dynamics
    reset, step, observe = (each.function if is_table else each for each in entries)
    space = env.observation_space
    table = twin.observations if is_table or twin.mdp is None else twin.mdp.observations
    out = np.zeros(math.prod(space.shape or ()), space.dtype)
    for _ in range(_EPISODES):
        observation, info = env.reset()
        state = _state_of(twin, env)
        real: dict[str, Any] = {}
        ours: dict[str, Any] = {}
        reset(dynamics, state, stream)
        for steps in itertools.count():
            if table is None:
                observe(dynamics, state, out)
            seen = out if table is None else table[state[0]]
            real |= {"observation": np.ravel(observation), "action mask": info.get("action_mask")}
            ours |= {"observation": np.ravel(seen), "action mask": dynamics.action_mask(state)}
            for name, value in real.items():
                if not np.array_equal(value, ours[name]):
                    return f"its {name} is {value} where its compiled twin's is {ours[name]}"
            if steps == _MOST_STEPS or real.get("terminated"):
                break
            action = actions.integers(env.action_space.n)
            observation, reward, terminated, truncated, info = env.step(action)
            ending = terminated, truncated, info.get("is_success")
            real = dict(zip(_RESULTS, (reward, *ending), strict=True))
            reward, terminated, success = step(dynamics, state, int(action), stream)
            ending = terminated, False, success if twin.reports_success else None
            ours = dict(zip(_RESULTS, (reward, *ending), strict=True))
    return None


_RESULTS = ("reward", "terminated", "truncated", "is_success")


def _state_of(twin: Twin, env: gym.Env) -> np.ndarray:
    original, twin.env = twin.env, env
    try:
        return twin.read()
    finally:
        twin.env = original
