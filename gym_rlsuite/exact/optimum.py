"""The best that any policy can do."""

from weakref import WeakKeyDictionary

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.exact.bellman import START, action_values, table_of
from gym_rlsuite.exact.envs import EnvLike, model_of, untimed_model, warn_of_lifted_limit
from gym_rlsuite.exact.hidden import mean_by_row, observing_optimum, optimum_by_row, warn_of_means
from gym_rlsuite.exact.planner import Planner
from gym_rlsuite.exact.play import Play
from gym_rlsuite.exact.policies import choices_for
from gym_rlsuite.exact.results import Solution
from gym_rlsuite.exact.solver import TOLERANCE
from gym_rlsuite.exact.timed import timed_optimum
from gym_rlsuite.mdp import FiniteMDP

MAX_TABLE_ENTRIES = 250_000_000

_RETURNS: WeakKeyDictionary[FiniteMDP, dict[tuple[float, int | None], float]] = WeakKeyDictionary()


def solve(env: EnvLike, gamma: float = 1.0, *, tolerance: float = TOLERANCE) -> Solution:
    """Optimal values, action values and a policy, without the time limit.

    No value is further from the truth than `tolerance`, plus 1e-11 of its size, and the policy
    earns the values. Where that cannot be proved, a `ValueError` gives the bounds that can.
    """
    mdp, terminal_step = untimed_model(env)
    check_table_size(mdp)
    planner = Planner(table_of(mdp), checked_gamma(gamma), checks.number("tolerance", tolerance, 0))
    values, q_values = planner.optimum[:START], planner.action_values(planner.optimum)
    policy = planner.optimal_policy
    if mdp.has_hidden_state:
        policy = observing_optimum(mdp, planner.gamma, None, planner.start_value())
        if mdp.is_earliest is None:
            warn_of_means(mdp, depth=2)
            earned = Play(mdp, None, choices_for(policy), planner.gamma).values()
            values, q_values = earned[:START], action_values(planner.table, planner.gamma, earned)
        values, q_values = (optimum_by_row(mdp, each, policy) for each in (values, q_values))
    values, q_values = by_row(mdp, values, np.nan), by_row(mdp, q_values, np.nan)
    warn_if_limit_matters(planner, terminal_step, depth=2)
    solution = Solution(values, q_values, by_row(mdp, policy, 0) + mdp.first_action)
    vars(solution).update(gamma=planner.gamma, _env=env)
    return solution


def warn_if_limit_matters(planner: Planner, terminal_step: int | None, depth: int) -> None:
    """`warn_of_lifted_limit`, for the optimum."""
    if terminal_step:
        within = timed_optimum(planner, terminal_step)
        warn_of_lifted_limit(terminal_step, planner.optimum[START], within, depth + 1)


def optimal_return(env: EnvLike, gamma: float = 1.0, time_limit: bool | int = True) -> float:
    """The best expected return from the start. Under a limit, the policy may watch the clock.

    Where states look alike, it answers only if a policy on observations earns that much.
    """
    mdp, limit = model_of(env, time_limit)
    return best_return(mdp, checked_gamma(gamma), limit)


def best_return(mdp: FiniteMDP, gamma: float, time_limit: int | None) -> float:
    known = _RETURNS.setdefault(mdp, {})
    if (gamma, time_limit) not in known:
        planner = Planner(table_of(mdp), gamma)
        best = timed_optimum(planner, time_limit) if time_limit else planner.start_value()
        if mdp.has_hidden_state:
            observing_optimum(mdp, gamma, time_limit, best)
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


def values_by_row(play: Play) -> np.ndarray:
    return _mean_by_row(play, play.values()[:START])


def action_values_by_row(play: Play) -> np.ndarray:
    return _mean_by_row(play, action_values(play.table, play.gamma, play.values()))


def _mean_by_row(play: Play, by_state: np.ndarray) -> np.ndarray:
    check_table_size(play.mdp)
    if play.mdp.has_hidden_state:
        by_state = mean_by_row(play.mdp, by_state, play.choices)
    return by_row(play.mdp, by_state, np.nan)


def by_row(mdp: FiniteMDP, by_state: np.ndarray, elsewhere: float) -> np.ndarray:
    table = np.full((mdp.n_rows, *by_state.shape[1:]), elsewhere, by_state.dtype)
    table[mdp.rows] = by_state
    return table
