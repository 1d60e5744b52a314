"""Making and asking someone's agent: an SB3 class, or any with `learn` and `predict`."""

import functools
import inspect
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space

from rlsuite_agents.core.settings import setting_names

Factory = Callable[..., Any]

_GAMMA = 0.99
_SYNONYMS = ("^_*.?$|gamma|disc", "^_*.?$|seed|rand|rng")
_MOST_VOTES, _CLEAR_LEAD = 15, 5
# SB3's defaults are for runs a thousand times as long as a probe's, and would learn nothing here.
_OFF_POLICY = {"learning_rate": 3e-3, "target_update_interval": 100, "exploration_final_eps": 0.2}
_ON_POLICY = {"learning_rate": 0.01, "n_steps": 100, "batch_size": 100, "n_epochs": 4}


def policy_name(agent_class: Any, space: gym.Space, has_features: bool = False) -> str:
    """Of the class's policies, the one for such observations."""
    kind = "Cnn" if is_image_space(space) else "Mlp"
    kind = "MultiInput" if isinstance(space, gym.spaces.Dict) else kind
    names = list(agent_class.policy_aliases)
    if not names:
        raise ValueError(f"{agent_class.__name__} names no policy in its policy_aliases")
    is_continuous = has_features or isinstance(space, gym.spaces.Box)
    fitting = (kind, "Linear") if is_continuous else (kind,)
    return next((name for name in names if name.startswith(fitting)), names[0])


def make_for_probe(factory: Factory, env: gym.Env, gamma: float, seed: int) -> Any:
    if not (inspect.isclass(factory) and issubclass(factory, BaseAlgorithm)):
        return make_plain_agent(factory, env, gamma, seed)
    policy, settings = policy_name(factory, env.observation_space), {}
    if policy.startswith("Mlp"):
        quick = _ON_POLICY if issubclass(factory, OnPolicyAlgorithm) else _OFF_POLICY
        settings = {name: quick[name] for name in quick.keys() & setting_names(factory)}
    model = factory(policy, env, gamma=gamma, seed=seed, **settings)  # type: ignore[call-arg,arg-type]
    model.set_logger(Logger(None, []))
    return model


def make_plain_agent(
    factory: Factory, env: gym.Env, gamma: float, seed: int, **settings: Any
) -> Any:
    """`factory(env, gamma, seed)`, by name where it has those names. It may do without a seed."""
    if _goes_by_position(factory):
        agent = factory(env, gamma, seed, **settings)
    else:
        parameters = inspect.signature(factory).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        if not (takes_any or "gamma" in parameters):
            raise TypeError(f"it must take (env, gamma, seed), not ({', '.join(parameters)})")
        seeds = {"seed": seed} if takes_any or "seed" in parameters else {}
        agent = factory(env, gamma=gamma, **seeds, **settings)
    if not (hasattr(agent, "learn") and hasattr(agent, "predict")):
        raise TypeError(f"the factory must return an agent with learn and predict: {agent!r}")
    return agent


def _goes_by_position(factory: Factory) -> bool:
    """Only where that cannot be taken for other settings, as in `(env, alpha=0.1, gamma=0.9)`."""
    parameters = inspect.signature(factory).parameters
    if any(each.kind is each.VAR_POSITIONAL for each in parameters.values()):
        return parameters.keys().isdisjoint(("gamma", "seed"))
    names = list(parameters)[1:3]
    is_named = {"gamma", "seed"} <= parameters.keys()
    return not is_named and len(names) == 2 and all(map(re.search, _SYNONYMS, names))


def plain_setting_names(factory: Factory) -> list[str]:
    names = list(inspect.signature(factory).parameters)
    others = names[3:] if _goes_by_position(factory) else names[1:]
    return ["gamma", *(name for name in others if name not in ("gamma", "seed", "kwargs"))]


def default_gamma(factory: Factory) -> float:
    own = inspect.signature(factory).parameters.get("gamma")
    return _GAMMA if own is None or own.default is own.empty else own.default


def usual_action(agent: Any, observation: Any, action_masks: np.ndarray | None = None) -> Any:
    """The greedy action. A `predict` without `deterministic` may explore, so it gets a vote."""
    votes: Counter[Any] = Counter()
    answers = itertools.islice(answers_of(agent, observation, action_masks), _MOST_VOTES)
    for count, action in enumerate(answers, 1):
        if action.size != 1 or (action.dtype.kind == "f" and action.ndim):
            return action  # a continuous one
        votes[action.item()] += 1
        if 2 * votes[action.item()] - count >= _CLEAR_LEAD:
            break
    return votes.most_common(1)[0][0]


def answers_of(
    agent: Any, observation: Any, action_masks: np.ndarray | None
) -> Iterator[np.ndarray]:
    takes_option = _takes_option(getattr(agent.predict, "__func__", agent.predict))
    options: dict[str, Any] = {"deterministic": True} if takes_option else {}
    options |= {} if action_masks is None else {"action_masks": action_masks}
    while True:
        answer = agent.predict(observation, **options)
        yield np.asarray(answer[0] if isinstance(answer, tuple) else answer)


@functools.lru_cache(maxsize=16)
def _takes_option(predict: Callable[..., Any]) -> bool:
    return bool({"deterministic", "kwargs"} & inspect.signature(predict).parameters.keys())
