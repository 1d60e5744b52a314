"""Proved values for any problem: the graph first, then floats, then more digits."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gym_rlsuite.exact import decimals, graph, iteration
from gym_rlsuite.exact.linear import IllConditioned, LinearSystem
from gym_rlsuite.exact.problem import Bounds, Problem
from gym_rlsuite.exact.reduction import Reduction

TOLERANCE = 1e-10
RELATIVE_TOLERANCE = 1e-11
NEGLIGIBLE = 1e-200


class Optimum(NamedTuple):
    values: np.ndarray  # by node, without the end
    pairs: np.ndarray  # origins of optimal pairs: any policy of them that ends or rests is optimal
    resting: np.ndarray  # origins of the pairs that stay in an idle loop, where that is optimal
    is_shaped: bool  # if so, only evaluating a policy proves that the values can be earned


def optimum_of(
    problem: Problem, tolerance: float = TOLERANCE, start: int | None = None, *, slow: bool = True
) -> Optimum:
    """Values within `tolerance`, or a `ValueError`. Without `slow`, only floats are tried."""
    reduction = Reduction(problem, start)
    values, policy = _solve(reduction, tolerance, slow)
    pairs = np.concatenate([*reduction.free, reduction.problem.origin[policy]])
    stopping = ~pairs[pairs < 0]
    idle_nodes = problem.owner[np.searchsorted(problem.origin, reduction.idle)]
    is_resting = np.isin(reduction.loop[idle_nodes], reduction.loop[stopping])
    resting = reduction.idle[is_resting]
    return Optimum(reduction.values(values), pairs[pairs >= 0], resting, reduction.is_shaped)


def _allowed_error(chain: Problem, values: np.ndarray, unit: np.ndarray | float) -> np.ndarray:
    """`unit`, plus a share of the terms that add up to each value, since they may cancel."""
    terms = np.abs(chain.reward) + chain.moves @ np.append(np.abs(values), 0)
    return unit + RELATIVE_TOLERANCE * terms / chain.leaving + NEGLIGIBLE


def _solve(reduction: Reduction, tolerance: float, slow: bool) -> tuple[np.ndarray, np.ndarray]:
    problem = reduction.problem
    if problem.n_nodes == 0:
        return np.empty(0), np.empty(0, int)
    known = "No bounds were found"
    for (lower, upper, size), policy in _attempts(problem, tolerance, slow):
        with np.errstate(invalid="ignore", over="ignore"):  # values can be beyond any float
            allowed = _allowed_error(problem.only(policy), lower, tolerance * np.minimum(size, 1))
            excess = np.where(lower == upper, 0, upper - lower - allowed)
        if (excess <= 0).all():
            return _simplest_between(lower, upper), policy
        state = (reduction.node == excess.argmax()).argmax()
        low, high = (float(reduction.values(bound)[state]) for bound in (lower, upper))
        known = f"The value of state {state} is between {low} and {high}"
    if not slow:
        raise IllConditioned
    raise decimals.refusal(known)


def _attempts(
    problem: Problem, tolerance: float, slow: bool
) -> Iterator[tuple[Bounds, np.ndarray]]:
    """Bounds and a policy that earns the lower one, by ever slower methods."""
    has_choices = len(problem.owner) > problem.n_nodes
    policy = iteration.first_policy(problem) if has_choices else np.arange(problem.n_nodes)
    if has_choices:
        for share in np.clip(tolerance, 1e-11, 1e-6) * np.array([1e-4, 1e-6, 1e-9]):
            found = None
            with suppress(IllConditioned):  # the last policy that floats could evaluate may do
                for found in iteration.steps(problem, policy, -share):
                    policy = found.policy
            with suppress(IllConditioned):
                if found is not None:
                    yield iteration.optimum_bounds(problem, found, 10 * share), policy
    else:
        with suppress(IllConditioned):
            yield iteration.policy_bounds(LinearSystem(problem)), policy
    work = decimals.Work()
    for digits in decimals.DIGITS if slow else ():
        with suppress(IllConditioned):
            if has_choices:
                bounds, policy = decimals.optimum_bounds(problem, policy, digits, work)
            else:
                bounds = decimals.policy_bounds(problem, digits, work)
            yield bounds, policy


def _simplest_between(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The lower bound, which a policy earns, unless a short binary fraction such as -13 fits."""
    with np.errstate(over="ignore"):
        short = lower.astype(np.float32).astype(float)
    short[(lower <= 0) & (upper >= 0)] = 0
    return np.where((lower <= short) & (short <= upper), short, lower)


def quickest_pairs(problem: Problem, pairs: np.ndarray, resting: np.ndarray) -> np.ndarray:
    """The origin of a pair for each node from which `pairs` surely end or reach a `resting` node.

    They take the fewest steps, as far as floats can count them. An end is preferred to rest.
    """
    ending = graph.safe_pairs(problem, pairs)
    can_end = graph.owners(problem, ending)
    part = problem.only(np.where(can_end[problem.owner], ending, pairs & ~resting[problem.owner]))
    part = part.with_stops(np.flatnonzero(resting & ~can_end))
    safe = graph.safe_pairs(part, graph.every_pair(part))
    part = part.only(safe).with_stops(np.flatnonzero(~graph.owners(part, safe)[:-1]))
    part = part.paying(np.full(len(part.owner), -1.0)).merged()
    policy = iteration.first_policy(part)
    with suppress(IllConditioned):
        for step in iteration.steps(part, policy, -1e-7):
            policy = step.policy
    return part.origin[policy][part.origin[policy] >= 0]
