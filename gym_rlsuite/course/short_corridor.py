"""The short corridor with switched actions of Sutton and Barto's Example 13.1."""

import dataclasses

import numpy as np
from gymnasium import spaces

from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.outcomes import mdp_of_outcomes

# By cell, where left and right lead.
_NEXT_CELL = np.array([(0, 1), (2, 0), (1, 3), (3, 3)])[..., None]
_GOAL = 3


class ShortCorridorEnv(FiniteEnv):
    """Walk through three cells that look alike, so that the best policy is a stochastic one.

    Observation: always 0.
    Action: left or right. In the second cell each does the opposite.
    Reward: -1 a step.
    Ending: the goal, right of the third cell.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        cells, arrives = np.arange(len(_NEXT_CELL)), _NEXT_CELL == _GOAL
        reward = np.where(cells == _GOAL, 0.0, -1.0)[:, None, None]
        mdp = mdp_of_outcomes(1.0, _NEXT_CELL, reward, arrives, arrives, start=cells == 0)
        blind = dataclasses.replace(
            mdp, observations=np.zeros_like(cells), observation_space=spaces.Discrete(1)
        )
        self.geometry = Geometry.chain(
            "Cell",
            cells.tolist(),
            {0: "S", 1: "⇄", _GOAL: "G"},
            cells=cells,
            actions=["left", "right"],
        )
        super().__init__(blind, render_mode)
