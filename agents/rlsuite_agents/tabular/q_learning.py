"""Q-learning (Watkins 1989)."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.tabular.agent import TabularTD
from rlsuite_agents.td.exploration import Explorer, Mask, best_value
from rlsuite_agents.td.learner import UNDECIDED


@kernel_methods
class QLearningRule(NamedTuple):
    def look_ahead(self, q: np.ndarray, mask: Mask, explorer: Explorer) -> tuple[float, int]:
        return best_value(q, mask), UNDECIDED

    def follows(self, q: np.ndarray, mask: Mask, action: int) -> bool:
        return q[action] == best_value(q, mask)


class QLearning(TabularTD):
    """Q(s, a) moves towards r + gamma * max Q(s', .), whatever the agent does next.

    Traces and n-step returns end at an exploratory action, as in Watkins's Q(lambda).
    """

    rule = QLearningRule()
