"""A finite env with other starts: anywhere, for exploring starts, or at one observation."""

import dataclasses
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite.dynamics import RESTART
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.exact import model_of
from gym_rlsuite.mdp import FiniteMDP


def start_anywhere(env: Any) -> gym.Env:
    """An env with the same rules and time limit, which starts in a random state to act in."""
    mdp, time_limit = model_of(env)
    return _starting_in(mdp.decision_states, mdp, time_limit)


def start_at(env: Any, observation: Any) -> gym.Env:
    """An env with the same rules and time limit, which starts at this observation.

    Of several states that look alike, each is as likely as when the env itself starts there.
    """
    mdp, time_limit = model_of(env)
    seen, wanted = mdp.numbers.reshape(mdp.n_states, -1), np.ravel(observation)
    states = np.flatnonzero(len(wanted) == seen.shape[1] and (seen == wanted).all(axis=1))
    if not len(states):
        raise ValueError(f"No state of this env has the observation {observation!r}")
    weights = mdp.start[states]
    return _starting_in(states, mdp, time_limit, weights if weights.any() else None)


def _starting_in(
    states: np.ndarray, mdp: FiniteMDP, time_limit: int | None, weights: np.ndarray | None = None
) -> gym.Env:
    """A crash that sends the agent back to the start still sends it to the original one."""
    if mdp.horizon is not None and not mdp.start[states].all():
        raise ValueError(
            f"This env has no end of states, so its table holds only the first {mdp.horizon} "
            "steps from its own start. An episode cannot start elsewhere"
        )
    starts, restarts = np.flatnonzero(mdp.start), mdp.next_state == RESTART
    copies = np.where(restarts, len(starts), 1)  # a restart becomes an outcome for each start
    names = "probability", "next_state", "reward", "terminated", "success"
    outcomes: dict[str, Any] = {name: np.repeat(getattr(mdp, name), copies) for name in names}
    spread = np.repeat(restarts, copies)
    outcomes["next_state"][spread] = np.tile(starts, restarts.sum())
    outcomes["probability"][spread] *= np.tile(mdp.start[starts], restarts.sum())
    start = np.zeros(mdp.n_states)
    start[states] = 1 / len(states) if weights is None else weights / weights.sum()
    offsets = np.append(0, copies.cumsum())[mdp.offsets]
    env = FiniteEnv(dataclasses.replace(mdp, offsets=offsets, start=start, **outcomes))
    return env if time_limit is None else gym.wrappers.TimeLimit(env, time_limit)
