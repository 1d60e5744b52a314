"""Example 6.2: on the random walk, TD(0) learns faster than constant-step Monte Carlo."""

import gymnasium as gym

from gym_rlsuite import exact, plot
from rlsuite_agents import MonteCarloPrediction, TDPrediction, repeat

RUNS = 100
EPISODES = 100
DARK = {"color": "black", "linestyle": "solid"}

env = gym.make("RandomWalk-v0")
states = list("ABCDE")  # observations 1 to 5, between the two ends
settings = {"gamma": 1, "initial_value": 0.5, "track_error": True}

# One run of TD(0), looked at four times.
model = TDPrediction("TabularPolicy", env, 0.1, **settings)
counts = (0, 1, 10, 100)
(values,) = repeat(model, 1, episodes=counts, measure=lambda m: m.values[1:6])
estimates = [plot.Line(f"After {n}", states, each) for n, each in zip(counts, values, strict=True)]
estimates.append(plot.Line("Exact", states, exact.state_values(env, model)[1:6], style=DARK))

models = {}
for alpha in (0.05, 0.1, 0.15):
    models["TD", alpha] = TDPrediction("TabularPolicy", env, alpha, **settings)
for alpha in (0.01, 0.02, 0.03, 0.04):
    models["MC", alpha] = MonteCarloPrediction(
        "TabularPolicy", env, alpha, first_visit=False, **settings
    )

errors, curves = {}, []
for (name, alpha), model in models.items():
    errors[name, alpha] = repeat(model, RUNS, episodes=EPISODES, measure=lambda m: m.errors)
    mean = errors[name, alpha].mean(axis=0)
    style = {"linestyle": "solid" if name == "TD" else "dashed", "marker": ""}
    curves.append(plot.Line(f"{name}, α = {alpha}", range(1, EPISODES + 1), mean, style=style))
    print(f"{name}, α = {alpha}: the error ends at {mean[-1]:.3f}")

fig, (left, right) = plot.subplots(1, 2, size=(11, 4.8))
plot.lines(estimates, left, xlabel="State", ylabel="TD's values, by episodes")
plot.lines(curves, right, xlabel="Episodes", ylabel="RMS error")
fig.savefig("example_6_2.png")
