"""Train Q-learning on a racetrack, and see how far from optimal it is."""

import gymnasium as gym

from gym_rlsuite import exact
from rlsuite_agents import QLearning

env = gym.make("Racetrack-L-harsh-v0")
model = QLearning("TabularPolicy", env, seed=0).learn(5_000_000)

print(f"Q-learning: {exact.policy_return(env, model):.3f}")
print(f"Optimum:    {exact.optimal_return(env):.3f}")
