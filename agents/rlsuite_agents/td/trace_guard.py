"""What keeps eligibility traces from overshooting when step sizes are near 1, or envs are many.

The textbook's backward view assumes that values hardly move while a trace lives. Two corrections
from true online TD(lambda) (van Seijen et al. 2016) lift that assumption, and leave each entry of
a table an average of lambda-returns.
"""

import math
from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods

_NEARLY_ALL = 1 - 1e-12


@kernel_methods
class Bootstraps(NamedTuple):
    """Earlier steps are corrected against the value that they bootstrapped from, not today's."""

    last: np.ndarray  # by sub-environment: whether it has bootstrapped, and from what value

    def swap(self, env: int, value: float, next_value: float) -> float:
        baseline = self.last[env, 1] if self.last[env, 0] else value
        self.last[env, 0], self.last[env, 1] = True, next_value
        return baseline

    def cut(self, env: int) -> None:
        self.last[env, 0] = False


@kernel_methods
class NoBootstraps(NamedTuple):
    def swap(self, env: int, value: float, next_value: float) -> float:
        return value

    def cut(self, env: int) -> None:
        pass


@kernel_methods
class SharedWeights(NamedTuple):
    """An update of a weight overwrites a share of what other sub-environments have put there."""

    overwritten: np.ndarray  # by weight: the sum of -log(1 - step size) over its updates
    stamps: np.ndarray  # by trace: that sum, when the trace last allowed for it

    def overwrite(self, env: int, place: int, index: int, action: int, step_size: float) -> None:
        self.overwritten[index, action] -= math.log1p(-min(step_size, _NEARLY_ALL))
        self.stamps[env, place] = self.overwritten[index, action]

    def survival(self, env: int, place: int, index: int, action: int) -> float:
        """The share of a trace that other sub-environments' updates have left since last time."""
        change = self.stamps[env, place] - self.overwritten[index, action]
        self.stamps[env, place] = self.overwritten[index, action]
        return math.exp(change) if change < 0 else 1.0

    def move(self, env: int, source: int, place: int) -> None:
        self.stamps[env, place] = self.stamps[env, source]


@kernel_methods
class UnsharedWeights(NamedTuple):
    def overwrite(self, env: int, place: int, index: int, action: int, step_size: float) -> None:
        pass

    def survival(self, env: int, place: int, index: int, action: int) -> float:
        return 1.0

    def move(self, env: int, source: int, place: int) -> None:
        pass
