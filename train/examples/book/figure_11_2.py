"""Figure 11.2: on Baird's counterexample, off-policy TD's weights grow without bound."""

import numpy as np

from gym_rlsuite import exact, plot
from rlsuite_agents import TDPrediction, repeat

STEPS = 1_000
ALPHA = 0.01
GAMMA = 0.99
FIRST_WEIGHTS = (1, 1, 1, 1, 1, 1, 10, 1)

# The dashed action leads to one of the six upper states, and the solid one to the lower state.
# Nothing pays, so every true value is 0, and weights of 0 would be exact.
dashed = [(1 / 6, upper, 0, False) for upper in range(6)]
solid = [(1, 6, 0, False)]
env = exact.FiniteEnv(exact.FiniteMDP.from_transitions([[dashed, solid]] * 7, start=[1 / 7] * 7))
X = np.column_stack([np.diag([2, 2, 2, 2, 2, 2, 1]), [1, 1, 1, 1, 1, 1, 2]]).astype(float)

model = TDPrediction(
    "LinearPolicy",
    env,
    2 * ALPHA,  # the two active features share it
    target_policy=lambda state: [0, 1],
    behaviour_policy=lambda state: [6 / 7, 1 / 7],
    gamma=GAMMA,
    features=lambda state: X[state],
)
model.weights[:] = FIRST_WEIGHTS
steps = range(STEPS + 1)
(sampled,) = repeat(model, 1, steps, measure=lambda m: m.weights)  # [step, weight]

# The expected update, which is semi-gradient DP: the solid action always leads to state 6.
expected = [np.array(FIRST_WEIGHTS, float)]
for _ in range(STEPS):
    values = X @ expected[-1]
    expected.append(expected[-1] + ALPHA / 7 * (GAMMA * values[6] - values) @ X)

fig, axes = plot.subplots(1, 2, size=(11, 4.8), sharey=True)
panels = {"Semi-gradient off-policy TD": sampled, "Semi-gradient DP": np.array(expected)}
for (title, weights), ax in zip(panels.items(), axes, strict=True):
    print(f"{title} ends at", weights[-1].round(1))
    curves = [plot.Line(f"w{i + 1}", steps, each) for i, each in enumerate(weights.T)]
    plot.lines(curves, ax, xlabel="Steps" if weights is sampled else "Sweeps", ylabel="Weight")
    ax.set_title(title)
fig.savefig("figure_11_2.png")
