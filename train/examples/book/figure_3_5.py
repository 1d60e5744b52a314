"""Figure 3.5: the optimal values of the gridworld with jumps, and every optimal action."""

import gymnasium as gym

from gym_rlsuite import exact, plot

GAMMA = 0.9

env = gym.make("Gridworld-jumps-v0")
solution = exact.solve(env, GAMMA)
grid = solution.values.reshape(5, 5)
print(grid.round(1))

# Exercise 3.24: from A, the best policy collects 10 once in every five steps.
by_hand = 10 / (1 - GAMMA**5)
print(f"A is worth {grid[0, 1]:.3f}, and 10 / (1 - γ⁵) is {by_hand:.3f}")

fig, (left, right) = plot.subplots(1, 2, size=(10, 4.6))
plot.values(env, solution, left, digits=1, title="Optimal values")
plot.policy(env, solution, right, title="Optimal actions")
fig.savefig("figure_3_5.png")
