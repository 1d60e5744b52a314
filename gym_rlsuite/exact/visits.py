"""A policy's visits to each state within a time limit, by stepping its Markov chain forward."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.exact.bellman import BackupTable, outcomes, table_of
from gym_rlsuite.exact.policies import Choices
from gym_rlsuite.jit import compiled, kernel_with
from gym_rlsuite.mdp import FiniteMDP

_BLOCK = 24  # steps between looks at the remainder; loops whose length divides it look steady
_NEGLIGIBLE = 1e-10  # share of all visits, and of all that they earn

_summing_kernel = kernel_with(fastmath={"reassoc"})  # sums in any order can be vectorised


class PolicyChain(NamedTuple):
    """A node for each state that the policy can reach, the start states first.

    Most moves are restarts, or the first found into their node. Those are kept by node, where
    they take half the time to follow, and only the rest are listed as edges.
    """

    start: np.ndarray
    state: np.ndarray
    parent: np.ndarray  # the node that this one was found from,
    inflow: np.ndarray  # and the probability of that move
    restart: np.ndarray
    ending: np.ndarray
    success: np.ndarray
    reward: np.ndarray
    source: np.ndarray  # these three by edge
    target: np.ndarray
    probability: np.ndarray


def chain_of(mdp: FiniteMDP, choices: Choices) -> PolicyChain:
    table, most_edges = table_of(mdp), len(mdp.probability)
    by_node = *np.zeros((2, mdp.n_states), np.uint32), *np.zeros((5, mdp.n_states))
    by_edge = *np.empty((2, most_edges), np.uint32), np.empty(most_edges)
    room = PolicyChain(table.start_probability, *by_node, *by_edge)
    node_of = np.full(mdp.n_states, -1, np.int32)
    n_nodes, n_edges = _explore(table, mdp.reward, mdp.success, choices, node_of, room)
    used = [array[:n_nodes] for array in by_node] + [array[:n_edges] for array in by_edge]
    return PolicyChain(room.start, *used)


@compiled
def _explore(
    table: BackupTable,
    rewards: np.ndarray,
    successes: np.ndarray,
    choices: Choices,
    node_of: np.ndarray,
    chain: PolicyChain,
) -> tuple[int, int]:
    """Fill `chain` breadth first, and count its nodes and edges."""
    n_states = len(node_of)
    node, n_nodes, n_edges = 0, 0, 0
    for state in table.start_states:
        chain.state[n_nodes], node_of[state] = state, n_nodes
        n_nodes += 1
    while node < n_nodes:
        state = chain.state[node]
        for choice in range(choices.actions.shape[1]):
            for outcome in outcomes(table, state, choices.actions[state, choice]):
                probability = choices.weights[state, choice] * table.probability[outcome]
                if probability == 0:
                    continue
                target = table.target[outcome]
                chain.reward[node] += probability * rewards[outcome]
                if target > n_states:
                    chain.ending[node] += probability
                    chain.success[node] += probability * successes[outcome]
                elif target == n_states:
                    chain.restart[node] += probability
                elif node_of[target] < 0:
                    chain.state[n_nodes], node_of[target] = target, n_nodes
                    chain.parent[n_nodes], chain.inflow[n_nodes] = node, probability
                    n_nodes += 1
                else:
                    chain.source[n_edges], chain.target[n_edges] = node, node_of[target]
                    chain.probability[n_edges] = probability
                    n_edges += 1
        node += 1
    return n_nodes, n_edges


def discounted(chain: PolicyChain, gamma: float) -> PolicyChain:
    """The chain with each move `gamma` times as likely."""
    if gamma == 1:
        return chain
    moves = ("inflow", "restart", "probability")
    return chain._replace(**{name: gamma * getattr(chain, name) for name in moves})


def timed_visits(chain: PolicyChain, time_limit: int) -> np.ndarray:
    """Each node's expected visits within `time_limit` steps."""
    visits, scratch = np.zeros(len(chain.state)), np.zeros((5, len(chain.state)))
    scratch[0, : len(chain.start)] = chain.start
    _count_visits(chain, time_limit, visits, scratch)
    return visits


@compiled
def _count_visits(
    chain: PolicyChain, time_limit: int, visits: np.ndarray, scratch: np.ndarray
) -> None:
    now, following = scratch[0], scratch[1]
    block, previous, earlier = scratch[2], scratch[3], scratch[4]
    n_blocks = (time_limit + _BLOCK - 1) // _BLOCK
    for index in range(n_blocks):
        block, previous, earlier = earlier, block, previous
        for node in range(len(block)):
            block[node] = 0.0
            now[node] *= now[node] > 1e-200  # denormal numbers are slow
        # The odd steps come first, so that the rest is whole blocks.
        for _ in range(_BLOCK if index else time_limit - (n_blocks - 1) * _BLOCK):
            _step(chain, now, following, block)
            now, following = following, now
        for node in range(len(block)):
            visits[node] += block[node]
        left = n_blocks - 1 - index
        share = _negligible_share(chain, visits)
        if _sum(now) * left * _BLOCK <= share * _sum(visits):
            return
        if index > 2 and _add_steady_rest(earlier, previous, block, left, share, visits):
            return


@_summing_kernel
def _negligible_share(chain: PolicyChain, visits: np.ndarray) -> float:
    """Less where some reward is far above the usual, since a rare visit may then still count."""
    earned, largest = 1.0, 0.0
    for node in range(len(visits)):
        earned += visits[node] * abs(chain.reward[node])
        largest = max(largest, abs(chain.reward[node]))
    return _NEGLIGIBLE * earned / max(largest * _sum(visits), earned)


@_summing_kernel
def _sum(numbers: np.ndarray) -> float:
    total = 0.0
    for index in range(len(numbers)):
        total += numbers[index]
    return total


@_summing_kernel
def _step(chain: PolicyChain, now: np.ndarray, following: np.ndarray, visits: np.ndarray) -> None:
    restarting = 0.0
    for node in range(len(now)):
        visits[node] += now[node]
        restarting += chain.restart[node] * now[node]
    for node in range(len(now)):
        following[node] = chain.inflow[node] * now[chain.parent[node]]
    for node in range(len(chain.start)):
        following[node] += restarting * chain.start[node]
    for edge in range(len(chain.source)):
        following[chain.target[edge]] += chain.probability[edge] * now[chain.source[edge]]


@_summing_kernel
def _add_steady_rest(
    earlier: np.ndarray,
    previous: np.ndarray,
    block: np.ndarray,
    left: int,
    share: float,
    visits: np.ndarray,
) -> bool:
    """Add the `left` blocks to come, if from block to block the change only shrinks by a factor.

    So it does once a policy is stuck, or leaks slowly towards its end. No step magnifies a misfit,
    so the misfit of the last three blocks bounds the error of all the rest.
    """
    overlap, size = 0.0, 1e-300
    for node in range(len(block)):
        before = previous[node] - earlier[node]
        overlap += before * (block[node] - previous[node])
        size += before * before
    factor, misfit = min(max(overlap / size, 0.0), 1.0), 0.0
    for node in range(len(block)):
        misfit += abs(block[node] - previous[node] - factor * (previous[node] - earlier[node]))
    reach = min(left, 1 / (1 - factor))
    if misfit * reach * left * (left + 1.0) / 2 > share * (_sum(visits) + _sum(block) * reach):
        return False
    drift, all_drift = 0.0, 0.0
    for _ in range(left):
        drift = factor * (1 + drift)
        all_drift += drift
    for node in range(len(block)):
        visits[node] += max(left * block[node] + all_drift * (block[node] - previous[node]), 0.0)
    return True
