"""Figure 5.2: Monte Carlo control with exploring starts finds Blackjack's optimal policy."""

import gymnasium as gym

from gym_rlsuite import exact, plot
from gym_rlsuite.starts import start_anywhere
from rlsuite_agents import MonteCarlo

EPISODES = 20_000_000

env = gym.make("Blackjack-v1")

# Each episode starts with a random hand and a random action, and is greedy from there on.
# visit_scale=1 makes each value the average of its returns.
settings = {"exploring_starts": True, "epsilon": 0, "visit_scale": 1, "gamma": 1}
model = MonteCarlo("TabularPolicy", start_anywhere(env), **settings, seed=0)
model.learn(episodes=EPISODES)

result = exact.evaluate(env, model)
print(f"It earns {result.expected_return:.6f} a hand, and the best {result.optimal_return:.6f}")

fig, axes = plot.subplots(2, 3, size=(14, 9))
plot.policy(env, model, axes[:, 0], title="Learned policy")
plot.policy(env, exact.solve(env), axes[:, 1], title="Optimal policy")
plot.values(env, model, axes[:, 2], digits=1, title="Learned values")
fig.savefig("figure_5_2.png")
