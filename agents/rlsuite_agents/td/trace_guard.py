"""What keeps eligibility traces from overshooting when step sizes are near 1, or envs are many.

The textbook's backward view assumes that values hardly move while a trace lives. Two corrections
from true online TD(lambda) (van Seijen et al. 2016) lift that assumption, and leave each entry of
a table an average of lambda-returns.
"""

import math
from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.memory import Memory

_NEARLY_ALL = 1 - 1e-12


@kernel_methods
class Guard(NamedTuple):
    """Earlier steps are corrected against the value that they bootstrapped from. And an update of
    a weight overwrites a share of what other sub-environments' traces have put there.
    """

    bootstrapped: np.ndarray  # by sub-environment: whether it has, and from what value
    overwritten: np.ndarray  # by weight: the sum of -log(1 - step size) over its updates
    stamps: np.ndarray  # by trace: that sum, when the trace last allowed for it

    @classmethod
    def create(cls, memory: Memory, name: str, shape: tuple[int, ...]) -> "Guard":
        return cls(
            memory.array(f"{name}_bootstrapped", (shape[0], 2), np.float64),
            memory.array(f"{name}_overwritten", shape[1:], np.float64),
            memory.array(f"{name}_stamps", (shape[0], math.prod(shape[1:])), np.float64),
        )

    def swap_baseline(self, env: int, value: float, next_value: float) -> float:
        baseline = self.bootstrapped[env, 1] if self.bootstrapped[env, 0] else value
        self.bootstrapped[env, 0], self.bootstrapped[env, 1] = True, next_value
        return baseline

    def cut(self, env: int) -> None:
        self.bootstrapped[env, 0] = False

    def overwrite(self, env: int, place: int, index: int, action: int, step_size: float) -> None:
        if len(self.stamps) > 1:
            self.overwritten[index, action] -= math.log1p(-min(step_size, _NEARLY_ALL))
            self.stamps[env, place] = self.overwritten[index, action]

    def survival(self, env: int, place: int, index: int, action: int) -> float:
        """The share of a trace that other sub-environments have left since it was last asked."""
        if len(self.stamps) == 1:
            return 1.0
        change = self.stamps[env, place] - self.overwritten[index, action]
        self.stamps[env, place] = self.overwritten[index, action]
        return math.exp(change) if change < 0 else 1.0

    def move(self, env: int, source: int, place: int) -> None:
        self.stamps[env, place] = self.stamps[env, source]


@kernel_methods
class NoGuard(NamedTuple):
    """The textbook's traces, to the letter."""

    def swap_baseline(self, env: int, value: float, next_value: float) -> float:
        return value

    def cut(self, env: int) -> None:
        pass

    def overwrite(self, env: int, place: int, index: int, action: int, step_size: float) -> None:
        pass

    def survival(self, env: int, place: int, index: int, action: int) -> float:
        return 1.0

    def move(self, env: int, source: int, place: int) -> None:
        pass
