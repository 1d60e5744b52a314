"""Example 6.5: SARSA crosses the windy gridworld ever faster, though exploring costs it steps."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import exact, plot
from rlsuite_agents import SARSA, repeat

RUNS = 100  # the book shows one
STEPS = 8_000
ALPHA = 0.5
EPSILON = 0.1

# Exercise 6.9 adds king_moves=True, and Exercise 6.10 also random_wind=True.
env = gym.make("Gridworld-windy-v0")
model = SARSA("TabularPolicy", env, ALPHA, gamma=1, epsilon=EPSILON)

runs = repeat(model, RUNS, STEPS)  # the episodes of each run
steps = np.arange(0, STEPS + 1, 50)
finished = np.array([np.searchsorted(run["step"], steps, side="right") for run in runs])
late = np.mean([run["length"][-30:].mean() for run in runs])
print(f"A run finishes {finished[:, -1].mean():.0f} episodes, the last 30 in {late:.1f} steps each")

solution, shortest = exact.solve(env), -exact.optimal_return(env)
greedy = -repeat(model, RUNS, STEPS, measure=lambda m: exact.policy_return(env, m))
print(f"The greedy policy is optimal in {np.isclose(greedy, shortest).mean():.0%} of the runs")

# What exploring costs the optimal policy, exactly.
n_actions = env.action_space.n
exploring = (1 - EPSILON) * np.eye(n_actions)[solution.policy] + EPSILON / n_actions
while_exploring = -exact.policy_return(env, exploring)
print(f"The optimal policy takes {shortest:.0f} steps, and {while_exploring:.2f} if it explores")

fig, (left, right) = plot.subplots(1, 2, size=(11, 4.6))
plot.lines([plot.mean_line("SARSA", steps, finished)], left, ylabel="Episodes")
plot.route(env, solution, right)
fig.savefig("example_6_5.png")
