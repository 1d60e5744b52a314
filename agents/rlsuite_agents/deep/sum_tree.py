"""Priorities in a binary tree, to draw in proportion to them in logarithmic time."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from gym_rlsuite.jit.extensions import prefetch

_SUM, _INVERSE = 0, 1


@kernel_methods
class SumTree(NamedTuple):
    """Node 1 is the root, and node n has the children 2n and 2n + 1.

    A node holds its leaves' sum and their largest reciprocal, so an empty tree is all zeros. Both
    are worked out afresh from the children: adding differences would leave rounding errors behind.
    """

    nodes: np.ndarray

    @classmethod
    def create(cls, capacity: int) -> "SumTree":
        return cls(np.zeros((2 << (capacity - 1).bit_length(), 2)))

    def total(self) -> float:
        return self.nodes[1, _SUM]

    def smallest(self) -> float:
        """Among the slots that are filled."""
        return 1 / self.nodes[1, _INVERSE]

    def priorities(self) -> np.ndarray:
        """A view, by slot."""
        return self.nodes[len(self.nodes) // 2 :, _SUM]

    def put(self, slot: int, priority: float) -> None:
        """A priority of 0 empties the slot."""
        nodes, node = self.nodes, len(self.nodes) // 2 + slot
        total, inverse = priority, 1 / priority if priority > 0 else 0.0
        while node > 0:
            nodes[node, _SUM], nodes[node, _INVERSE] = total, inverse
            total, inverse = total + nodes[node ^ 1, _SUM], max(inverse, nodes[node ^ 1, _INVERSE])
            node >>= 1

    def find(self, masses: np.ndarray, slots: np.ndarray) -> None:
        """The filled slot at which the running sum passes each mass. It uses up `masses`."""
        nodes, leaves = self.nodes, len(self.nodes) // 2
        for k in range(len(slots)):
            slots[k] = 1
        # All go down a level together, so that their cache misses overlap.
        while slots[0] < leaves:
            for k in range(len(slots)):
                left = 2 * slots[k]
                goes_right = (masses[k] >= nodes[left, _SUM]) & (nodes[left + 1, _SUM] > 0)
                masses[k] -= goes_right * nodes[left, _SUM]
                slots[k] = left + goes_right
                prefetch(nodes[min(2 * slots[k], len(nodes) - 1)], 0)
        for k in range(len(slots)):
            slots[k] -= leaves
