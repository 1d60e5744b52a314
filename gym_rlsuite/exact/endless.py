"""A policy's visits and return when no time limit cuts its episodes short."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from gym_rlsuite.exact.chain import PolicyChain, discounted


def endless_visits(chain: PolicyChain, gamma: float) -> tuple[np.ndarray, float]:
    """Each node's expected visits, discounted, and the return. Either may be infinite."""
    moves = _moves(discounted(chain, gamma))
    reward, ending = np.append(0, chain.reward), np.append(0, chain.ending)
    loops = _loops(moves, ending) if gamma == 1 else np.full(len(reward), -1)
    passing = loops < 0
    # Cutting the moves within loops counts each entry into one as a single visit.
    visits = _visits_from_first(sparse.diags_array(passing.astype(float)) @ moves)
    if gamma == 1 and not abs(visits @ np.where(passing, ending, 1) - 1) < 1e-6:
        raise _too_long()
    total = float(visits[passing] @ reward[passing])
    signs = _signs_of_gain(moves, reward, loops)
    if signs not in (set(), {1}, {-1}):
        raise ValueError(
            "This policy has no return: it never finishes, and its gains and losses never settle. "
            "Use a gamma below 1, or a time limit"
        )
    visits[~passing] = np.inf
    return visits[1:], signs.pop() * np.inf if signs else total


def _moves(chain: PolicyChain) -> sparse.csr_array:
    """The chain's matrix, with one more node in front: a start, which takes no time."""
    nodes = np.arange(1, len(chain.state) + 1)
    starts = nodes[: len(chain.start)]
    parts = [
        (0 * starts, starts, chain.start),
        (nodes, 0 * nodes, chain.restart),
        (chain.parent + 1, nodes, chain.inflow),
        (chain.source + 1, chain.target + 1, chain.probability),
    ]
    source, target, probability = map(np.concatenate, zip(*parts, strict=True))
    moves = sparse.csr_array((probability, (source, target)), (len(nodes) + 1,) * 2)
    moves.eliminate_zeros()
    return moves


def _loops(moves: sparse.csr_array, ending: np.ndarray) -> np.ndarray:
    """For each node, the number of the set that it can never leave, or -1."""
    _, component = connected_components(moves, connection="strong")
    source, target = component[np.array(moves.tocoo().coords)]
    leaking = np.append(source[source != target], component[ending > 0])
    return np.where(np.isin(component, leaking), -1, component)


def _visits_from_first(moves: sparse.csr_array) -> np.ndarray:
    size = moves.shape[0]
    try:
        return splu((sparse.eye_array(size) - moves.T).tocsc()).solve(np.eye(1, size)[0])
    except RuntimeError:  # singular: the chance of an end was lost in rounding
        raise _too_long() from None


def _signs_of_gain(moves: sparse.csr_array, reward: np.ndarray, loops: np.ndarray) -> set[int]:
    """Whether a lap gains or loses on average, for all loops that have any reward."""
    gaining, losing = set(loops[reward > 0]) - {-1}, set(loops[reward < 0]) - {-1}
    signs = {sign for sign, some in [(1, gaining - losing), (-1, losing - gaining)] if some}
    for loop in gaining & losing:
        nodes = np.flatnonzero(loops == loop)
        until_back = moves[nodes][:, nodes] @ sparse.diags_array(1.0 * (nodes != nodes[0]))
        earned = reward[nodes] * _visits_from_first(until_back)
        signs.add(int(np.sign(round(earned.sum() / np.abs(earned).sum(), 9))))
    return signs


def _too_long() -> ValueError:
    return ValueError(
        "This policy finishes too rarely for floats to count its steps. "
        "Use a gamma below 1, or a time limit"
    )
