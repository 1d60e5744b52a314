"""RiverSwim, which never ends, as a user would write it: as a table, and as a plain env."""

import math

import gymnasium as gym
import numpy as np

from gym_rlsuite.exact import FiniteEnv, FiniteMDP

TABLE, PLAIN = "rivers:RiverTable-v0", "rivers:RiverPlain-v0"
P, R = np.zeros((2, 6, 6)), np.zeros((6, 2))
P[0, range(6), [0, 0, 1, 2, 3, 4]] = 1
P[1] = 0.05 * np.eye(6, k=-1) + 0.6 * np.eye(6) + 0.35 * np.eye(6, k=1)
P[1, 0, :2], P[1, 5, 4:] = (0.4, 0.6), (0.4, 0.6)
R[0, 0], R[5, 1] = 0.005, 1


def values(actions, gamma):
    """A policy's values, by a linear solve."""
    states = np.arange(6)
    return np.linalg.solve(np.eye(6) - gamma * P[actions, states], R[states, actions])


class RiverTable(FiniteEnv):
    def __init__(self, render_mode=None):
        super().__init__(FiniteMDP.from_arrays(P, R), render_mode=render_mode)


class RiverPlain(gym.Env):
    """It computes with its draw, so it has no table."""

    def __init__(self):
        self.observation_space, self.action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        reward, thresholds = R[self.state, action], P[action, self.state].cumsum()
        draw = self.np_random.random()
        self.state = int(thresholds[:-1].searchsorted(math.sqrt(draw) ** 2, "right"))
        return self.state, reward, False, False, {}


gym.register("RiverTable-v0", RiverTable)
gym.register("RiverPlain-v0", RiverPlain)
