"""The random walks of Sutton and Barto's Examples 6.2, 7.1 and 9.1."""

import functools

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.outcomes import mdp_of_outcomes

MAX_OUTCOMES = 50_000_000


class RandomWalkEnv(FiniteEnv):
    """Step left or right at random, from the middle until either end. A task for prediction.

    Observation: the position, from 1 to `n_states`. The ends are 0 and `n_states + 1`.
    Action: there is only one.
    Reward: 1 on reaching the right end, and `left_reward` on reaching the left.
    Ending: either end. The right one is a success.

    A step has a uniform length from 1 to `max_step`. The defaults give the book's three walks:
    `left_reward` is -1 with 19 or 1,000 states and otherwise 0, and `max_step` is 100 with 1,000
    states and otherwise 1.
    """

    def __init__(
        self,
        n_states: int = 5,
        left_reward: float | None = None,
        max_step: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.n_states = n = checks.integer("n_states", n_states, 1, MAX_OUTCOMES // 2)
        if left_reward is None:
            left_reward = -1 if n in (19, 1000) else 0
        if max_step is None:
            max_step = 100 if n == 1000 else 1
        self.left_reward = checks.number("left_reward", left_reward)
        self.max_step = checks.integer("max_step", max_step, 1, MAX_OUTCOMES // (2 * n))
        marks = {0: "H", (n + 1) // 2: "S", n + 1: "G"}
        labels = {"H": f"{self.left_reward:g}", "G": "+1"}
        self.geometry = Geometry.chain(
            "State", range(n + 2), marks, labels=labels, actions=["walk"]
        )
        super().__init__(_walk(n, self.left_reward, self.max_step), render_mode)


@functools.lru_cache(maxsize=4)
def _walk(n: int, left_reward: float, max_step: int) -> FiniteMDP:
    positions = np.arange(n + 2)
    here, steps = positions[:, None, None], np.r_[-max_step:0, 1 : max_step + 1]
    is_inside = (here > 0) & (here <= n)
    there = np.clip(here + steps * is_inside, 0, n + 1)
    left, right = there == 0, there == n + 1
    reward = is_inside * (right + left_reward * left)
    start = positions == (n + 1) // 2
    return mdp_of_outcomes(1 / len(steps), there, reward, left | right, right, start=start)
