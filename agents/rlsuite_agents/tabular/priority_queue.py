"""A binary heap of numbered items, whose priorities can be raised in place."""

from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.memory import Memory


@kernel_methods
class PriorityQueue(NamedTuple):
    """Places count from 1, so that the children of place k are 2k and 2k + 1."""

    size: np.ndarray
    items: np.ndarray  # by place
    priorities: np.ndarray  # by place
    places: np.ndarray  # by item; 0 if it is not queued

    @classmethod
    def create(cls, memory: Memory, n_items: int) -> "PriorityQueue":
        return cls(
            memory.array("queue_size", (1,), np.int64),
            memory.array("queue_items", (n_items + 1,), np.int32),
            memory.array("queue_priorities", (n_items + 1,), np.float64),
            memory.array("queue_places", (n_items,), np.int32),
        )

    def push(self, item: int, priority: float) -> None:
        """An item that is already queued keeps the higher of its two priorities."""
        place = np.int64(self.places[item])
        if place == 0:
            self.size[0] += 1
            place = self.size[0]
        elif self.priorities[place] >= priority:
            return
        while place > 1 and self.priorities[place // 2] < priority:
            self.put(place, self.items[place // 2], self.priorities[place // 2])
            place //= 2
        self.put(place, item, priority)

    def pop(self) -> int:
        """The item of the highest priority."""
        top, size, place = self.items[1], self.size[0] - 1, 1
        item, priority = self.items[size + 1], self.priorities[size + 1]
        while 2 * place <= size:
            child = 2 * place
            child += child < size and self.priorities[child + 1] > self.priorities[child]
            if self.priorities[child] <= priority:
                break
            self.put(place, self.items[child], self.priorities[child])
            place = child
        self.put(place, item, priority)
        self.size[0], self.places[top] = size, 0
        return top

    def put(self, place: Any, item: int, priority: float) -> None:
        self.items[place], self.priorities[place], self.places[item] = item, priority, place
