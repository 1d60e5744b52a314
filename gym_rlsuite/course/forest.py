"""The forest management example of the MDP toolbox (Chadès et al. 2014)."""

import functools

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.outcomes import mdp_of_outcomes

WAIT, CUT = range(2)


class ForestEnv(FiniteEnv):
    """Each year, let a forest grow at the risk of a fire, or cut it.

    Observation: its age, from 0 to `n_states - 1`. A fire or a cut sets it back to 0.
    Action: wait or cut.
    Reward: in the oldest state `wait_reward` or `cut_reward`. In between, a cut pays 1.
    Ending: never.
    """

    has_goal = False

    def __init__(
        self,
        n_states: int = 3,
        wait_reward: float = 4.0,
        cut_reward: float = 2.0,
        fire_probability: float = 0.1,
        render_mode: str | None = None,
    ) -> None:
        self.n_states = checks.integer("n_states", n_states, 2, 5_000_000)
        self.wait_reward = checks.number("wait_reward", wait_reward)
        self.cut_reward = checks.number("cut_reward", cut_reward)
        self.fire_probability = checks.number("fire_probability", fire_probability, 0, 1)
        mdp = _forest(self.n_states, self.wait_reward, self.cut_reward, self.fire_probability)
        self.geometry = Geometry.chain("Age", range(self.n_states), actions=["wait", "cut"])
        super().__init__(mdp, render_mode)


@functools.lru_cache(maxsize=4)
def _forest(n: int, wait_reward: float, cut_reward: float, fire: float) -> FiniteMDP:
    age, reward = np.arange(n), np.zeros((n, 2, 1))
    reward[1:, CUT] = 1
    reward[-1, WAIT], reward[-1, CUT] = wait_reward, cut_reward
    grown_or_gone = np.minimum(age + 1, n - 1)[:, None, None] * [1, 0]
    return mdp_of_outcomes([(1 - fire, fire), (0, 1)], grown_or_gone, reward, start=age == 0)
