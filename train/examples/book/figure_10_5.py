"""Figure 10.5: differential SARSA learns to keep its last free servers for high priorities."""

import gymnasium as gym

from gym_rlsuite import exact, plot
from rlsuite_agents import DifferentialSARSA

STEPS = 2_000_000
PRIORITIES = (1, 2, 4, 8)

env = gym.make("AccessControl-v0")
model = DifferentialSARSA(
    "TabularPolicy", env, 0.01, average_reward_rate=0.01, epsilon=0.1, seed=0
).learn(STEPS)

# With a discount close enough to 1, the optimal policy also has the best gain.
optimal = exact.solve(env, gamma=0.9999)
gain, best_gain = exact.policy_gain(env, model), exact.optimal_gain(env)
exploring_gain = exact.policy_gain(env, model, deterministic=False)
print(f"The greedy policy earns {gain:.3f} a step, of a possible {best_gain:.3f}")
print(f"Exploring, it earns {exploring_gain:.3f}, and estimates {model.average_reward:.3f}")

observations = [(priority, free) for priority in range(4) for free in range(11)]
values = model.state_values(observations).reshape(4, 11)
curves = [
    plot.Line(f"Priority {priority}", range(11), each)
    for priority, each in zip(PRIORITIES, values, strict=True)
]

fig, (top, middle, bottom) = plot.subplots(3, 1, size=(7.4, 9.5), height_ratios=(1, 1, 1.7))
plot.policy(env, model, top, title=f"Learned, with a gain of {gain:.3f}")
plot.policy(env, optimal, middle, title=f"Optimal, with a gain of {best_gain:.3f}")
plot.lines(curves, bottom, xlabel="Free servers", ylabel="Differential value of the best action")
fig.savefig("figure_10_5.png")
