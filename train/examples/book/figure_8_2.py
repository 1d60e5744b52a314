"""Figure 8.2: the more Dyna-Q plans, the fewer episodes it needs to solve the maze."""

import gymnasium as gym

from gym_rlsuite import plot
from rlsuite_agents import DynaQ, repeat

RUNS = 30
EPISODES = 50
PLANNING_STEPS = (0, 5, 50)
SHORTEST = 14

env = gym.make("Gridworld-dyna-v0")

lengths = {}
for n in PLANNING_STEPS:
    model = DynaQ("TabularPolicy", env, 0.1, gamma=0.95, epsilon=0.1, planning_steps=n)
    lengths[n] = repeat(model, RUNS, episodes=EPISODES)["length"]  # [run, episode]
    first = (lengths[n].mean(axis=0) < 25).argmax() + 1
    print(f"{n} planning steps: episode {first} is the first to average under 25 steps")

# The first episode is left out. It is a random walk, however much the agent plans.
episodes = range(2, EPISODES + 1)
curves = [plot.mean_line(f"{n} planning steps", episodes, lengths[n][:, 1:]) for n in lengths]
fig, ax = plot.subplots(size=(7.4, 4.6))
plot.lines(curves, ax, xlabel="Episodes", ylabel="Steps per episode")
ax.axhline(SHORTEST, color="black", linestyle="dashed", linewidth=1)
ax.set_ylim(0, 850)
fig.savefig("figure_8_2.png")
