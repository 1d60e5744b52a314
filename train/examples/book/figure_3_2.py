"""Figure 3.2: the random policy's state values, which solve the Bellman equation."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import exact, plot

GAMMA = 0.9

# Any action in A pays 10 and jumps down, and any in B pays 5. Walking into the edge costs 1.
env = gym.make("Gridworld-jumps-v0")
random_policy = np.full((25, 4), 0.25)  # by state, the probability of each action

values = exact.state_values(env, random_policy, GAMMA)
grid = values.reshape(5, 5)
print(grid.round(1))

# Exercise 3.14: the centre's value is the discounted mean of its four neighbours'.
backup = GAMMA * np.mean([grid[1, 2], grid[2, 3], grid[3, 2], grid[2, 1]])
print(f"The centre is worth {grid[2, 2]:.4f}, and its backup is {backup:.4f}")

fig, (left, right) = plot.subplots(1, 2, size=(10, 4.6))
plot.policy(env, random_policy, left, title="The random policy")
plot.values(env, values, right, digits=1, title="Its state values")
fig.savefig("figure_3_2.png")
