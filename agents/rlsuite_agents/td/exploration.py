"""How action values become an action. Masked actions are never played, explored or valued."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from gym_rlsuite.jit import compiled, kernel, kernel_methods
from gym_rlsuite.streams import Stream
from rlsuite_agents.core.clock import Clock

Mask = np.ndarray | None

ANY_VALUE = float(np.finfo(np.float64).min)


@kernel
def larger(first: float, second: float) -> float:
    """One instruction, where `max` takes several in order to pass NaN on."""
    return first if first > second else second


@kernel
def allowed_value(q: np.ndarray, mask: Mask, action: int) -> float:
    if mask is None:
        return q[action]
    return q[action] if mask[action] else -math.inf


@kernel
def best_value(q: np.ndarray, mask: Mask) -> float:
    best = -math.inf
    for action in range(len(q)):
        best = larger(best, allowed_value(q, mask, action))
    return best


@kernel
def best_two(q: np.ndarray, mask: Mask) -> tuple[int, float, float]:
    """The first best action, its value, and the second best value."""
    best_action, best, runner_up = 0, allowed_value(q, mask, 0), -math.inf
    for action in range(1, len(q)):
        value = allowed_value(q, mask, action)
        best_action = action if value > best else best_action
        runner_up = larger(runner_up, best if best < value else value)
        best = larger(best, value)
    return best_action, best, runner_up


@kernel
def count_from(q: np.ndarray, mask: Mask, floor: float) -> int:
    """How many allowed actions are worth at least `floor`."""
    count = 0
    for action in range(len(q)):
        count += allowed_value(q, mask, action) >= floor
    return count


@kernel
def pick_from(q: np.ndarray, mask: Mask, floor: float, draw: float) -> int:
    """A random one of the allowed actions that are worth at least `floor`."""
    count = count_from(q, mask, floor)
    rank, chosen = min(int(draw * count), count - 1), 0
    # Counting the actions before the chosen one has no branch to mispredict.
    for action in range(len(q) - 1):
        rank -= allowed_value(q, mask, action) >= floor
        chosen += rank >= 0
    return chosen


@kernel
def draw_from(probabilities: np.ndarray, draw: float) -> int:
    """The action that a uniform `draw` picks."""
    chosen = 0
    for action in range(len(probabilities)):
        if probabilities[action] > 0 and draw >= 0:
            chosen, draw = action, draw - probabilities[action]
    return chosen


class Strategy(Protocol):
    """`level` is epsilon, the temperature or UCB's c."""

    def fill(self, q: np.ndarray, mask: Mask, level: float, out: np.ndarray, /) -> None:
        """Write each action's probability."""

    def sample(
        self, q: np.ndarray, mask: Mask, level: float, draw: float, scratch: np.ndarray, /
    ) -> int: ...


@kernel_methods
class EpsilonGreedy(NamedTuple):
    """With probability epsilon any action, otherwise a best one. Ties are split evenly."""

    def fill(self, q: np.ndarray, mask: Mask, epsilon: float, out: np.ndarray) -> None:
        best = best_value(q, mask)
        explored = epsilon / count_from(q, mask, ANY_VALUE)
        exploited = (1 - epsilon) / count_from(q, mask, best)
        for action in range(len(q)):
            value = allowed_value(q, mask, action)
            out[action] = explored * (value >= ANY_VALUE) + exploited * (value >= best)

    def sample(self, q: np.ndarray, mask: Mask, epsilon: float, draw: float, _: np.ndarray) -> int:
        # One number serves twice: stretched back to [0, 1), what is left of it is uniform again.
        if draw < epsilon:
            return pick_from(q, mask, ANY_VALUE, draw / epsilon)
        best_action, best, runner_up = best_two(q, mask)
        if best > runner_up:
            return best_action
        return pick_from(q, mask, best, (draw - epsilon) / (1 - epsilon))


@kernel_methods
class Softmax(NamedTuple):
    """Each action in proportion to exp(value / temperature)."""

    def fill(self, q: np.ndarray, mask: Mask, temperature: float, out: np.ndarray) -> None:
        best, total = best_value(q, mask), 0.0
        for action in range(len(q)):
            out[action] = math.exp((allowed_value(q, mask, action) - best) / temperature)
            total += out[action]
        for action in range(len(q)):
            out[action] /= total

    def sample(
        self, q: np.ndarray, mask: Mask, temperature: float, draw: float, scratch: np.ndarray
    ) -> int:
        self.fill(q, mask, temperature, scratch)
        return draw_from(scratch, draw)


STRATEGIES: dict[str, Strategy] = {
    "epsilon-greedy": EpsilonGreedy(),
    "softmax": Softmax(),
}


@kernel_methods
class Explorer(NamedTuple):
    """The policy that the agent follows while it learns."""

    strategy: Strategy
    clock: Clock
    stream: Stream
    scratch: np.ndarray

    def choose(self, q: np.ndarray, mask: Mask) -> int:
        level, draw = self.clock.exploration(), self.stream.uniform()
        return self.strategy.sample(q, mask, level, draw, self.scratch)

    def probabilities(self, q: np.ndarray, mask: Mask) -> np.ndarray:
        self.strategy.fill(q, mask, self.clock.exploration(), self.scratch)
        return self.scratch

    def expectation(self, q: np.ndarray, mask: Mask) -> float:
        probabilities, total = self.probabilities(q, mask), 0.0
        for action in range(len(q)):
            total += probabilities[action] * q[action]
        return total


@compiled
def fill_probabilities(strategy: Strategy, q: np.ndarray, level: float, out: np.ndarray) -> None:
    """For a batch of action values, in which masked actions are minus infinity."""
    for row in range(len(q)):
        strategy.fill(q[row], None, level, out[row])
