"""Figure 9.2: with grouped states TD ends further from the truth, and an intermediate n is best."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import exact, plot
from rlsuite_agents import Bins, TDPrediction, repeat

EPISODES = 100_000  # on the left
RUNS = 100  # on the right, of 10 episodes each
N_STEPS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
POINTS = 21  # on each curve
TOP = 0.55  # of the plot

env = gym.make("RandomWalk-v0", n_states=1000)
states = np.arange(1, 1001)

ten_groups = Bins(10, low=0.5, high=1000.5)
model = TDPrediction("LinearPolicy", env, 2e-4, gamma=1, features=ten_groups, seed=0)
learned = model.learn(episodes=EPISODES).values[states]
print(f"TD(0) ends with an RMS error of {model.value_error():.3f}")
true_values = exact.state_values(env, model)[states]
values = [
    plot.Line("TD(0)", states, learned, style={"marker": ""}),
    plot.Line("Exact", states, true_values, style={"marker": "", "color": "black"}),
]

settings = {"gamma": 1, "features": Bins(20, low=0.5, high=1000.5), "track_error": True}
alphas = np.linspace(0.05, 1, POINTS) ** 2  # closer together where large n do best
errors = {}
for n in N_STEPS:
    errors[n] = []
    for alpha in alphas:
        model = TDPrediction("LinearPolicy", env, alpha, n_steps=n, **settings)
        errors[n].append(repeat(model, RUNS, episodes=10, measure=lambda m: m.errors).mean())
        if errors[n][-1] > TOP:
            break
    print(f"n = {n}: least error {min(errors[n]):.3f}, at α = {alphas[np.argmin(errors[n])]:.2f}")

fig, (left, right) = plot.subplots(1, 2, size=(11, 5.2))
plot.lines(values, left, xlabel="State", ylabel="Value")
curves = [plot.Line(f"n = {n}", alphas[: len(each)], each) for n, each in errors.items()]
plot.lines(curves, right, xlabel="α", ylabel="RMS error over the first 10 episodes")
right.set(xlim=(0, 1), ylim=(0.25, TOP))
fig.savefig("figure_9_2.png")
