"""What follows from a problem's graph alone, whatever the sizes of its probabilities.

The algorithms are those of Baier and Katoen, *Principles of Model Checking*, section 10.6. Sets
of pairs and of nodes are masks, and a mask of nodes includes the end.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gym_rlsuite.exact.problem import Problem
from gym_rlsuite.jit import compiled

NO_PAIR = -1


def owners(problem: Problem, pairs: np.ndarray) -> np.ndarray:
    """The nodes that have any of `pairs`."""
    return np.bincount(problem.owner[pairs], minlength=problem.n_nodes + 1) > 0


def the_end(problem: Problem) -> np.ndarray:
    return np.arange(problem.n_nodes + 1) == problem.n_nodes


def every_pair(problem: Problem) -> np.ndarray:
    return np.ones(len(problem.owner), bool)


def reachable(problem: Problem, node: int) -> np.ndarray:
    """The nodes that some policy may reach from `node`."""
    found = csgraph.breadth_first_order(_edges(problem), node, return_predecessors=False)
    return np.bincount(found, minlength=problem.n_nodes + 1) > 0


def closed(problem: Problem, pairs: np.ndarray) -> np.ndarray:
    """The largest subset of `pairs` that leads only to the end and to nodes with a pair in it."""
    kept, incoming = pairs.copy(), problem.incoming
    counts = np.bincount(problem.owner[pairs], minlength=problem.n_nodes + 1)
    _prune(incoming.indptr, incoming.indices, problem.owner, kept, counts, np.empty_like(counts))
    return kept


def lead_to(
    problem: Problem, pairs: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes from which `pairs` may lead to `targets`, and for each a pair that leads nearer."""
    reached, incoming = targets.copy(), problem.incoming
    policy, queue = np.full((2, problem.n_nodes + 1), NO_PAIR)
    _search_back(incoming.indptr, incoming.indices, problem.owner, pairs, reached, policy, queue)
    return reached, policy[:-1]


def always_ends(problem: Problem, policy: np.ndarray) -> bool:
    pairs = np.bincount(policy, minlength=len(problem.owner)) > 0
    return bool(lead_to(problem, pairs, the_end(problem))[0].all())


def safe_pairs(problem: Problem, pairs: np.ndarray) -> np.ndarray:
    """Those of `pairs` after which a policy of such pairs can end the episode for certain."""
    safe = pairs
    while True:
        may_end, _ = lead_to(problem, safe, the_end(problem))
        narrower = safe if may_end.all() else closed(problem, safe & may_end[problem.owner])
        if np.array_equal(narrower, safe):
            return safe
        safe = narrower


def end_components(problem: Problem, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The maximal end components: sets of nodes that `pairs` can tour for ever, called loops here.

    Returns the pairs that stay within one, and a label by node. Other nodes have a label each.
    """
    pairs = pairs & ~problem.may_enter(the_end(problem))
    while (pairs := closed(problem, pairs)).any():
        part = problem.only(pairs)
        _, label = csgraph.connected_components(_edges(part), connection="strong")
        crossing = part.move_pair[label[part.owner][part.move_pair] != label[part.moves.indices]]
        if len(crossing) == 0:
            return pairs, label
        pairs[np.flatnonzero(pairs)[crossing]] = False
    return pairs, np.arange(problem.n_nodes + 1)


def _edges(problem: Problem) -> sparse.csr_array:
    moves, size = problem.moves, problem.n_nodes + 1
    offsets = moves.indptr[np.append(problem.first_pair, len(problem.owner))]
    edges = sparse.csr_array((moves.data, moves.indices, offsets), (size, size), copy=True)
    edges.sum_duplicates()  # SciPy's search for components can hang on repeated edges
    return edges


@compiled
def _prune(
    offsets: np.ndarray,
    incoming: np.ndarray,
    owner: np.ndarray,
    kept: np.ndarray,
    counts: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Drop each pair that may lead to a node that has none left."""
    height = 0
    for node in range(len(counts) - 1):
        if counts[node] == 0:
            stack[height] = node
            height += 1
    while height:
        height -= 1
        node = stack[height]
        for pair in incoming[offsets[node] : offsets[node + 1]]:
            if kept[pair]:
                kept[pair] = False
                counts[owner[pair]] -= 1
                if counts[owner[pair]] == 0:
                    stack[height] = owner[pair]
                    height += 1


@compiled
def _search_back(
    offsets: np.ndarray,
    incoming: np.ndarray,
    owner: np.ndarray,
    pairs: np.ndarray,
    reached: np.ndarray,
    policy: np.ndarray,
    queue: np.ndarray,
) -> None:
    """Breadth first, against the moves."""
    done, count = 0, 0
    for node in range(len(reached)):
        if reached[node]:
            queue[count] = node
            count += 1
    while done < count:
        node = queue[done]
        done += 1
        for pair in incoming[offsets[node] : offsets[node + 1]]:
            if pairs[pair] and not reached[owner[pair]]:
                reached[owner[pair]], policy[owner[pair]] = True, pair
                queue[count] = owner[pair]
                count += 1
