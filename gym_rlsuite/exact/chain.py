"""The Markov chain that a policy makes of an MDP, and how often it visits each state."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.exact.bellman import BackupTable, outcomes, table_of
from gym_rlsuite.exact.policies import Choices
from gym_rlsuite.jit import compiled, kernel
from gym_rlsuite.mdp import FiniteMDP

_BLOCK = 24  # steps between looks at the remainder; loops whose length divides it look steady
_NEGLIGIBLE = 1e-10  # share of all visits


class PolicyChain(NamedTuple):
    """Only what the policy can reach. Node 0 is a restart, takes no time, and has no edges here.

    It leads to nodes 1, 2, ... with the probabilities in `start`.
    """

    start: np.ndarray
    state: np.ndarray  # these four by node
    reward: np.ndarray
    ending: np.ndarray
    success: np.ndarray
    source: np.ndarray  # these three by edge
    target: np.ndarray
    probability: np.ndarray


def chain_of(mdp: FiniteMDP, choices: Choices) -> PolicyChain:
    table, most_nodes, most_edges = table_of(mdp), mdp.n_states + 1, len(mdp.probability)
    by_node = np.empty(most_nodes, np.int64), *np.empty((3, most_nodes))
    by_edge = *np.empty((2, most_edges), np.uint32), np.empty(most_edges)
    room = PolicyChain(table.start_probability, *by_node, *by_edge)
    node_of = np.zeros(most_nodes, np.uint32)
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
    n_states = len(table.reward)
    chain.reward[0] = chain.ending[0] = chain.success[0] = 0.0
    node, n_nodes, n_edges = 1, 1, 0
    for state in table.start_states:
        chain.state[n_nodes], node_of[state] = state, n_nodes
        n_nodes += 1
    while node < n_nodes:
        state = chain.state[node]
        reward = ending = success = 0.0
        for choice in range(choices.actions.shape[1]):
            for outcome in outcomes(table, state, choices.actions[state, choice]):
                probability = choices.weights[state, choice] * table.probability[outcome]
                target = table.target[outcome]
                reward += probability * rewards[outcome]
                if target > n_states:
                    ending += probability
                    success += probability * successes[outcome]
                elif probability > 0:
                    if target < n_states and node_of[target] == 0:
                        chain.state[n_nodes], node_of[target] = target, n_nodes
                        n_nodes += 1
                    chain.source[n_edges], chain.target[n_edges] = node, node_of[target]
                    chain.probability[n_edges] = probability
                    n_edges += 1
        chain.reward[node], chain.ending[node], chain.success[node] = reward, ending, success
        node += 1
    return n_nodes, n_edges


def timed_visits(chain: PolicyChain, gamma: float, time_limit: int) -> np.ndarray:
    """Each node's expected visits within `time_limit` steps, discounted."""
    if gamma < 1:
        chain = chain._replace(probability=gamma * chain.probability)
    visits = np.zeros(len(chain.state))
    _count_visits(chain, time_limit, visits, np.zeros((5, len(visits))))
    return visits


@compiled
def _count_visits(
    chain: PolicyChain, time_limit: int, visits: np.ndarray, scratch: np.ndarray
) -> None:
    now, following = scratch[0], scratch[1]
    block, previous, earlier = scratch[2], scratch[3], scratch[4]
    now[0] = 1.0
    n_blocks = (time_limit + _BLOCK - 1) // _BLOCK
    for index in range(n_blocks):
        block, previous, earlier = earlier, block, previous
        for node in range(len(block)):
            block[node] = 0.0
        # The odd steps come first, so that the rest is whole blocks.
        for _ in range(_BLOCK if index else time_limit - (n_blocks - 1) * _BLOCK):
            _step(chain, now, following, block)
            now, following = following, now
        total, mass = 0.0, 0.0
        for node in range(len(block)):
            visits[node] += block[node]
            total += visits[node]
            mass += now[node]
            now[node] *= now[node] > 1e-200  # denormal numbers are slow
        left = n_blocks - 1 - index
        if mass * left * _BLOCK <= _NEGLIGIBLE * total:
            return
        if index > 2 and _add_steady_rest(earlier, previous, block, left, total, visits):
            return


@kernel
def _step(chain: PolicyChain, now: np.ndarray, following: np.ndarray, visits: np.ndarray) -> None:
    for index in range(len(chain.start)):
        now[index + 1] += now[0] * chain.start[index]
    now[0] = 0.0
    for node in range(len(now)):
        visits[node] += now[node]
        following[node] = 0.0
    for edge in range(len(chain.source)):
        following[chain.target[edge]] += chain.probability[edge] * now[chain.source[edge]]


@kernel
def _add_steady_rest(
    earlier: np.ndarray,
    previous: np.ndarray,
    block: np.ndarray,
    left: int,
    total: float,
    visits: np.ndarray,
) -> bool:
    """Add the `left` blocks to come, if from block to block the change only shrinks by a factor.

    So it does once a policy is stuck, or leaks slowly towards its end. No step magnifies a misfit,
    so the misfit of the last three blocks bounds the error of all the rest.
    """
    overlap, size, mass = 0.0, 1e-300, 0.0
    for node in range(len(block)):
        before = previous[node] - earlier[node]
        overlap += before * (block[node] - previous[node])
        size += before * before
        mass += block[node]
    factor, misfit = min(max(overlap / size, 0.0), 1.0), 0.0
    for node in range(len(block)):
        misfit += abs(block[node] - previous[node] - factor * (previous[node] - earlier[node]))
    reach = min(left, 1 / (1 - factor))
    if misfit * reach * left * (left + 1.0) / 2 > _NEGLIGIBLE * (total + mass * reach):
        return False
    drift, all_drift = 0.0, 0.0
    for _ in range(left):
        drift = factor * (1 + drift)
        all_drift += drift
    for node in range(len(block)):
        visits[node] += max(left * block[node] + all_drift * (block[node] - previous[node]), 0.0)
    return True
