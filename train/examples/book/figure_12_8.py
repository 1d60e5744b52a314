"""Figure 12.8: true online TD(λ) does a little better even than the offline λ-return."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import plot
from rlsuite_agents import TDPrediction, repeat

RUNS = 100
LAMBDAS = (0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1)
POINTS = 21  # on each curve
TOP = 0.55  # of the plot
TITLES = {"true-online": "True online TD(λ)", "offline": "Offline λ-return"}

env = gym.make("RandomWalk-v0", n_states=19)
alphas = np.linspace(0.05, 1, POINTS) ** 2  # closer together where large λ do best
fig, axes = plot.subplots(1, 2, size=(11, 5.2), sharey=True)

errors = {}
for (traces, title), ax in zip(TITLES.items(), axes, strict=True):
    curves = []
    for lam in LAMBDAS:
        settings = {"gamma": 1, "trace_decay": lam, "traces": traces, "track_error": True}
        errors[traces, lam] = means = []
        for alpha in alphas:
            model = TDPrediction("TabularPolicy", env, alpha, **settings)
            means.append(repeat(model, RUNS, episodes=10, measure=lambda m: m.errors).mean())
            if means[-1] > TOP:
                break
        curves.append(plot.Line(f"λ = {lam}", alphas[: len(means)], means))
        print(f"{title}, λ = {lam}: least error {min(means):.3f}")
    plot.lines(curves, ax, xlabel="α", ylabel="RMS error over the first 10 episodes")
    ax.set(title=title, xlim=(0, 1), ylim=(0.24, TOP))
fig.savefig("figure_12_8.png")
