"""Figure 10.2: on Mountain Car, semi-gradient SARSA learns faster at the larger step sizes."""

import gymnasium as gym

from gym_rlsuite import plot
from rlsuite_agents import LinearSARSA, Tiles, repeat

RUNS = 100
EPISODES = 500
EPSILON = 0  # values start at 0, which is optimistic enough to explore

env = gym.make("MountainCar-v0", max_episode_steps=-1)
tiles = Tiles(tilings=8, tiles=8)

lengths = {}
for alpha in (0.1, 0.2, 0.5):  # which the 8 tilings share
    model = LinearSARSA("LinearPolicy", env, alpha, gamma=1, epsilon=EPSILON, features=tiles)
    lengths[alpha] = repeat(model, RUNS, episodes=EPISODES)["length"]  # [run, episode]
    print(f"α = {alpha} / 8: the last 20 episodes take {lengths[alpha][:, -20:].mean():.0f} steps")

episodes = range(1, EPISODES + 1)
style = {"marker": "", "linestyle": "solid", "linewidth": 1}
curves = [
    plot.Line(f"α = {alpha} / 8", episodes, each.mean(axis=0), style=style)
    for alpha, each in lengths.items()
]
fig, ax = plot.subplots(size=(7.4, 4.6))
plot.lines(curves, ax, xlabel="Episodes", ylabel="Steps per episode", yscale="log")
ticks = [100, 200, 400, 1000]
ax.set_ylim(100, 1000)
ax.set_yticks(ticks, ticks)
ax.minorticks_off()
fig.savefig("figure_10_2.png")
