"""Figure 8.5: when a shortcut opens, only Dyna-Q+ finds it."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import plot
from rlsuite_agents import DynaQ, repeat

# The book gives none of these but the steps.
RUNS = 100
STEPS = 6_000
PLANNING_STEPS = 50
KAPPA = 1e-3

env = gym.make("Gridworld-shortcut-v0")
steps = np.arange(0, STEPS + 1, 20)
settings = {"gamma": 0.95, "epsilon": 0.1, "planning_steps": PLANNING_STEPS, "last_outcome": True}

rewards, found = {}, {}
for name, bonus in {"Dyna-Q+": KAPPA, "Dyna-Q": 0}.items():
    model = DynaQ("TabularPolicy", env, 1.0, bonus=bonus, **settings)
    # Each episode pays 1, so the cumulative reward is the count of episodes that have ended.
    runs = repeat(model, RUNS, STEPS)
    rewards[name] = np.array([np.searchsorted(run["step"], steps, side="right") for run in runs])
    found[name] = np.mean([run["length"].min() < 16 for run in runs])  # the long way takes 16
    print(f"{name} collects {rewards[name][:, -1].mean():.0f}; {found[name]:.0%} take the shortcut")

fig, ax = plot.subplots(size=(7.4, 4.6))
curves = [plot.mean_line(name, steps, each) for name, each in rewards.items()]
plot.lines(curves, ax, ylabel="Cumulative reward")
ax.axvline(env.unwrapped.change_step, color="black", linestyle="dashed", linewidth=1)
fig.savefig("figure_8_5.png")
