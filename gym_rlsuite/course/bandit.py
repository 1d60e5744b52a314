"""The k-armed testbed of Sutton and Barto's chapter 2."""

from functools import cached_property

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.changing import ChangingEnv
from gym_rlsuite.course.bandit_dynamics import HAS_ARMS, MEANS, BanditDynamics
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.outcomes import mdp_of_outcomes


class BanditEnv(ChangingEnv):
    """Pull one of `n_arms` arms, whose means are normal with this `mean` and `spread`.

    Observation: always 0.
    Action: the arm.
    Reward: normal around the arm's mean, with the standard deviation `noise`.
    Ending: each pull is an episode, and a success if no arm has a higher mean.

    The arms are drawn from `bandit_seed`. If that is None, each seeded reset draws new ones. After
    each pull, every mean takes a normal step with the standard deviation `drift`.
    """

    why_no_model = "has fixed arms only with a bandit_seed and no drift"
    viewer_entry_point = "gym_rlsuite.course.bandit_viewer:BanditViewer"

    def __init__(
        self,
        n_arms: int = 10,
        bandit_seed: int | None = 0,
        mean: float = 0.0,
        spread: float = 1.0,
        noise: float = 1.0,
        drift: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        self.n_arms = n = checks.integer("n_arms", n_arms, 1, 1_000_000)
        self.mean = checks.number("mean", mean)
        self.spread = undrawn = checks.number("spread", spread, 0)
        self.noise, self.drift = checks.number("noise", noise, 0), checks.number("drift", drift, 0)
        self.bandit_seed, self._means = bandit_seed, np.full(n, self.mean)
        if bandit_seed is not None:
            # A stream of their own: with reset's seed the same, the noise must not repeat the arms.
            rng = np.random.default_rng([checks.integer("bandit_seed", bandit_seed), 1])
            self._means, undrawn = rng.normal(self.mean, self.spread, n), 0.0
        dynamics = BanditDynamics(self._means, undrawn, self.noise, self.drift, np.zeros(1, int))
        self.geometry = Geometry.chain("", [""], actions=range(n), action_label="Arm")
        super().__init__(dynamics, np.zeros(MEANS + n), n, render_mode)

    @property
    def arm_means(self) -> np.ndarray:
        """Each arm's expected reward, as it is now."""
        if self.bandit_seed is None and not self.state[HAS_ARMS]:
            raise ValueError("With bandit_seed=None, the arms are drawn by the first reset()")
        return (self.state[MEANS:] if self.state[HAS_ARMS] else self._means).copy()

    @cached_property
    def mdp(self) -> FiniteMDP | None:
        if self.drift or self.bandit_seed is None:
            return None
        means = self._means[None, :, None]
        return mdp_of_outcomes(1.0, 0, means, True, means == means.max(), start=np.ones(1))
