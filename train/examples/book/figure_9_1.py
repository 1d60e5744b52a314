"""Figure 9.1: gradient Monte Carlo gives each group its mean value, weighted by visits."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import exact, plot
from rlsuite_agents import Bins, MonteCarloPrediction

EPISODES = 100_000
ALPHA = 2e-5
GROUPS = 10

env = gym.make("RandomWalk-v0", n_states=1000)
states = np.arange(1, 1001)  # the ends are 0 and 1001

groups = Bins(GROUPS, low=0.5, high=1000.5)  # state aggregation
model = MonteCarloPrediction("LinearPolicy", env, ALPHA, gamma=1, features=groups, seed=0)
learned = model.learn(episodes=EPISODES).values[states]

true_values = exact.state_values(env, model)[states]
visits = exact.diagnose(env, model).visits[states]
mu = visits / visits.sum()

# The weights with the least value error, which Monte Carlo approaches as α falls.
best = np.average(true_values.reshape(GROUPS, -1), axis=1, weights=mu.reshape(GROUPS, -1))
print("Learned:", model.weights.round(2))
print("Best:   ", best.round(2))

plain = {"marker": ""}
curves = [
    plot.Line("Monte Carlo", states, learned, style=plain),
    plot.Line("Best possible", states, best.repeat(1000 // GROUPS), style=plain),
    plot.Line("Exact", states, true_values, style=plain | {"color": "black"}),
]
fig, (left, right) = plot.subplots(1, 2, size=(11, 4.6))
plot.lines(curves, left, xlabel="State", ylabel="Value")
plot.lines([plot.Line("Exact", states, mu)], right, xlabel="State", ylabel="State distribution, μ")
fig.savefig("figure_9_1.png")
