"""Figure 4.3: value iteration on the gambler's problem, which has many optimal policies."""

import gymnasium as gym

from gym_rlsuite import exact, plot
from rlsuite_agents import ValueIteration

HEADS_PROBABILITY = 0.4
SWEEPS = (1, 2, 3, 32)

env = gym.make("Gambler-v0", heads_probability=HEADS_PROBABILITY)
capitals = range(1, 100)

# A timestep of a planner is one sweep over the states. With in_place=False, k sweeps give the best
# chance of winning within k bets.
values = {}
for sweeps in SWEEPS:
    model = ValueIteration("TabularPolicy", env, gamma=1, in_place=False)
    values[sweeps] = model.learn(sweeps).values

solution = exact.solve(env)
print("The chance of winning from 25, 50 and 75:", solution.values[[25, 50, 75]].round(6))

curves = [plot.Line(f"Sweep {sweeps}", capitals, each[1:100]) for sweeps, each in values.items()]
curves.append(plot.Line("Exact", capitals, solution.values[1:100]))

fig, (left, right) = plot.subplots(1, 2, size=(12, 5))
plot.lines(curves, left, xlabel="Capital", ylabel="Value")
# The book draws one of these policies. The highest line is bold play: stake all that is of use.
plot.policy(env, solution, right, title="Every optimal stake")
fig.savefig("figure_4_3.png")
