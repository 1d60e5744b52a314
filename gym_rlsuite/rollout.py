"""Playing a policy for one episode, on an env or on every sub-env of a vector env."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, cast

import gymnasium as gym
import numpy as np

from gym_rlsuite.twins.inspection import has_own_masks, wrappers_of

Chooser = Callable[[Any, Mapping[str, Any]], Any]
"""From an observation and its `info` to an action, or to None to stop."""


class Moment(NamedTuple):
    """Where an episode stands. For a vector env, all but `steps` have an entry for each sub-env."""

    steps: int
    episode_return: Any
    has_ended: Any
    success: Any = np.nan  # the last `info["is_success"]`, as a float


def takes_masks(model: object, method: Callable[..., Any]) -> bool:
    """Whether to give a model's method `action_masks`. One trained without them plays without."""
    is_masking = getattr(model, "action_masking", True)
    return is_masking and "action_masks" in inspect.signature(method).parameters


def greedy(model: Any, normalize: Callable[[Any], Any] | None = None) -> Chooser:
    """The model's deterministic actions, within the action mask if its `predict` takes one.

    A model that predicts values plays its target policy as that is.
    A recurrent model's state is carried from call to call, so it needs a chooser for each rollout.
    """
    is_masked = takes_masks(model, model.predict)
    keywords: dict[str, Any] = {"deterministic": not hasattr(model, "target_policy")}

    def choose(observation: Any, info: Mapping[str, Any]) -> Any:
        masks = {"action_masks": info.get("action_mask")} if is_masked else {}
        seen = normalize(observation) if normalize else observation
        action, state = model.predict(seen, **keywords, **masks)
        if state is not None:
            keywords["state"] = state
        return action if np.ndim(action) else np.asarray(action).item()

    return choose


def rollout(
    env: gym.Env | gym.vector.VectorEnv,
    choose: Chooser,
    seed: int | None = None,
    gamma: float = 1.0,
) -> Iterator[Moment]:
    """The moment after `reset`, and after each step until the episode ends.

    Of a vector env only each sub-env's first episode counts, so that short ones gain no weight.
    """
    observation, info = env.reset(seed=seed)
    shape = env.num_envs if isinstance(env, gym.vector.VectorEnv) else ()
    has_method = _has_mask_method(env)
    yield (now := Moment(0, np.zeros(shape)[()], np.zeros(shape, bool)))
    while not now.has_ended.all():
        if not np.all(given := info.get("_action_mask", True)):  # a vector env fills in zeros
            info = info | {"action_mask": np.where(given[:, None], info["action_mask"], 1)}
        if (action := choose(observation, _with_masks(env, info) if has_method else info)) is None:
            return
        observation, reward, terminated, truncated, info = env.step(action)
        earned = np.where(now.has_ended, 0.0, np.asarray(reward, float))
        success = np.asarray(info.get("is_success", now.success), float)
        now = Moment(
            now.steps + 1,
            now.episode_return + gamma**now.steps * earned,
            now.has_ended | terminated | truncated,
            np.where(now.has_ended, now.success, success),
        )
        yield now


def _has_mask_method(env: gym.Env | gym.vector.VectorEnv) -> bool:
    """Whether it has an `action_masks()`, as sb3-contrib asks for, that adds to its `info`."""
    if isinstance(env, gym.vector.VectorEnv):
        inner = env.unwrapped
        return isinstance(inner, gym.vector.SyncVectorEnv) and _has_mask_method(inner.envs[0])
    return any(map(has_own_masks, [*wrappers_of(env), env.unwrapped]))


def _with_masks(env: gym.Env | gym.vector.VectorEnv, info: dict[str, Any]) -> dict[str, Any]:
    """`info`, whose action mask then allows only what `action_masks()` allows too."""
    if isinstance(env, gym.vector.VectorEnv):
        masks = cast(gym.vector.SyncVectorEnv, env.unwrapped).call("action_masks")
    else:
        masks = env.get_wrapper_attr("action_masks")()
    return info | {"action_mask": np.logical_and(masks, info.get("action_mask", True))}
