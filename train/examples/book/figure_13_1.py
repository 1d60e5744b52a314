"""Figure 13.1: with a good step size, REINFORCE approaches the short corridor's best return."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import exact, plot
from rlsuite_agents import Reinforce, repeat

RUNS = 100
EPISODES = 1_000
FIRST_POLICY = (0.95, 0.05)  # left, right. The book does not say, but its curves start about there

env = gym.make("ShortCorridor-v0")
right = 2 - 2**0.5  # Exercise 13.1
best = exact.policy_return(env, [[1 - right, right]])
print(f"Going right with probability {right:.2f} earns {best:.2f}")

returns = {}
for power in (-12, -13, -14):
    model = Reinforce("TabularPolicy", env, 2.0**power, gamma=1, baseline=False)
    model.weights[0] = np.log(FIRST_POLICY)
    returns[power] = repeat(model, RUNS, episodes=EPISODES)["return"]  # [run, episode]
    print(f"α = 2^{power}: the last 100 episodes earn {returns[power][:, -100:].mean():.1f}")

episodes = range(1, EPISODES + 1)
style = {"marker": "", "linestyle": "solid", "linewidth": 1}
curves = [
    plot.Line(f"α = 2^{power}", episodes, each.mean(axis=0), style=style)
    for power, each in returns.items()
]
fig, ax = plot.subplots(size=(7.4, 4.6))
plot.lines(curves, ax, xlabel="Episodes", optimum=best, yscale="linear")
fig.savefig("figure_13_1.png")
