"""The best that any policy can do."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.exact.bellman import START, table_of
from gym_rlsuite.exact.envs import model_of
from gym_rlsuite.exact.planner import Planner
from gym_rlsuite.exact.solver import TOLERANCE
from gym_rlsuite.exact.timed import timed_optimum
from gym_rlsuite.mdp import FiniteMDP

MAX_TABLE_ENTRIES = 250_000_000

_RETURNS: WeakKeyDictionary[FiniteMDP, dict[tuple[float, int | None], float]] = WeakKeyDictionary()


class Solution(NamedTuple):
    """By row. Rows that are no state of the model hold NaN, and action 0."""

    values: np.ndarray
    q_values: np.ndarray  # minus infinity for masked actions
    policy: np.ndarray


def solve(env: Any, gamma: float = 1.0, *, tolerance: float = TOLERANCE) -> Solution:
    """Optimal values, action values and a policy, without the time limit.

    No value is further from the truth than `tolerance`, plus 1e-11 of its size, and the policy
    earns the values. Where that cannot be proved, a `ValueError` gives the bounds that can.
    """
    mdp = model_of(env, False).mdp
    check_table_size(mdp)
    planner = Planner(table_of(mdp), checked_gamma(gamma), checks.number("tolerance", tolerance, 0))
    return Solution(
        by_row(mdp, planner.optimum[:START], np.nan),
        by_row(mdp, planner.action_values(planner.optimum), np.nan),
        by_row(mdp, planner.optimal_policy, 0),
    )


def optimal_return(env: Any, gamma: float = 1.0, time_limit: bool | int = True) -> float:
    """The best expected return from the start. Under a limit, the policy may watch the clock."""
    mdp, limit = model_of(env, time_limit)
    return best_return(mdp, checked_gamma(gamma), limit)


def best_return(mdp: FiniteMDP, gamma: float, time_limit: int | None) -> float:
    known = _RETURNS.setdefault(mdp, {})
    if (gamma, time_limit) not in known:
        planner = Planner(table_of(mdp), gamma)
        best = timed_optimum(planner, time_limit) if time_limit else planner.start_value()
        known[gamma, time_limit] = float(best)
    return known[gamma, time_limit]


def checked_gamma(gamma: float) -> float:
    return checks.number("gamma", gamma, 0, 1)


def check_table_size(mdp: FiniteMDP) -> None:
    if mdp.n_rows * mdp.n_actions > MAX_TABLE_ENTRIES:
        raise ValueError(
            f"A table of {mdp.n_rows:,} rows x {mdp.n_actions} actions is past the limit of "
            f"{MAX_TABLE_ENTRIES:,} entries. optimal_return, policy_return and evaluate need none"
        )


def by_row(mdp: FiniteMDP, by_state: np.ndarray, elsewhere: float) -> np.ndarray:
    table = np.full((mdp.n_rows, *by_state.shape[1:]), elsewhere, by_state.dtype)
    table[mdp.rows] = by_state
    return table
