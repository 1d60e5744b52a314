"""What a rule needs of its action values. A table is the case of one active feature, worth 1."""

from typing import Any, Protocol

import numpy as np

from gym_rlsuite.jit import kernel

LARGEST_ERROR = 1e18
"""A TD error past this means that the weights are diverging."""


class Values(Protocol):
    """Recent observations are kept, as features, in numbered slots."""

    @property
    def weights(self) -> np.ndarray:
        """(features, actions)"""

    def remember(self, slot: int, observation: Any, mask: np.ndarray | None) -> bool:
        """Fill a slot. False if the observation is not finite."""

    def at(self, slot: int) -> np.ndarray:
        """The value of each action, valid until the next call."""

    def n_active(self, slot: int) -> int: ...

    def feature(self, slot: int, k: int) -> tuple[int, float]:
        """The index and the amount of the k-th active feature."""

    def visit(self, slot: int, action: int) -> float:
        """Count an update, and return the share of the step that each feature takes."""

    def step_size(self, index: int, action: int) -> float:
        """One weight's own factor on the step."""


@kernel
def value_of(values: Values, slot: int, action: int) -> float:
    total = 0.0
    for k in range(values.n_active(slot)):
        index, amount = values.feature(slot, k)
        total += values.weights[index, action] * amount
    return total


@kernel
def move_towards(values: Values, slot: int, action: int, target: float, rate: float) -> bool:
    """Q(s, a) += step size * (target - Q(s, a)). False, and no change, if it has diverged."""
    error = target - value_of(values, slot, action)
    if not abs(error) < LARGEST_ERROR:
        return False
    add_step(values, slot, action, rate * values.visit(slot, action) * error)
    return True


@kernel
def capped(factor: float, values: Values, index: int, action: int) -> float:
    """A factor above 1 on a weight's step size, cut so that their product stays within 1."""
    return min(factor, max(1 / values.step_size(index, action), 1.0))


@kernel
def add_step(values: Values, slot: int, action: int, step: float) -> None:
    for k in range(values.n_active(slot)):
        index, amount = values.feature(slot, k)
        values.weights[index, action] += step * values.step_size(index, action) * amount
