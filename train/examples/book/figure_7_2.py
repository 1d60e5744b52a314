"""Figure 7.2: on the 19-state random walk, n-step TD does best at an intermediate n."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import plot
from rlsuite_agents import TDPrediction, repeat

RUNS = 100
EPISODES = 10
N_STEPS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
POINTS = 21  # on each curve
TOP = 0.55  # of the plot

env = gym.make("RandomWalk-v0", n_states=19)
alphas = np.linspace(0.05, 1, POINTS) ** 2  # closer together where large n do best

errors = {}
for n in N_STEPS:
    errors[n] = []
    for alpha in alphas:
        # track_error keeps the RMS error against the exact values after each episode.
        model = TDPrediction("TabularPolicy", env, alpha, gamma=1, n_steps=n, track_error=True)
        # Every setting has the same seeds, and so the same walks.
        errors[n].append(repeat(model, RUNS, episodes=EPISODES, measure=lambda m: m.errors).mean())
        if errors[n][-1] > TOP:
            break
    print(f"n = {n}: least error {min(errors[n]):.3f}, at α = {alphas[np.argmin(errors[n])]:.2f}")

curves = [plot.Line(f"n = {n}", alphas[: len(each)], each) for n, each in errors.items()]
fig, ax = plot.subplots(size=(7.4, 5.2))
plot.lines(curves, ax, xlabel="α", ylabel=f"RMS error over the first {EPISODES} episodes")
ax.set(xlim=(0, 1), ylim=(0.25, TOP))
fig.savefig("figure_7_2.png")
