"""The geometry that an env states, and how much of it still holds behind its wrappers."""

import contextlib
import dataclasses

import gymnasium as gym
import numpy as np

from gym_rlsuite.geometry.description import Geometry
from gym_rlsuite.geometry.gymnasium_envs import known_geometry
from gym_rlsuite.geometry.inference import transitions
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.stock import replaced_method


def geometry_of(env: gym.Env) -> Geometry | None:
    """The outermost `geometry` attribute, or that of one of Gymnasium's envs.

    A wrapper of observations hides it, and a wrapper of actions hides the actions' names.
    """
    if own := _own_geometry(env):
        return own
    if not isinstance(env, gym.Wrapper):
        return known_geometry(env)
    inner = env.env
    if isinstance(env, gym.ObservationWrapper) or env.observation_space != inner.observation_space:
        return None
    geometry = geometry_of(inner)
    if geometry and (isinstance(env, gym.ActionWrapper) or env.action_space != inner.action_space):
        return _without_actions(geometry)
    return geometry


def checked_geometry(env: gym.Env, mdp: FiniteMDP | None) -> Geometry | None:
    """`geometry_of`, given that a wrapper with a `step` of its own may renumber anything.

    The cells hold if `mdp` starts and moves only as the bare env can, and the actions' names if
    each move is also made by the same action. With no tables to compare, nothing holds.
    """
    geometry = geometry_of(env)
    if geometry is None or not _has_own_step(env):
        return geometry
    if mdp is None or (bare := _table_of(env.unwrapped)) is None:
        return None
    states = matching_states(mdp, bare)
    if states is None or not bare.start[states[mdp.start > 0]].all():
        return None
    state, action, following, _ = transitions(mdp)
    state, following = states[state], states[following]
    # Staying put, or being sent back to the start, says nothing of the numbering.
    tells = (following != state) & (bare.start[following] == 0)
    moves = (state * bare.n_states + following)[tells]
    state, bare_action, following, _ = transitions(bare)
    bare_moves = state * bare.n_states + following
    if not np.isin(moves, bare_moves).all():
        return None
    count = max(mdp.n_actions, bare.n_actions)
    has_same_actions = np.isin(moves * count + action[tells], bare_moves * count + bare_action)
    return geometry if has_same_actions.all() else _without_actions(geometry)


def matching_states(mdp: FiniteMDP, other: FiniteMDP) -> np.ndarray | None:
    """For each state of `mdp`, that of `other` with its observation. None if one has no match."""
    if np.array_equal(mdp.numbers, other.numbers):
        return np.arange(mdp.n_states)
    known = {each.tobytes(): state for state, each in enumerate(other.numbers.astype(float))}
    states = [known.get(each.tobytes()) for each in mdp.numbers.astype(float)]
    return None if None in states else np.array(states)


def _own_geometry(layer: gym.Env) -> Geometry | None:
    """`dir` leaves out what a wrapper's `__getattr__` would fetch from the env inside."""
    own = getattr(layer, "geometry", None)
    return own if isinstance(own, Geometry) and "geometry" in dir(layer) else None


def _has_own_step(env: gym.Env) -> bool:
    """Whether a user's `reset` or `step` runs outside the layer that states the geometry."""
    if not isinstance(env, gym.Wrapper) or _own_geometry(env):
        return False
    return bool(replaced_method(env, ["reset", "step"])) or _has_own_step(env.env)


def _table_of(env: gym.Env) -> FiniteMDP | None:
    """From `mdp`, as our envs have it, or from `P`, as Gymnasium's have."""
    if isinstance(mdp := getattr(env, "mdp", None), FiniteMDP):
        return mdp
    with contextlib.suppress(KeyError, ValueError):
        return FiniteMDP.from_transitions(vars(env)["P"], vars(env)["initial_state_distrib"])
    return None


def _without_actions(geometry: Geometry) -> Geometry:
    return dataclasses.replace(geometry, actions=(), moves=())
