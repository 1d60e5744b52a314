"""Upper-confidence-bound action selection (Sutton and Barto 2018, section 2.7), state by state."""

import math
from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.jit import compiled, kernel_methods
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.td.exploration import ANY_VALUE, EpsilonGreedy, Mask


@kernel_methods
class UpperBound(NamedTuple):
    """The action with most Q + c sqrt(ln t / visits), at the state's t-th visit. Untried first."""

    visits: np.ndarray
    row: np.ndarray  # of the state in question, which `RowTracker` keeps up to date
    scratch: np.ndarray

    def bounds(self, q: np.ndarray, c: float) -> np.ndarray:
        visits, time = self.visits[self.row[0]], 1
        for count in visits:
            time += count
        log_time = math.log(time)
        for action in range(len(q)):
            bonus = c * math.sqrt(log_time / visits[action]) if visits[action] else math.inf
            self.scratch[action] = q[action] + bonus if q[action] >= ANY_VALUE else -math.inf
        return self.scratch

    def fill(self, q: np.ndarray, mask: Mask, c: float, out: np.ndarray) -> None:
        EpsilonGreedy().fill(self.bounds(q, c), mask, 0.0, out)

    def sample(self, q: np.ndarray, mask: Mask, c: float, draw: float, scratch: np.ndarray) -> int:
        return EpsilonGreedy().sample(self.bounds(q, c), mask, 0.0, draw, scratch)


@kernel_methods
class RowTracker(NamedTuple):
    """Wraps a tabular learner, and tells `UpperBound` the state in which it is about to choose."""

    learner: Learner
    row: np.ndarray

    def start(self, env: int, observation: Any, mask: Mask) -> int:
        self.row[0] = observation
        return self.learner.start(env, observation, mask)

    def step(
        self,
        env: int,
        reward: float,
        observation: Any,
        mask: Mask,
        terminated: bool,
        truncated: bool,
    ) -> int:
        self.row[0] = observation
        return self.learner.step(env, reward, observation, mask, terminated, truncated)


@compiled
def fill_by_row(
    strategy: UpperBound, rows: np.ndarray, q: np.ndarray, c: float, out: np.ndarray
) -> None:
    """Probabilities for a batch of action values, in which masked actions are minus infinity."""
    for k in range(len(q)):
        strategy.row[0] = rows[k]
        strategy.fill(q[k], None, c, out[k])
