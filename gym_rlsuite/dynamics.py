"""The kernel protocol: all that a compiled loop knows of an environment."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from gym_rlsuite.jit import compiled, kernel, kernel_methods, unsigned
from gym_rlsuite.jit.extensions import prefetch
from gym_rlsuite.streams import Stream

RESTART = -1
"""As a next state: a state drawn from the start distribution, within the same episode."""

NO_OUTCOME = -1

_MOST_SCANNED = 16
"""With more outcomes than this, an action's are searched by bisection."""


class Dynamics(Protocol):
    """A named tuple of constants, marked with `kernel_methods`. All that changes is in `state`."""

    def reset(self, state: np.ndarray, stream: Stream) -> None:
        """Write the first state of an episode into the vector `state`."""

    def step(self, state: np.ndarray, action: Any, stream: Stream) -> tuple[float, bool, bool]:
        """Move `state` on, and return (reward, terminated, success)."""

    def observe(self, state: np.ndarray, out: np.ndarray) -> Any:
        """The observation: `out`, filled in, or an entry of a table. Copy it to keep it."""

    def action_mask(self, state: np.ndarray) -> np.ndarray | None:
        """Which actions are allowed. None, in every state, where there are no masks."""


@kernel_methods
class TableDynamics(NamedTuple):
    """Samples a `FiniteMDP`. The state vector is (state, the outcome that led to it).

    Each step and reset draws one number, as Gymnasium's toy-text environments do, so this follows
    those to the bit too. A restart draws one more.
    """

    n_actions: int
    offsets: np.ndarray
    probability: np.ndarray
    cumulative: np.ndarray  # from `cumulative_of`
    next_state: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    success: np.ndarray
    start_states: np.ndarray
    start_cumulative: np.ndarray
    observations: np.ndarray
    masks: np.ndarray | None

    def reset(self, state: np.ndarray, stream: Stream) -> None:
        state[0], state[1] = self.draw_start(stream), NO_OUTCOME

    def step(self, state: np.ndarray, action: int, stream: Stream) -> tuple[float, bool, bool]:
        first, last = self.outcomes_of(state[0], action)
        # On a large table a step is mostly waiting for memory, so the waits are made to overlap.
        prefetch(self.next_state, first)
        prefetch(self.terminated, first)
        prefetch(self.reward, first)
        outcome = self.pick_outcome(first, last, stream.uniform())
        following = self.next_state[outcome]
        state[0] = self.draw_start(stream) if following == RESTART else following
        state[1] = outcome
        prefetch(self.offsets, state[0] * self.n_actions + self.n_actions // 2)
        terminated = self.terminated[outcome]
        return self.reward[outcome], terminated, terminated and self.success[outcome]

    def observe(self, state: np.ndarray, out: np.ndarray) -> Any:
        return self.observations[unsigned(state[0])]

    def action_mask(self, state: np.ndarray) -> np.ndarray | None:
        return row_or_none(self.masks, state[0])

    def outcomes_of(self, state: int, action: int) -> tuple[int, int]:
        """The first and the last."""
        pair = state * self.n_actions + action
        return self.offsets[unsigned(pair)], self.offsets[unsigned(pair + 1)] - 1

    def pick_outcome(self, first: int, last: int, draw: float) -> int:
        """The first outcome whose cumulative probability exceeds `draw`."""
        if last - first >= _MOST_SCANNED:
            return unsigned(_bisect(self.cumulative, first, last, draw))
        # With one or two outcomes, as most actions have, there is no branch to mispredict.
        cumulative = self.probability[unsigned(first)]
        outcome = first + ((cumulative <= draw) & (first < last))
        for earlier in range(first + 1, last):
            cumulative += self.probability[unsigned(earlier)]
            outcome += cumulative <= draw
        return unsigned(outcome)

    def draw_start(self, stream: Stream) -> int:
        last = len(self.start_states) - 1
        return self.start_states[_bisect(self.start_cumulative, 0, last, stream.uniform())]


def cumulative_of(offsets: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """The running sums of each action's probabilities. Empty if no action has many outcomes."""
    if np.diff(offsets).max() <= _MOST_SCANNED:
        return np.empty(0)
    sums = probability.copy()
    _accumulate(offsets, sums)
    return sums


@compiled
def _accumulate(offsets: np.ndarray, sums: np.ndarray) -> None:
    for pair in range(len(offsets) - 1):
        for outcome in range(offsets[pair] + 1, offsets[pair + 1]):
            sums[outcome] += sums[outcome - 1]


@kernel
def _bisect(cumulative: np.ndarray, low: int, high: int, draw: float) -> int:
    """The first index from `low` whose entry exceeds `draw`, or else `high`."""
    while low < high:
        middle = (low + high) // 2
        if cumulative[middle] > draw:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def row_or_none(table: np.ndarray | None, row: int) -> np.ndarray | None:
    # Numba settles this test on an argument while compiling, so no masks cost nothing.
    if table is None:
        return None
    return table[row]
