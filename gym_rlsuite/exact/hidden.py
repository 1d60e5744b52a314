"""Models in which several states give one observation, so that an agent cannot tell them apart."""

import warnings
from contextlib import suppress

import numpy as np

from gym_rlsuite.exact.bellman import table_of
from gym_rlsuite.exact.planner import Planner
from gym_rlsuite.exact.play import Play
from gym_rlsuite.exact.policies import Choices, choices_for
from gym_rlsuite.exact.problem import EndlessGain
from gym_rlsuite.mdp import FiniteMDP

_ROUNDS = 4
_LONG_EPISODE = 10_000


class HiddenState(ValueError):
    """No policy on observations is known to earn the optimum of an agent that sees the state."""


def hidden_state(mdp: FiniteMDP, bound: float, best: float) -> HiddenState:
    """The error to raise, where seeing the state earns `bound` and the observation `best`."""
    where = f" in {mdp.hidden}" if mdp.hidden else ""
    return HiddenState(
        f"The optimum is not known, because states that look alike differ{where}. An agent that "
        f"could see the difference would earn {bound:.6g}, and the best policy found that cannot "
        f"earns {best:.6g}. Put it in the observation. A policy's return is exact as it is"
    )


def observing_optimum(
    mdp: FiniteMDP, gamma: float, time_limit: int | None, bound: float
) -> np.ndarray:
    """By state, a policy that goes by the observation and the mask alone, and earns `bound`."""
    allowed = _allowed(mdp)
    view = np.unique(np.column_stack([mdp.rows, allowed]), axis=0, return_inverse=True)[1].ravel()
    best, off_route = (
        -np.inf,
        1e-100 if mdp.is_earliest is None else 1e-120 + 1e-100 * mdp.is_earliest,
    )
    for discount in (gamma, 0.99 * gamma):  # which prefers the quickest of equally good ways
        with suppress(EndlessGain):
            planner = Planner(table_of(mdp), discount)
            losses = planner.losses(planner.optimum, planner.action_values(planner.optimum))
            policy = planner.optimal_policy
            losses = np.minimum(losses, 1e100) + 1e-12 * (
                np.arange(mdp.n_actions) != policy[:, None]
            )
            for _ in range(_ROUNDS):
                # For each observation, the action that loses least under the last policy's visits.
                weights = _visits(mdp, choices_for(policy), time_limit) + off_route
                totals = np.zeros((view.max() + 1, mdp.n_actions))
                np.add.at(totals, view, np.where(allowed, weights[:, None] * losses, np.inf))
                policy = totals.argmin(axis=1)[view]
                best = max(
                    best, Play(mdp, time_limit, choices_for(policy), gamma).expected_return()
                )
                if best >= bound - 1e-9 * max(abs(bound), 1e-3):
                    return policy
    raise hidden_state(mdp, bound, best)


def optimum_by_row(mdp: FiniteMDP, by_state: np.ndarray, policy: np.ndarray) -> np.ndarray:
    """By state, one optimal value for its row. Where only time is hidden, it has the most left."""
    if mdp.is_earliest is None:
        return mean_by_row(mdp, by_state, choices_for(policy))
    earliest = np.empty(mdp.n_rows, np.int64)
    earliest[mdp.rows[mdp.is_earliest]] = np.flatnonzero(mdp.is_earliest)
    return by_state[earliest[mdp.rows]]


def warn_of_means(mdp: FiniteMDP, depth: int) -> None:
    """Only for a tabulated env, whose author may not know of its hidden state."""
    if mdp.hidden:
        warnings.warn(
            f"States that look alike differ in {mdp.hidden}, so each value is a mean over the "
            "policy's visits to them. To keep them apart, observe that too",
            stacklevel=depth + 1,
        )


def mean_by_row(mdp: FiniteMDP, by_state: np.ndarray, choices: Choices) -> np.ndarray:
    """By state, the mean over its row, weighted by how often the policy is in each state.

    Rows that the policy never reaches are weighted by a random policy's visits.
    """
    allowed = _allowed(mdp)
    everything = np.tile(np.arange(mdp.n_actions), (mdp.n_states, 1))
    at_random = Choices(everything, allowed / allowed.sum(axis=1, keepdims=True))
    row, weights = np.unique(mdp.rows, return_inverse=True)[1], np.ones(mdp.n_states)
    for each in (at_random, choices):
        visits = _visits(mdp, each, None)
        weights = np.where(np.bincount(row, visits)[row] > 0, visits, weights)
    shares = (weights / np.bincount(row, weights)[row]).reshape(-1, *[1] * (by_state.ndim - 1))
    means = np.zeros(by_state.shape)
    np.add.at(means, row, shares * np.where(shares > 0, by_state, 0))
    return means[row]


def _visits(mdp: FiniteMDP, choices: Choices, time_limit: int | None) -> np.ndarray:
    return Play(mdp, time_limit or _LONG_EPISODE, choices, 1.0).visits()


def _allowed(mdp: FiniteMDP) -> np.ndarray:
    everything = np.ones((mdp.n_states, mdp.n_actions), bool)
    return everything if mdp.action_mask is None else mdp.action_mask
