"""The gambler's problem of Sutton and Barto's Example 4.3."""

import functools

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.outcomes import mdp_of_outcomes


class GamblerEnv(FiniteEnv):
    """Bet on coin flips, to reach the goal before going broke.

    Observation: the capital, which starts anywhere from 1 to `goal - 1`.
    Action: the stake, from 1 to the smaller of the capital and what is still missing. Other
    stakes are masked, and count as the nearest allowed one.
    Reward: 1 on reaching the goal.
    Ending: the goal, or a capital of 0.
    """

    def __init__(
        self, heads_probability: float = 0.4, goal: int = 100, render_mode: str | None = None
    ) -> None:
        self.heads_probability = checks.number("heads_probability", heads_probability, 0, 1)
        self.goal = checks.integer("goal", goal, 2, 5_000)
        self.geometry = Geometry.chain(
            "Capital",
            range(self.goal + 1),
            {0: "H", self.goal: "G"},
            labels={"H": ""},
            actions=range(self.goal // 2 + 1),
            action_label="Stake",
        )
        super().__init__(_gamble(self.heads_probability, self.goal), render_mode)


@functools.lru_cache(maxsize=4)
def _gamble(heads: float, goal: int) -> FiniteMDP:
    capital, stake = np.ogrid[: goal + 1, : goal // 2 + 1]
    most = np.minimum(capital, goal - capital)
    placed = np.minimum(np.maximum(stake, 1), most)  # nothing, once the game is over
    after = np.stack([capital + placed, capital - placed], axis=-1)
    wins = after == goal
    return mdp_of_outcomes(
        [heads, 1 - heads],
        after,
        reward=wins & (most > 0)[..., None],
        terminated=wins | (after == 0),
        success=wins,
        start=most.ravel() > 0,
        action_mask=stake == placed,
    )
