"""How good a greedy policy is: exactly where the env has a model, and by sampling otherwise."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_rlsuite import checks, exact

STEP_CAP = 10_000
"""Where a sampled episode is cut off, in an env that has no time limit."""
SCORING_SEED = 1_000_000_007


class Score(NamedTuple):
    mean_return: float  # minus infinity if exact, with no time limit and no ending
    optimal_return: float | None
    regret: float | None
    success_probability: float | None  # None where the env does not say what success is
    returns: np.ndarray | None  # of the sampled episodes; None if the score is exact


def score(env: gym.Env, model: Any, episodes: int = 100, seed: int = SCORING_SEED) -> Score:
    """The greedy policy's score on `env`, as `gym.make` gave it. That env is never stepped."""
    if exact.has_model(env):
        return Score(*exact.evaluate(env, model), returns=None)
    if env.spec is None:
        raise ValueError("Sampling needs copies of the env, so it must come from gym.make")
    copies = gym.make_vec(env.spec, checks.integer("episodes", episodes, 1))
    try:
        returns, successes = _sample(copies, model, env.spec.max_episode_steps or STEP_CAP, seed)
    finally:
        copies.close()
    success = None if np.isnan(successes).all() else float(np.nan_to_num(successes).mean())
    return Score(float(returns.mean()), None, None, success, returns)


def greedy_action(model: Any, observation: Any, info: Mapping[str, Any]) -> Any:
    """For one observation or a batch, within the action mask if the model takes one."""
    masks = {}
    if "action_mask" in info and "action_masks" in inspect.signature(model.predict).parameters:
        masks = {"action_masks": info["action_mask"]}
    action = np.asarray(model.predict(observation, deterministic=True, **masks)[0])
    return action if action.ndim else action.item()


def _sample(
    copies: gym.vector.VectorEnv, model: Any, step_cap: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The return and success of each copy's first episode, so that short ones gain no weight."""
    returns, successes = np.zeros(copies.num_envs), np.full(copies.num_envs, np.nan)
    is_running = np.ones(copies.num_envs, bool)
    observations, info = copies.reset(seed=seed)
    for _ in range(step_cap):
        actions = greedy_action(model, observations, info)
        observations, rewards, terminated, truncated, info = copies.step(actions)
        np.add(returns, rewards, out=returns, where=is_running)
        if "is_success" in info:
            np.copyto(successes, info["is_success"], where=is_running)
        is_running &= ~(terminated | truncated)
        if not is_running.any():
            break
    return returns, successes
