"""The gain: the reward per step in the long run, of the best policy or of a given one.

In a set of states that can all reach each other, take any values h. The best gain lies between
the least and the greatest of max over actions of r + sum of p * (h(next) - h(state)) (Odoni 1969).
That proves the answer however h was found, and holds for periodic chains too. Which such set an
episode should head for is then an ordinary problem, whose endings pay the sets' gains.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from gym_rlsuite.exact import graph, iteration
from gym_rlsuite.exact.bellman import table_of
from gym_rlsuite.exact.endless import policy_chain
from gym_rlsuite.exact.envs import EnvLike, model_of
from gym_rlsuite.exact.hidden import hidden_state, observing_optimum
from gym_rlsuite.exact.linear import IllConditioned, Values, advantages
from gym_rlsuite.exact.planner import Planner
from gym_rlsuite.exact.play import Play
from gym_rlsuite.exact.policies import PolicyLike, choices_for, choices_of
from gym_rlsuite.exact.problem import Problem, problem_of, renumbered
from gym_rlsuite.exact.solver import TOLERANCE, optimum_of

_NEARLY_ONE = 1 - 1e-6  # a discount at which the best policy is likely to have the best gain too
_HORIZONS = 10.0 ** np.repeat([3, 6, 9, 12], [1, 3, 3, 5])


def optimal_gain(env: EnvLike) -> float:
    """The best average reward per step, in the long run and in expectation from the start.

    An episode that ends is followed by the next, and the time limit plays no part. The error is
    proved to be under 1e-9 of the largest mean reward, or a `ValueError` gives the bounds.
    """
    mdp = model_of(env, False).mdp
    best = _gain(problem_of(table_of(mdp), 1.0))
    if mdp.has_hidden_state:
        policy = observing_optimum(
            mdp, _NEARLY_ONE, None, Planner(table_of(mdp), _NEARLY_ONE).start_value()
        )
        earned = _gain(policy_chain(table_of(mdp), 1.0, *choices_for(policy)))
        if earned < best - 1e-9 * max(abs(best), 1e-3):
            raise hidden_state(mdp, best, earned)
    return best


def policy_gain(env: EnvLike, policy: PolicyLike, *, deterministic: bool = True) -> float:
    """`optimal_gain`'s measure for a policy, in any form that `policy_return` takes."""
    mdp = model_of(env, False).mdp
    play = Play(mdp, None, choices_of(policy, mdp, deterministic), 1.0)
    return _gain(policy_chain(play.table, 1.0, *play.choices))


def _gain(episodic: Problem) -> float:
    start = episodic.n_nodes - 1
    problem = _continuing(episodic)
    problem = problem.only(graph.reachable(problem, start)[problem.owner])
    looping, label = graph.end_components(problem, graph.every_pair(problem))
    is_inside = graph.owners(problem, looping)
    loops = problem.only(looping)
    node = renumbered(np.arange(len(label)), ~is_inside)
    moves = loops.moves[:, np.append(np.flatnonzero(is_inside), problem.n_nodes)]
    loops = replace(loops, owner=node[loops.owner], moves=moves)
    gains = _gains_of_loops(loops, np.unique(label[is_inside], return_inverse=True)[1])
    if (width := np.ptp(gains)) == 0:
        return float(gains[0])
    # Scaled to lie from 1 to 2, so that a policy which never stops is worse than any that does.
    choice = problem.with_stops(np.flatnonzero(is_inside))
    reward = np.zeros(len(choice.owner))
    reward[choice.origin < 0] = 1 + (gains - gains.min()) / width
    choice = Problem(choice.owner, choice.moves, reward, np.arange(len(reward)))
    return float(gains.min() + width * (optimum_of(choice, start=start).values[start] - 1))


def _continuing(problem: Problem) -> Problem:
    """Endings and restarts lead straight to the start states, since the start node is no step."""
    moves, start = problem.moves, problem.n_nodes - 1
    first_states = moves[[-1]]
    onward = sparse.vstack([sparse.eye_array(start, start + 2), first_states, first_states], "csr")
    return replace(problem, moves=moves @ onward)


def _gains_of_loops(loops: Problem, label: np.ndarray) -> np.ndarray:
    """By node, the best gain. Nodes with one label can reach each other, and no others.

    Each round solves a discounted problem whose rewards are what the values so far leave
    unexplained. That is iterative refinement, so the discount leaves no error behind.
    """
    values, policy = Values.of(np.zeros(loops.n_nodes)), loops.first_pair[:-1]
    allowed = TOLERANCE * np.abs(loops.reward).max()
    for horizon in _HORIZONS:
        advantage, rounding = advantages(loops, values)
        low, high = np.full((2, label.max() + 1), [[np.inf], [-np.inf]])
        np.minimum.at(low, label, np.maximum.reduceat(advantage - rounding, loops.first_pair[:-1]))
        np.maximum.at(high, label[loops.owner], advantage + rounding)
        gains = ((low + high) / 2)[label]
        if (high - low).max() <= allowed:
            return gains
        rest = _discounted(loops, horizon).paying(advantage - gains[loops.owner])
        with suppress(IllConditioned):  # the last values that floats could reach may do
            found = None
            for found in iteration.steps(rest, policy, -1e-3 * TOLERANCE / horizon):
                policy = found.policy
        if found is not None:
            values = values.plus(found.values.high[:-1]).plus(found.values.low[:-1])
    worst = (high - low).argmax()
    raise ValueError(
        f"The gain cannot be proved, since some states are reached too rarely. Among them it is "
        f"between {low[worst]} and {high[worst]}"
    )


def _discounted(problem: Problem, horizon: float) -> Problem:
    """The same problem, but each step ends it with a probability of about 1 / `horizon`."""
    ends = np.full((len(problem.owner), 1), 1 / horizon)
    moves = sparse.hstack([problem.moves[:, :-1], sparse.csr_array(ends)], "csr")
    return replace(problem, moves=moves).merged()
