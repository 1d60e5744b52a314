"""Step sizes that fall with visits, for one-hot features, which are a table."""

from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.td.values import Values

VISIT_SCALE = 50.0


@kernel_methods
class Counted(NamedTuple):
    """`Values` with one active feature."""

    values: Values
    weights: np.ndarray
    visits: np.ndarray

    def remember(self, slot: int, observation: Any, mask: np.ndarray | None) -> bool:
        return self.values.remember(slot, observation, mask)

    def at(self, slot: int) -> np.ndarray:
        return self.values.at(slot)

    def n_active(self, slot: int) -> int:
        return 1

    def feature(self, slot: int, k: int) -> tuple[int, float]:
        return self.values.feature(slot, k)

    def visit(self, slot: int, action: int) -> float:
        self.visits[self.values.feature(slot, 0)[0], action] += 1
        return 1.0

    def step_size(self, index: int, action: int) -> float:
        return VISIT_SCALE / (VISIT_SCALE - 1 + self.visits[index, action])
