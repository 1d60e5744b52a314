"""Figure 2.2: on the 10-armed testbed, a little exploration beats always being greedy."""

import gymnasium as gym

from gym_rlsuite import plot
from rlsuite_agents import QLearning, repeat

RUNS = 2_000
PULLS = 1_000

# Each run draws its own arms. A pull is an episode, and a success if the arm was the best.
env = gym.make("Bandit-v0", bandit_seed=None)

pulls = {}
for epsilon in (0.1, 0.01, 0):
    # With one state, Q-learning is the book's bandit algorithm. visit_scale=1: the sample average.
    model = QLearning("TabularPolicy", env, epsilon=epsilon, visit_scale=1)
    pulls[epsilon] = repeat(model, RUNS, episodes=PULLS)  # [run, pull]
    late = pulls[epsilon][:, -100:]
    print(
        f"ε = {epsilon}: reward {late['return'].mean():.2f}, {late['success'].mean():.0%} optimal"
    )

steps = range(1, PULLS + 1)
rewards = [plot.mean_line(f"ε = {eps}", steps, each["return"]) for eps, each in pulls.items()]
optimal = [plot.mean_line(f"ε = {eps}", steps, each["success"]) for eps, each in pulls.items()]

fig, (left, right) = plot.subplots(1, 2, size=(11, 4.6))
plot.lines(rewards, left, ylabel="Average reward", optimum=1.53875)  # the best of 10 normal draws
plot.lines(optimal, right, ylabel="Share of optimal actions")
fig.savefig("figure_2_2.png")
