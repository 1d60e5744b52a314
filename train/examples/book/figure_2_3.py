"""Figure 2.3: optimistic initial values make even a greedy agent explore, for a while."""

import gymnasium as gym

from gym_rlsuite import plot
from rlsuite_agents import QLearning, repeat

RUNS = 2_000
PULLS = 1_000

env = gym.make("Bandit-v0", bandit_seed=None)  # each run draws its own arms
optimistic = QLearning("TabularPolicy", env, learning_rate=0.1, epsilon=0, initial_q=5)
realistic = QLearning("TabularPolicy", env, learning_rate=0.1, epsilon=0.1, initial_q=0)

# By run and pull, whether the arm was the best.
optimistic_best = repeat(optimistic, RUNS, episodes=PULLS)["success"]
realistic_best = repeat(realistic, RUNS, episodes=PULLS)["success"]
print(f"Optimistic: {optimistic_best[:, -100:].mean():.0%} optimal at the end")
print(f"Realistic: {realistic_best[:, -100:].mean():.0%}")

# The spike at pull 11 comes from trying each arm once, and then the one that paid most.
steps = range(1, PULLS + 1)
curves = [
    plot.mean_line("Optimistic and greedy: Q₁ = 5, ε = 0", steps, optimistic_best),
    plot.mean_line("Realistic: Q₁ = 0, ε = 0.1", steps, realistic_best),
]
fig, ax = plot.subplots(size=(7.4, 4.6))
plot.lines(curves, ax, ylabel="Share of optimal actions")
fig.savefig("figure_2_3.png")
