"""What a policy earns, how far that is from the optimum, and which states are to blame."""

import warnings

import numpy as np

from gym_rlsuite.exact import graph
from gym_rlsuite.exact.bellman import START, table_of
from gym_rlsuite.exact.bellman import action_values as backups
from gym_rlsuite.exact.envs import EnvLike, model_of, untimed_model, warn_of_lifted_limit
from gym_rlsuite.exact.hidden import warn_of_means
from gym_rlsuite.exact.optimum import (
    action_values_by_row,
    best_return,
    check_table_size,
    checked_gamma,
    values_by_row,
)
from gym_rlsuite.exact.planner import Planner
from gym_rlsuite.exact.play import Play, never_ends
from gym_rlsuite.exact.policies import PolicyLike, choices_of
from gym_rlsuite.exact.problem import EndlessGain, problem_of
from gym_rlsuite.exact.results import Diagnosis, Evaluation
from gym_rlsuite.mdp import FiniteMDP


def scoring_gamma(
    env: EnvLike, policy: PolicyLike, gamma: float | None = None, time_limit: bool | int = True
) -> float:
    """The discount at which `policy` is scored: `gamma` if that is given, and usually 1 if not.

    An env that never ends and has no time limit is scored at the model's own `gamma`.
    """
    if gamma is None and hasattr(policy, "gamma") and never_ends(model_of(env, time_limit)):
        gamma = policy.gamma
    return 1.0 if gamma is None else checked_gamma(gamma)


def policy_return(
    env: EnvLike,
    policy: PolicyLike,
    gamma: float | None = None,
    time_limit: bool | int = True,
    *,
    deterministic: bool = True,
) -> float:
    """The expected return of `policy` from the start distribution, with no sampling.

    `policy` is anything with SB3's `predict`, a function of one observation, or an array of
    actions or probabilities by row. `deterministic` has the meaning that it has in `predict`.
    For the default discount, see `scoring_gamma`.
    """
    return _play(env, policy, gamma, time_limit, deterministic).expected_return()


def state_values(
    env: EnvLike, policy: PolicyLike, gamma: float = 1.0, *, deterministic: bool = True
) -> np.ndarray:
    """The policy's expected return from each row, without the time limit. NaN for no state.

    Of states that look alike, it is the mean over the policy's visits to them.
    """
    return values_by_row(_untimed_play(env, policy, gamma, deterministic))


def action_values(
    env: EnvLike, policy: PolicyLike, gamma: float = 1.0, *, deterministic: bool = True
) -> np.ndarray:
    """By row and action, the expected return of taking that action and then following `policy`.

    The time limit plays no part. A masked action has minus infinity, unless the policy takes it.
    """
    return action_values_by_row(_untimed_play(env, policy, gamma, deterministic))


def evaluate(
    env: EnvLike,
    policy: PolicyLike,
    *,
    gamma: float | None = None,
    deterministic: bool = True,
    time_limit: bool | int = True,
) -> Evaluation:
    """A policy's return beside the optimum, which is worked out once for each model."""
    return _evaluation(_play(env, policy, gamma, time_limit, deterministic))


def diagnose(
    env: EnvLike,
    policy: PolicyLike,
    *,
    gamma: float | None = None,
    deterministic: bool = True,
    time_limit: bool | int = True,
) -> Diagnosis:
    """`evaluate`, and each state's share of the regret."""
    check_table_size(model_of(env, time_limit).mdp)
    play = _play(env, policy, gamma, time_limit, deterministic)
    mdp, choices, evaluation, visits = play.mdp, play.choices, _evaluation(play), play.visits()

    try:
        planner, losses = _losses(play)
    except EndlessGain:
        raise ValueError(
            "Blame judges each action without the time limit, and then the best return is "
            "infinite. Use a gamma below 1"
        ) from None
    shares = _product(choices.weights, np.take_along_axis(losses, choices.actions, axis=1))
    is_blamed = shares.max(axis=1) > 0
    column = np.where(is_blamed, shares.argmax(axis=1), choices.weights.argmax(axis=1))
    action = choices.actions[np.arange(mdp.n_states), column]
    blame = _product(visits, shares.sum(axis=1))
    best_action = np.where(is_blamed, planner.optimal_policy, action)
    # Where states share a row, it shows the actions of the one most to blame.
    order = np.argsort(blame, kind="stable") if mdp.has_hidden_state else np.arange(mdp.n_states)
    actions = np.zeros((2, mdp.n_rows), np.int64)
    actions[:, mdp.rows[order]] = action[order], best_action[order]
    return Diagnosis(
        *evaluation,
        _difference(evaluation.regret, float(blame.sum())),
        np.bincount(mdp.rows, visits, mdp.n_rows),
        np.bincount(mdp.rows, blame, mdp.n_rows),
        actions[0] + mdp.first_action,
        actions[1] + mdp.first_action,
        play.gamma,
    )


def _losses(play: Play) -> tuple[Planner, np.ndarray]:
    """By state and action, how much less than the best action each is worth."""
    table, is_judged = table_of(play.mdp), np.ones((play.mdp.n_states, 1), bool)
    try:
        optimum = (planner := Planner(table, play.gamma, tolerance=0)).optimum
    except EndlessGain:  # which has no bearing on the regret if no episode can get there
        is_judged = graph.reachable(problem_of(play.table, 1.0), play.mdp.n_states)[:START, None]
        reward = np.where(is_judged, table.reward, np.minimum(table.reward, 0))
        optimum = (planner := Planner(table._replace(reward=reward), 1.0, tolerance=0)).optimum
    losses = planner.losses(optimum, backups(play.table, play.gamma, optimum))
    return planner, np.where(is_judged, losses, 0)


def _play(
    env: EnvLike,
    policy: PolicyLike,
    gamma: float | None,
    time_limit: bool | int,
    deterministic: bool,
) -> Play:
    mdp, limit = model_of(env, time_limit)
    gamma = scoring_gamma(mdp, policy, gamma, limit or False)
    return Play(mdp, limit, choices_of(policy, mdp, deterministic), gamma)


def _untimed_play(env: EnvLike, policy: PolicyLike, gamma: float, deterministic: bool) -> Play:
    mdp, terminal_step = untimed_model(env)
    play = _play(mdp, policy, gamma, False, deterministic)
    warn_of_means(mdp, depth=3)
    if terminal_step:
        within = Play(mdp, terminal_step, play.choices, play.gamma).expected_return()
        warn_of_lifted_limit(terminal_step, play.expected_return(), within, depth=3)
    return play


def _evaluation(play: Play) -> Evaluation:
    best, earned = best_return(play.mdp, play.gamma, play.time_limit), play.expected_return()
    warn_if_past_mask(play.mdp, best, earned)
    evaluation = Evaluation(earned, best, _difference(best, earned), play.success_probability())
    evaluation.gamma = play.gamma
    return evaluation


def warn_if_past_mask(mdp: FiniteMDP, best: float, earned: float) -> None:
    if mdp.action_mask is not None and _difference(best, earned) < 0:
        warnings.warn(
            "The regret is negative, since the policy takes actions that the env's mask forbids "
            "and the optimum does not",
            stacklevel=1,
        )


def _difference(one: float, other: float) -> float:
    """`one - other`, but zero if that is within the solvers' error or both are infinite."""
    is_equal = one == other or abs(one - other) < 1e-9 * min(abs(one), abs(other))
    return 0.0 if is_equal else one - other


def _product(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The product, with zero times infinity taken as zero."""
    return np.multiply(one, other, out=np.zeros(one.shape), where=(one != 0) & (other != 0))
