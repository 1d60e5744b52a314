"""Estimating a policy's score by playing episodes."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.base_class import BaseAlgorithm

from gym_rlsuite.env import KernelEnv
from gym_rlsuite.rollout import Chooser, Moment, greedy, rollout
from gym_rlsuite.rows import is_numbered
from gym_rlsuite.twins import inspect_env
from gym_rlsuite.vector import KernelVectorEnv
from rlsuite_agents.sb3_policy import SB3Policy, normalizer_in
from rlsuite_train.metrics import Score

STEP_CAP = 10_000
"""Where a sampled episode is cut off, in an env that has no time limit."""


class Budget(NamedTuple):
    """How much to sample: batches of `episodes`, until they have taken at least `steps`."""

    episodes: int
    steps: int


def at_random(space: gym.Space) -> Chooser:
    def choose(_: object, info: Mapping[str, Any]) -> Any:
        mask = info.get("action_mask")
        return space.sample() if mask is None else space.sample(np.asarray(mask, np.int8))

    space.seed(0)
    return choose


def sample(
    envs: gym.Env | gym.vector.VectorEnv,
    model: object,
    budget: Budget,
    seed: int | None,
    gamma: float,
    horizon: int,
) -> Score:
    width, steps, normalize = getattr(envs, "num_envs", 1), 0, normalization_of(model)
    batches: list[Moment] = []
    while len(batches) * width < budget.episodes or steps < budget.steps:
        start = None if batches else seed  # later batches go on in the same random streams
        batches.append(play_out(envs, greedy(model, normalize), horizon, start, gamma))
        steps += batches[-1].steps * width
    count = None if budget.steps else budget.episodes
    returns, has_ended, successes = (
        np.hstack(column)[:count] for column in list(zip(*batches, strict=True))[1:]
    )
    # An episode cut short where the discount is negligible might yet have succeeded.
    is_unknown = np.isnan(successes).all() or (horizon < STEP_CAP and not has_ended.all())
    success = None if is_unknown else float(np.nan_to_num(successes).mean())
    cut_off = int((~has_ended).sum()) if horizon == STEP_CAP else 0
    return Score(float(returns.mean()), None, None, success, returns, gamma, cut_off)


def normalization_of(model: Any) -> Callable[[Any], Any] | None:
    """What the model's `VecNormalize` does to observations. A model that has lost it is refused."""
    if normalizer := normalizer_in(model):
        return normalizer.normalize_obs
    has_lost_it = getattr(model, "saw_normalized_observations", False)
    if isinstance(model, BaseAlgorithm) and model.env is None:  # one of SB3's, loaded
        has_lost_it = SB3Policy(model).saw_normalized()
    if has_lost_it and not is_numbered(model.observation_space):
        raise ValueError(
            f"{type(model).__name__} was trained under VecNormalize, whose statistics its file "
            "lacks, so it would misread raw observations. Score it with SB3's evaluate_policy, on "
            "VecNormalize.load(path, vec_env)"
        )
    return None


def vector_env(env: gym.Env, spec: EnvSpec, count: int) -> gym.vector.VectorEnv:
    """The env's own vector env, or one of its compiled twin, or else copies stepped in turn."""
    if spec.vector_entry_point or spec.additional_wrappers or inspect_env(env).why_not_compiled:
        return gym.make_vec(spec, count)
    with gym.make(spec) as copy:
        copy.reset(seed=0)  # only then has it a state
        (sub_env,) = inspect_env(copy).sub_envs
    if (twin := sub_env.twin).info() or sub_env.time_limit != (spec.max_episode_steps or math.inf):
        return gym.make_vec(spec, count)  # for action masks, or a time limit of its own
    single = KernelEnv(twin.dynamics, twin.read(), env.observation_space, env.action_space)
    single.has_goal = twin.reports_success
    return KernelVectorEnv(lambda: single, count, spec.max_episode_steps)


def play_out(
    env: gym.Env | gym.vector.VectorEnv,
    choose: Chooser,
    horizon: int,
    seed: int | None,
    gamma: float = 1,
) -> Moment:
    """The last moment of an episode that is cut off after `horizon` steps."""
    return deque(islice(rollout(env, choose, seed, gamma), horizon + 1), maxlen=1).pop()
