"""Figure 13.2: a baseline lets REINFORCE take larger steps, and so learn much sooner."""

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

# The states look alike, so the baseline is a single number.
models = {
    "With a baseline": Reinforce(
        "TabularPolicy", env, 2**-9, gamma=1, baseline_learning_rate=2**-6
    ),
    "Without": Reinforce("TabularPolicy", env, 2**-13, gamma=1, baseline=False),
}

returns = {}
for name, model in models.items():
    model.weights[0] = np.log(FIRST_POLICY)
    returns[name] = repeat(model, RUNS, episodes=EPISODES)["return"]  # [run, episode]
    early, late = returns[name][:, 100:200].mean(), returns[name][:, -100:].mean()
    print(f"{name}: {early:.1f} in episodes 101 to 200, and {late:.1f} in the last 100")

episodes = range(1, EPISODES + 1)
style = {"marker": "", "linestyle": "solid", "linewidth": 1}
curves = [plot.Line(name, episodes, returns[name].mean(axis=0), style=style) for name in returns]
fig, ax = plot.subplots(size=(7.4, 4.6))
plot.lines(curves, ax, xlabel="Episodes", optimum=best, yscale="linear")
fig.savefig("figure_13_2.png")
