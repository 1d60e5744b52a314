"""Expected SARSA (van Seijen, van Hasselt, Whiteson and Wiering 2009)."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.tabular.agent import TabularTD
from rlsuite_agents.td.exploration import Explorer, Mask
from rlsuite_agents.td.learner import UNDECIDED


@kernel_methods
class ExpectedSarsaRule(NamedTuple):
    def look_ahead(self, q: np.ndarray, mask: Mask, explorer: Explorer) -> tuple[float, int]:
        return explorer.expectation(q, mask), UNDECIDED

    def follows(self, q: np.ndarray, mask: Mask, action: int) -> bool:
        return True


class ExpectedSARSA(TabularTD):
    """Q(s, a) moves towards r + gamma * the mean of Q(s', .) under the exploring policy."""

    rule = ExpectedSarsaRule()
