"""A policy's values and visits when no time limit cuts its episodes short."""

from contextlib import suppress

import numpy as np
from scipy import sparse

from gym_rlsuite.exact import decimals, graph
from gym_rlsuite.exact.bellman import BackupTable
from gym_rlsuite.exact.linear import IllConditioned, LinearSystem
from gym_rlsuite.exact.problem import Problem, problem_of, renumbered
from gym_rlsuite.exact.solver import optimum_of


def policy_chain(
    table: BackupTable, gamma: float, actions: np.ndarray, weights: np.ndarray
) -> Problem:
    """The problem with one pair for each node: the policy's mix of that state's actions."""
    problem, nodes = problem_of(table, gamma), np.arange(len(actions) + 1)
    state, column = np.nonzero(weights)
    origins = np.append(state * table.reward.shape[1] + actions[state, column], table.reward.size)
    pairs = np.searchsorted(problem.origin, origins)
    places = np.array([np.append(state, nodes[-1]), pairs], np.int32)
    entries = np.append(weights[state, column], 1), places
    mix = sparse.csr_array(entries, (len(nodes), len(problem.owner)))
    reward = mix @ problem.reward
    reward[np.abs(reward) <= 2 * np.spacing(mix @ np.abs(problem.reward))] = 0  # a fair bet
    moves = mix @ problem.moves
    moves.eliminate_zeros()
    return Problem(nodes, moves, reward, nodes)


def from_start(chain: Problem) -> Problem:
    """The chain in which each node that the start never reaches ends at once, and pays nothing."""
    is_reached = graph.reachable(chain, chain.n_nodes - 1)[:-1]
    cut = chain.only(is_reached).with_stops(np.flatnonzero(~is_reached))
    return Problem(cut.owner, cut.moves, cut.reward, chain.origin)


def chain_values(
    chain: Problem, *, slow: bool = True, unsettled: float | None = None
) -> np.ndarray:
    """The values by node, which are infinite where the chain may enter a loop that gains or loses.

    Where endless gains and losses cancel, the value is `unsettled`, or else a `ValueError`.
    """
    looping, label = graph.end_components(chain, graph.every_pair(chain))
    sign = _signs_of_gain(chain, looping, label)
    is_earning = np.append(looping, False) & np.isin(label, label[:-1][chain.reward != 0])
    rises, falls = (
        graph.lead_to(chain, graph.every_pair(chain), is_earning & (each * sign >= 0))[0][:-1]
        for each in (1, -1)
    )
    if unsettled is None and (rises & falls).any():
        raise ValueError(
            "This policy has no return: it never finishes, and its gains and losses never settle. "
            "Use a gamma below 1, or a time limit"
        )
    values = optimum_of(chain.only(~(rises | falls)), slow=slow).values
    return np.select([rises & falls, rises, falls], [unsettled or 0, np.inf, -np.inf], values)


def chain_visits(chain: Problem) -> np.ndarray:
    """By node, the expected visits from the start: infinite within a loop that is never left."""
    looping, _ = graph.end_components(chain, graph.every_pair(chain))
    visits = np.where(looping, np.inf, 0)
    if not looping[-1]:  # else the start itself is in a loop, and so is all that it reaches
        passing = chain.merged(renumbered(np.arange(len(looping) + 1), np.append(looping, True)))
        visits[~looping] = _visits(passing, passing.n_nodes - 1)
    return visits


def _visits(chain: Problem, node: int) -> np.ndarray:
    start = np.eye(1, chain.n_nodes, node)[0]
    with suppress(IllConditioned):
        return LinearSystem(chain).visits(start)
    return decimals.visits(chain, start)


def _signs_of_gain(chain: Problem, looping: np.ndarray, label: np.ndarray) -> np.ndarray:
    """By node, whether a lap of its loop gains or loses on average."""
    gains, loses = (
        np.isin(label, label[:-1][looping & (each * chain.reward > 0)]) for each in (1, -1)
    )
    sign = 1.0 * gains - loses
    for loop in np.unique(label[gains & loses]):
        # A lap goes from one node, here renamed the last, until the chain is back there.
        first, *others = np.flatnonzero(label == loop)
        node = np.full(len(label), len(others) + 1, np.int32)
        node[others] = np.arange(len(others))
        part = chain.only(np.array([*others, first]))
        shape = len(others) + 1, len(others) + 2
        moves = sparse.csr_array(
            (part.moves.data, node[part.moves.indices], part.moves.indptr), shape
        )
        lap = Problem(np.arange(shape[0]), moves, part.reward, part.origin).merged()
        earned = lap.reward * _visits(lap, len(others))
        sign[label == loop] = np.sign(round(earned.sum() / np.abs(earned).sum(), 9))
    return sign
