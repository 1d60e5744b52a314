"""Policy iteration in floats, from below and from above until the two bounds meet.

That no action looks better proves little: a gain too small to see in one step can add up over
astronomically many. So the lower bound is what a policy earns, and the upper bound is a vector of
values on which, rounding included, no action gains at all.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gym_rlsuite.exact import graph
from gym_rlsuite.exact.linear import IllConditioned, LinearSystem, Values, advantages
from gym_rlsuite.exact.problem import Bounds, EndlessGain, Problem, renumbered
from gym_rlsuite.jit import compiled, unsigned

_MOST_STEPS = 200
_SWEEPS = 12  # between linear solves
_LEAST_SHARE = 1e-24  # of a value: well above what two floats lose to rounding
_CLEARLY = 1e-10  # so that rounding cannot make a loop seem to gain


class Step(NamedTuple):
    policy: np.ndarray
    system: LinearSystem
    values: Values  # with the bonus


def steps(
    problem: Problem, policy: np.ndarray, share: float, system: LinearSystem | None = None
) -> Iterator[Step]:
    """Policy iteration with a bonus for each move, of `share` of the values' size.

    A negative bonus keeps policies from taking astronomically long. With a positive one, the
    values of a stable policy are an upper bound on the optimum. `system` is that of `policy`.
    """
    seen = set()
    for _ in range(_MOST_STEPS):
        if share > 0 and hash(policy.tobytes()) in seen:
            share *= 10  # tied actions take turns while a neighbour's rounding exceeds the bonus
        seen.add(hash(policy.tobytes()))
        system = system or LinearSystem(problem.only(policy))
        bonus = np.sign(share) * system.slack(problem, abs(share))
        values = system.solve(bonus[policy])
        advantage, rounding = advantages(problem, values)
        gain = advantage + rounding if share > 0 else advantage + 2 * bonus
        yield Step(policy, system, values)
        if (gain <= 0).all():
            return
        clear_gain = advantage + bonus - np.abs(bonus) / 4
        clear_gain[policy] = 0
        policy, last, system = _looking_ahead(problem, policy, clear_gain), policy, None
        if np.array_equal(policy, last):
            break
        if not graph.always_ends(problem, policy):
            raise EndlessGain if share < 0 else IllConditioned
    raise IllConditioned


def last_of(taken: Iterator[Step]) -> Step:
    return deque(taken, maxlen=1)[0]


def first_policy(problem: Problem) -> np.ndarray:
    """A policy that ends, and soon: one that merely may get nearer can take astronomically long."""
    the_end = graph.the_end(problem)
    _, policy = graph.lead_to(problem, graph.every_pair(problem), the_end)
    prize = problem.moves @ the_end.astype(float)
    if problem.reward.min() >= 0:  # every policy ends, so it may as well head for the rewards
        prize = problem.reward
    return _looking_ahead(problem, policy, prize, 0.98)


def _looking_ahead(
    problem: Problem, policy: np.ndarray, advantage: np.ndarray, gamma: float = 1.0
) -> np.ndarray:
    moves, improved = problem.moves, policy.copy()
    arrays = problem.first_pair, moves.indptr, moves.indices, moves.data, problem.leaving / gamma
    _sweep_gains(arrays, advantage, np.zeros(problem.n_nodes + 1), improved)
    return improved


@compiled
def _sweep_gains(
    arrays: tuple[np.ndarray, ...], advantage: np.ndarray, gains: np.ndarray, policy: np.ndarray
) -> None:
    """Value iteration on what can be gained over a policy. It saves most of the linear solves."""
    first_pair, offsets, target, probability, leaving = arrays
    for sweep in range(_SWEEPS):
        for index in range(len(policy)):
            node = index if sweep % 2 else len(policy) - 1 - index
            best, choice = gains[node] * (1 + _CLEARLY), -1
            for pair in range(unsigned(first_pair[node]), unsigned(first_pair[node + 1])):
                gain = advantage[pair]
                for move in range(unsigned(offsets[pair]), unsigned(offsets[pair + 1])):
                    gain += probability[move] * gains[unsigned(target[move])]
                if gain > best * leaving[pair] and leaving[pair] > 0:
                    best, choice = gain / leaving[pair], pair
            if choice >= 0:
                gains[node], policy[node] = best * (1 - _CLEARLY), choice


def policy_bounds(system: LinearSystem) -> Bounds:
    slack = system.slack(system.chain, _LEAST_SHARE)
    return Bounds(system.solve(-slack).high[:-1], system.solve(slack).high[:-1], system.size)


def optimum_bounds(problem: Problem, found: Step, flatness: float) -> Bounds:
    """What the policy `found` earns, and values that no policy beats."""
    slack = found.system.slack(found.system.chain, _LEAST_SHARE)
    lower = found.system.solve(-slack)
    node, relaxed, policy = _levelled(problem, found, lower, flatness)
    known = found.system if relaxed is problem else None
    best = last_of(steps(relaxed, policy, max(flatness / 1e4, _LEAST_SHARE), known))
    size = np.maximum(found.system.size, best.system.size[node[:-1]])
    return Bounds(lower.high[:-1], best.values.high[node[:-1]], size)


def _levelled(
    problem: Problem, found: Step, values: Values, flatness: float
) -> tuple[np.ndarray, Problem, np.ndarray]:
    """Merge neighbours of almost equal value, among which a policy could linger too long.

    That lets the agent move freely among them, so it can only raise the optimum. Returns the new
    nodes, the new problem, and a policy for it.
    """
    source, target = problem.owner[problem.move_pair], problem.moves.indices
    rise = (values.high[target] - values.high[source]) + (values.low[target] - values.low[source])
    is_level = np.abs(rise) <= flatness * found.system.size[source]
    is_level &= (problem.reward == 0)[problem.move_pair] & (target != problem.n_nodes)
    if not is_level.any():
        return np.arange(problem.n_nodes + 1), problem, found.policy
    edges = np.ones(is_level.sum()), (source[is_level], target[is_level])
    level = sparse.csr_array(edges, (problem.n_nodes + 1,) * 2)
    node = renumbered(csgraph.connected_components(level, directed=False)[1])
    relaxed = problem.merged(node)
    looped = renumbered(graph.end_components(relaxed, relaxed.reward == 0)[1])
    node, relaxed = looped[node], relaxed.merged(looped)
    # Each merged node acts as its member that is soonest to finish, so the policy still ends.
    by_time = np.argsort(found.system.totals(found.system.chain.leaving))
    soonest = by_time[np.unique(node[by_time], return_index=True)[1]]
    policy = np.flatnonzero(np.isin(relaxed.origin, problem.origin[found.policy[soonest]]))
    if len(policy) < relaxed.n_nodes:
        raise IllConditioned
    return node, relaxed, policy
