"""Refusing an agent that trains behind wrappers of its own, which scoring would leave out."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize, VecTransposeImage

from gym_rlsuite.rows import parts_of
from gym_rlsuite.stock import is_library, replaced_method
from gym_rlsuite.twins.inspection import only_looks_on, wrappers_of
from rlsuite_agents.core.lean import LeanMonitor
from rlsuite_agents.loops.feeder import unbatch
from rlsuite_agents.sb3_policy import normalizer_in
from rlsuite_train.sampling import at_random

_STEPS = 8


def refuse_own_wrappers(model: Any, env: gym.Env) -> None:
    """`env` is what the model was given. It is stepped, so neither is fit for training afterwards.

    Wrappers that only change rewards are the agent's business, and so are any if it has its own
    `predict`.
    """
    if is_library(type(model).__module__) or replaced_method(model, ["predict"]):
        return
    if (added := _added_wrappers(model.env, env)) and _is_changed(model, env):
        raise ValueError(
            f"{type(model).__name__} wraps its env in {', '.join(added)}, but would be scored "
            "without that. Give the wrapper with --wrapper (in Python, wrappers=), or apply it in "
            "the agent's predict too"
        )


def _added_wrappers(vec_env: Any, env: gym.Env) -> list[str]:
    added = []
    while isinstance(vec_env, VecEnvWrapper):
        added += [vec_env] * (type(vec_env) not in (VecNormalize, VecTransposeImage))
        vec_env = vec_env.venv
    for outermost in getattr(vec_env, "envs", [])[:1]:
        layers = [each for each in wrappers_of(outermost) if each not in wrappers_of(env)]
        added += [each for each in layers if not (only_looks_on(each) or type(each) is LeanMonitor)]
    return [type(each).__name__ for each in added]


def _is_changed(model: Any, env: Any) -> bool:
    """Whether the model's actions reach `env` altered, or `env`'s observations reach the model."""
    if model.action_space != env.action_space:
        return True
    steps, step, normalizer = [], env.step, normalizer_in(model)

    def noting(action: Any) -> Any:
        steps.append((action, copy.deepcopy((result := step(action))[0])))
        return result

    env.step = noting
    model.env.reset()
    choose = at_random(model.action_space)
    info = model.env.unwrapped.reset_infos[0]
    for _ in range(_STEPS):
        steps.clear()
        if model.env.has_attr("action_masks"):
            info = {"action_mask": model.env.env_method("action_masks")[0]}
        action = choose(None, info)
        observations, _, dones, infos = model.env.step(np.array([action] * model.n_envs))
        info = model.env.unwrapped.reset_infos[0] if dones[0] else infos[0]
        if not steps or dones[0] or model.n_envs > 1:
            continue
        (seen,) = unbatch(normalizer.get_original_obs() if normalizer else observations)
        ours, theirs = _numbers(env, steps[0][1]), _numbers(model, seen)
        is_same = ours.shape == theirs.shape and np.allclose(ours, theirs)
        if not (is_same and len(steps) == 1 and np.array_equal(steps[0][0], action)):
            return True
    return False


def _numbers(owner: Any, observation: Any) -> np.ndarray:
    """Images are sorted, since SB3 transposes them in training and in `predict` alike."""
    parts = [np.asarray(each, float) for _, each in parts_of(owner.observation_space, observation)]
    return np.concatenate([np.sort(x, None) if x.ndim == 3 else x.ravel() for x in parts])
