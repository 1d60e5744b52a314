"""Finding the nodes of a graph that no sequence of actions can tell apart (bisimulation)."""

import numpy as np

from gym_rlsuite.tabulation.graph import GOES_ON, Graph

_ROUNDING = 1e-14


def classes_of(graph: Graph) -> np.ndarray:
    """By node, the number of its class.

    Classes begin as the views and are split until that splits none. A node's signature is the
    mean, over its outcomes, of a random number for each action, reward, ending and next class.
    """
    classes = np.unique(graph.view, return_inverse=True)[1]
    if classes.max() + 1 == len(classes):
        return classes
    node, action = graph.sources()
    target, goes_on = np.asarray(graph.target), np.asarray(graph.kind) == GOES_ON
    reward = np.unique(graph.reward, return_inverse=True)[1]
    kind = 2 * np.asarray(graph.kind) + (np.asarray(graph.success) == 1)
    label = np.unique((reward * graph.n_actions + action) * 6 + kind, return_inverse=True)[1]
    generator, steady_rounds = np.random.default_rng(0), 0
    while steady_rounds < 3:  # signatures can come close by chance, but not three times
        following = target.copy()
        following[goes_on] = classes[target[goes_on]]
        numbers = (
            generator.random(label.max() + 1)[label]
            + generator.random(following.max() + 1)[following]
        )
        signature = np.bincount(node, graph.probability * (numbers % 1), len(classes))
        order = np.lexsort((signature, classes))
        is_new = np.diff(signature[order]) > _ROUNDING * graph.n_actions
        numbered = np.append(0, (is_new | (np.diff(classes[order]) > 0)).cumsum())
        steady_rounds = steady_rounds + 1 if numbered[-1] == classes.max() else 0
        classes[order] = numbered
    return classes
