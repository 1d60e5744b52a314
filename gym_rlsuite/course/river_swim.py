"""RiverSwim, a test of exploration, with the numbers of Osband, Russo and Van Roy (2013)."""

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.outcomes import mdp_of_outcomes

LEFT, RIGHT = range(2)


class RiverSwimEnv(FiniteEnv):
    """Drift left to a small reward, or swim right, against the current, to a large one.

    Observation: the position, from 0, where the swimmer starts, to `n_states - 1`.
    Action: left, which always works, or right, which works about one time in three.
    Reward: 0.005 for left in the first state, and 1 for right in the last.
    Ending: never.
    """

    has_goal = False

    def __init__(self, n_states: int = 6, render_mode: str | None = None) -> None:
        self.n_states = n = checks.integer("n_states", n_states, 2, 5_000_000)
        position, reward = np.arange(n), np.zeros((n, 2, 1))
        reward[0, LEFT], reward[-1, RIGHT] = 0.005, 1
        probability = np.tile([(1, 0, 0), (0.05, 0.6, 0.35)], (n, 1, 1))  # left, stay, right
        probability[0, RIGHT], probability[-1, RIGHT] = (0, 0.4, 0.6), (0.4, 0.6, 0)
        there = np.clip(position[:, None, None] + [-1, 0, 1], 0, n - 1)
        mdp = mdp_of_outcomes(probability, there, reward, start=position == 0)
        marks, labels = {0: "S", n - 1: "R"}, {"R": "+1"}
        self.geometry = Geometry.chain(
            "Position", range(n), marks, labels=labels, actions=["left", "right"]
        )
        super().__init__(mdp, render_mode)
