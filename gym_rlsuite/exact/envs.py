"""Finding the exact model behind an env, or the reason why there is none."""

import copy
import math
import warnings
from typing import NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.tabulation import task_of
from gym_rlsuite.twins import SubEnv, inspect_env
from gym_rlsuite.twins.inspection import are_equal


class VecEnv(Protocol):
    """One of SB3's, which this package does not import."""

    num_envs: int


EnvLike = gym.Env | str | FiniteMDP | VecEnv
"""What `exact` takes as an env. A string is a registered id."""


class Task(NamedTuple):
    """An env's exact model, and its time limit in steps."""

    mdp: FiniteMDP
    time_limit: int | None


class _Model(NamedTuple):
    mdp: FiniteMDP
    time_limit: int | None
    terminal_step: float  # a time limit that the env reports as `terminated`, or infinity


def model_of(env: EnvLike, time_limit: bool | int = True) -> Task:
    """The `FiniteMDP` and time limit of an env, its id, a `DummyVecEnv` or a `FiniteMDP`.

    `time_limit` is True for the env's own, False for none, or a number of steps. An env that is
    not known is tabulated, if that is quick. Otherwise a `ValueError` gives the cause.
    """
    mdp, limit, _ = _limited_model(env, time_limit)
    return Task(mdp, limit)


def untimed_model(env: EnvLike) -> tuple[FiniteMDP, int | None]:
    """The model without a time limit, and the step at which the env terminates every episode."""
    mdp, _, terminal_step = _limited_model(env, False)
    return mdp, None if terminal_step == math.inf else int(terminal_step)


def warn_of_lifted_limit(terminal_step: int, without: float, within: float, depth: int) -> None:
    """An env that reports its step limit as `terminated` may mean it as one of its rules.

    `without` and `within` are returns from the start. The user's call is `depth` calls up.
    """
    if not math.isclose(without, within, rel_tol=1e-6, abs_tol=1e-9):
        warnings.warn(
            f"This env terminates every episode at step {terminal_step}, but values by state are "
            f"those without that limit: from the start {without:.7g}, against {within:.7g} within "
            "it. exact.optimal_return and exact.policy_return keep the limit. For values by state "
            "that do, put the number of steps in the observation",
            stacklevel=depth + 1,
        )


def has_model(env: EnvLike) -> bool:
    """Whether exact answers exist for `env`. `model_of` says why not."""
    try:
        model_of(env)
    except ValueError:
        return False
    return True


def as_env(env: EnvLike) -> gym.Env:
    """A single Gymnasium env, from an env, its id, a `FiniteMDP` or a `DummyVecEnv`."""
    if isinstance(env, str):
        return gym.make(env)
    if isinstance(env, FiniteMDP):
        return FiniteEnv(env)
    if isinstance(env, gym.Env):
        return env
    if hasattr(env, "envs"):
        return env.envs[0]
    raise ValueError(f"The first argument must be an env or its id, not a {type(env).__name__}")


def _limited_model(env: EnvLike, time_limit: bool | int) -> _Model:
    if isinstance(time_limit, bool | np.bool_):
        model = _own_model(env, bool(time_limit))
    else:
        steps, model = checks.integer("time_limit", time_limit, 1), _own_model(env, False)
        model = model._replace(time_limit=int(min(steps, model.terminal_step)))
    if (horizon := model.mdp.horizon) is not None and (model.time_limit or math.inf) > horizon:
        raise ValueError(
            f"This env has no end of states, so its table ends at its time limit of {horizon} "
            "steps. Only returns within that limit are exact"
        )
    return model


def _own_model(env: EnvLike, timed: bool) -> _Model:
    """With the env's own time limit if `timed`, and else with none."""
    if isinstance(env, FiniteMDP):
        return _Model(env, env.horizon if timed else None, math.inf)
    if isinstance(env, str):
        env = gym.make(env)
    if hasattr(env, "predict"):
        raise ValueError(f"{type(env).__name__} is a model, but the env must come first")
    found = inspect_env(env)
    if found.unknown and found.unknown_envs:
        return _tabulated(found.unknown_envs, timed)
    if found.unknown:
        raise ValueError(
            f"No exact model: {found.unknown}. Exact answers need a finite env, a DummyVecEnv of "
            "equal ones, or a FiniteMDP"
        )
    first = found.sub_envs[0]
    if first.twin.mdp is None:
        cause = getattr(first.twin.env, "why_no_model", "has no finite table")
        raise ValueError(f"No exact model: {type(first.twin.env).__name__} {cause}")
    if found.own_info and not all(map(_has_its_models_masks, found.sub_envs)):
        raise ValueError("No exact model: the env's own info() gives other masks than its mdp's")
    if not timed:
        return _Model(first.twin.mdp, None, first.terminal_step)
    if any(each.shrinking for each in found.sub_envs):
        raise ValueError(
            "No exact model: a ShrinkingTimeLimit keeps changing. Pass the env without it"
        )
    if any(each.time_limit != first.time_limit for each in found.sub_envs):
        raise ValueError("No exact model: the sub-environments' time limits differ")
    limit = None if first.time_limit == math.inf else math.ceil(first.time_limit)
    return _Model(first.twin.mdp, limit, first.terminal_step)


def _tabulated(envs: list[gym.Env], timed: bool) -> _Model:
    (mdp, limit, terminal_step), *others = map(task_of, envs)
    for other, its_limit, _ in others:
        if not are_equal(mdp.dynamics, other.dynamics) or (timed and its_limit != limit):
            raise ValueError("No exact model: the sub-environments differ")
    return _Model(mdp, limit if timed else None, terminal_step)


def _has_its_models_masks(sub_env: SubEnv) -> bool:
    env = copy.copy(sub_env.twin.env)
    env.state = env.state.copy()
    for state in range(env.mdp.n_states):
        env.state[0] = state
        mask, expected = env.info().get("action_mask", True), env.action_masks()
        if (np.asarray(mask, bool) != expected).any():
            return False
    return True
