"""SARSA (Rummery and Niranjan 1994)."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.tabular.agent import TabularTD
from rlsuite_agents.td.exploration import Explorer, Mask


@kernel_methods
class SarsaRule(NamedTuple):
    def look_ahead(self, q: np.ndarray, mask: Mask, explorer: Explorer) -> tuple[float, int]:
        next_action = explorer.choose(q, mask)
        return q[next_action], next_action

    def follows(self, q: np.ndarray, mask: Mask, action: int) -> bool:
        return True


class SARSA(TabularTD):
    """Q(s, a) moves towards r + gamma * Q(s', a'), where a' is the action then played."""

    rule = SarsaRule()
