"""Figure 4.1: iterative policy evaluation. After three sweeps the greedy policy is optimal."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import exact, plot
from gym_rlsuite.starts import start_at

SWEEPS = (1, 2, 3, 10)

env = gym.make("Gridworld-4x4-v0")  # -1 a step, until one of two corners
random_policy = np.full((16, 4), 0.25)

# After k sweeps from zero, a state's value is the expected return of the next k steps.
values = {0: np.zeros(16)}
for k in SWEEPS:
    values[k] = np.zeros(16)
    for state in range(1, 15):
        values[k][state] = exact.policy_return(start_at(env, state), random_policy, time_limit=k)
values["∞"] = exact.state_values(env, random_policy)
print(values["∞"].reshape(4, 4).round(1))

fig, axes = plot.subplots(2, len(values), size=(19, 6))
for (k, each), above, below in zip(values.items(), *axes, strict=True):
    plot.values(env, each, above, digits=1, title=f"k = {k}")
    plot.policy(env, each, below, kind="values", title="Greedy policy")
fig.savefig("figure_4_1.png")
