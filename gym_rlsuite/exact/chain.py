"""The Markov chain that a policy makes of an MDP, laid out for stepping it forward."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.exact.bellman import BackupTable, outcomes, table_of
from gym_rlsuite.exact.policies import Choices
from gym_rlsuite.jit import compiled
from gym_rlsuite.mdp import FiniteMDP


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
