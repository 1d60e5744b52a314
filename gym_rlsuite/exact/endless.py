"""A policy's visits and return when no time limit cuts its episodes short."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from gym_rlsuite.exact.chain import PolicyChain


def endless_visits(chain: PolicyChain, gamma: float) -> tuple[np.ndarray, float]:
    """Each node's expected visits, discounted, and the return. Either may be infinite."""
    moves = _moves(chain, gamma)
    loops = _loops(chain, moves) if gamma == 1 else np.full(len(chain.state), -1)
    passing = loops < 0
    # Cutting the ways out of loops counts each entry into one as a single visit.
    visits = _visits_from_first(sparse.diags_array(passing.astype(float)) @ moves)
    if gamma == 1 and not abs(visits @ np.where(passing, chain.ending, 1) - 1) < 1e-6:
        raise _too_long()
    total = float(visits[passing] @ chain.reward[passing])
    paying = np.unique(loops[~passing & (chain.reward != 0)])
    signs = {_sign_of_gain(moves, chain.reward, np.flatnonzero(loops == loop)) for loop in paying}
    if signs not in (set(), {1}, {-1}):
        raise ValueError(
            "This policy has no return: it never finishes, and its gains and losses never settle. "
            "Use a gamma below 1, or a time limit"
        )
    visits[~passing] = np.inf
    return visits, signs.pop() * np.inf if signs else total


def _moves(chain: PolicyChain, gamma: float) -> sparse.csr_array:
    starts = np.arange(1, len(chain.start) + 1)
    edges = np.append(chain.source, 0 * starts), np.append(chain.target, starts)
    weights = np.append(gamma * chain.probability, chain.start)
    return sparse.csr_array((weights, edges), (len(chain.state),) * 2)


def _loops(chain: PolicyChain, moves: sparse.csr_array) -> np.ndarray:
    """For each node, the number of the set that it can never leave, or -1."""
    _, component = connected_components(moves, connection="strong")
    source, target = component[np.array(moves.tocoo().coords)]
    leaking = np.append(source[source != target], component[chain.ending > 0])
    return np.where(np.isin(component, leaking), -1, component)


def _visits_from_first(moves: sparse.csr_array) -> np.ndarray:
    size = moves.shape[0]
    try:
        return splu((sparse.eye_array(size) - moves.T).tocsc()).solve(np.eye(1, size)[0])
    except RuntimeError:  # singular: the chance of an end was lost in rounding
        raise _too_long() from None


def _sign_of_gain(moves: sparse.csr_array, reward: np.ndarray, loop: np.ndarray) -> int:
    """Whether a lap of `loop`, from its first node back to it, gains or loses on average."""
    earned = reward[loop]
    if earned.min() < 0 < earned.max():
        unfinished = sparse.diags_array((loop != loop[0]).astype(float))
        earned = earned * _visits_from_first(moves[loop][:, loop] @ unfinished)
    return int(np.sign(round(earned.sum() / np.abs(earned).sum(), 9)))


def _too_long() -> ValueError:
    return ValueError(
        "This policy finishes too rarely for floats to count its steps. "
        "Use a gamma below 1, or a time limit"
    )
