"""Playing a policy for one episode, on an env or on every sub-env of a vector env."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

Chooser = Callable[[Any, Mapping[str, Any]], Any]
"""From an observation and its `info` to an action, or to None to stop."""


class Moment(NamedTuple):
    """Where an episode stands. For a vector env, all but `steps` have an entry for each sub-env."""

    steps: int
    episode_return: Any
    has_ended: Any
    success: Any = np.nan  # the last `info["is_success"]`, as a float


def greedy(model: Any, normalize: Callable[[Any], Any] | None = None) -> Chooser:
    """The model's deterministic actions, within the action mask if its `predict` takes one.

    A recurrent model's state is carried from call to call, so it needs a chooser for each rollout.
    """
    takes_masks = "action_masks" in inspect.signature(model.predict).parameters
    keywords: dict[str, Any] = {"deterministic": True}

    def choose(observation: Any, info: Mapping[str, Any]) -> Any:
        masks = {"action_masks": info.get("action_mask")} if takes_masks else {}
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
    yield (now := Moment(0, np.zeros(shape)[()], np.zeros(shape, bool)))
    while not now.has_ended.all() and (action := choose(observation, info)) is not None:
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
