"""A given policy, in any form that `exact` takes, as probabilities."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_rlsuite.exact.policies import choices_of
from gym_rlsuite.mdp import FiniteMDP


def probabilities_at(policy: Any, mdp: FiniteMDP, explores: bool) -> np.ndarray:
    """(states, actions). A model gives its best actions, unless it `explores`."""
    choices = choices_of(policy, mdp, deterministic=not explores)
    table = np.zeros((mdp.n_states, mdp.n_actions))
    np.put_along_axis(table, choices.actions, choices.weights, axis=1)
    return table


def idle_mdp(observations: np.ndarray, space: spaces.Space, actions: spaces.Discrete) -> FiniteMDP:
    """These observations as states in which nothing happens, so that `exact` can ask about them."""
    n_pairs, start = len(observations) * int(actions.n), np.eye(1, len(observations))[0]
    ones, zeros = np.ones(n_pairs), np.zeros(n_pairs)
    outcomes = np.arange(n_pairs + 1), ones, zeros, zeros, ones, zeros
    return FiniteMDP(*outcomes, start, observations, space, first_action=int(actions.start))


def is_table(policy: Any, shape: tuple[int, int]) -> bool:
    """Whether it is probabilities already. Converting it again might change their rounding."""
    is_array = isinstance(policy, np.ndarray) and policy.shape == shape and policy.dtype == float
    return is_array and bool((policy >= 0).all() and (abs(policy.sum(axis=1) - 1) < 1e-12).all())
