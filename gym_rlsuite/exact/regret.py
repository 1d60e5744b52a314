"""What a policy earns, how far that is from the optimum, and which states are to blame."""

from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.exact.bellman import action_values, mean_rewards, table_of
from gym_rlsuite.exact.chain import chain_of, discounted
from gym_rlsuite.exact.endless import endless_visits
from gym_rlsuite.exact.envs import Task, model_of
from gym_rlsuite.exact.optimum import best_return, by_row, check_table_size, checked_gamma
from gym_rlsuite.exact.planner import Planner, losses
from gym_rlsuite.exact.policies import Choices, choices_of
from gym_rlsuite.exact.visits import timed_visits


class Evaluation(NamedTuple):
    """Undiscounted, from the start distribution, within the time limit."""

    expected_return: float
    optimal_return: float
    regret: float
    success_probability: float


class Diagnosis(NamedTuple):
    """An `Evaluation`, and by row where its regret comes from."""

    expected_return: float
    optimal_return: float
    regret: float
    success_probability: float
    time_limit_regret: float  # the regret less all blame
    visits: np.ndarray
    blame: np.ndarray  # visits times the loss of the action taken, judged without the limit
    action: np.ndarray  # of a stochastic policy, the action that adds most to the blame
    best_action: np.ndarray  # the action taken, if none is better

    def worst_rows(self, count: int = 10) -> np.ndarray:
        """Up to `count` rows that are to blame, the costliest first."""
        blamed = np.flatnonzero(self.blame > 0)
        return blamed[np.argsort(-self.blame[blamed], kind="stable")[:count]]


class _Play(NamedTuple):
    expected_return: float
    success_probability: float
    states: np.ndarray
    visits: np.ndarray


def policy_return(
    env: Any,
    policy: Any,
    gamma: float = 1.0,
    time_limit: bool | int = True,
    *,
    deterministic: bool = True,
) -> float:
    """The expected return of `policy` from the start distribution, with no sampling.

    `policy` is anything with SB3's `predict`, a function of one observation, or an array of
    actions or probabilities by row. `deterministic` has the meaning that it has in `predict`.
    """
    task, gamma = model_of(env, time_limit), checked_gamma(gamma)
    return _play(task, choices_of(policy, task.mdp, deterministic), gamma).expected_return


def evaluate(
    env: Any, policy: Any, *, deterministic: bool = True, time_limit: bool | int = True
) -> Evaluation:
    """A policy's return beside the optimum, which is worked out once for each model."""
    task = model_of(env, time_limit)
    return _evaluation(task, _play(task, choices_of(policy, task.mdp, deterministic), 1.0))


def diagnose(
    env: Any, policy: Any, *, deterministic: bool = True, time_limit: bool | int = True
) -> Diagnosis:
    """`evaluate`, and each state's share of the regret."""
    task = model_of(env, time_limit)
    mdp = task.mdp
    check_table_size(mdp)
    choices = choices_of(policy, mdp, deterministic)
    play = _play(task, choices, 1.0)
    evaluation = _evaluation(task, play)
    visits = np.zeros(mdp.n_states)
    visits[play.states] = play.visits

    planner = Planner(table_of(mdp), 1.0)
    values = planner.optimal_values(0)
    q_values = planner.action_values(values)
    unmasked = action_values(planner.table._replace(reward=mean_rewards(mdp)), 1.0, values)
    loss = np.take_along_axis(losses(unmasked, q_values.max(axis=1)), choices.actions, axis=1)
    shares = _product(choices.weights, loss)
    is_blamed = shares.max(axis=1) > 0
    column = np.where(is_blamed, shares.argmax(axis=1), choices.weights.argmax(axis=1))
    action = choices.actions[np.arange(mdp.n_states), column]
    blame = _product(visits, shares.sum(axis=1))
    return Diagnosis(
        *evaluation,
        _difference(evaluation.regret, float(blame.sum())),
        by_row(mdp, visits, 0),
        by_row(mdp, blame, 0),
        by_row(mdp, action, 0),
        by_row(mdp, np.where(is_blamed, planner.greedy_policy(q_values), action), 0),
    )


def _play(task: Task, choices: Choices, gamma: float) -> _Play:
    chain = chain_of(task.mdp, choices)
    if task.time_limit is None:
        visits, total = endless_visits(chain, gamma)
        success = _product(visits, chain.success).sum()
    else:
        visits = timed_visits(discounted(chain, gamma), task.time_limit)
        total, success = float(visits @ chain.reward), visits @ chain.success
    return _Play(total, min(float(success), 1.0), chain.state, visits)


def _evaluation(task: Task, play: _Play) -> Evaluation:
    best = best_return(task.mdp, 1.0, task.time_limit)
    regret = _difference(best, play.expected_return)
    return Evaluation(play.expected_return, best, regret, play.success_probability)


def _difference(one: float, other: float) -> float:
    """Exactly zero where only the solvers' errors tell the two apart, or both are infinite."""
    is_equal = one == other or abs(one - other) < 1e-9 * min(abs(one), abs(other))
    return 0.0 if is_equal else one - other


def _product(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """With zero times infinity taken as zero."""
    return np.multiply(one, other, out=np.zeros(one.shape), where=(one != 0) & (other != 0))
