"""Figure 6.5: a maximum over noisy values misleads Q-learning, but not double Q-learning."""

import numpy as np
from scipy import stats

from gym_rlsuite import exact, plot
from rlsuite_agents import DoubleQLearning, QLearning, repeat

RUNS = 10_000
EPISODES = 300
ACTIONS_IN_B = 10  # the book says "many"
EPSILON = 0.1

# A table has finitely many outcomes, so 200 equally likely rewards stand for N(-0.1, 1).
rewards = stats.norm.ppf((np.arange(200) + 0.5) / 200, loc=-0.1)
gamble = [(1 / 200, "end", reward, True) for reward in rewards]
transitions = {  # (probability, next state, reward, terminated)
    "A": {0: [(1, "B", 0, False)], 1: [(1, "end", 0, True)]},  # left, right
    "B": dict.fromkeys(range(ACTIONS_IN_B), gamble),
}
env = exact.FiniteEnv(exact.FiniteMDP.from_transitions(transitions))
print("The exact values of left and right:", exact.solve(env).q_values[0, :2].round(6))

went_left = {}
for name, agent in {"Q-learning": QLearning, "Double Q-learning": DoubleQLearning}.items():
    model = agent("TabularPolicy", env, 0.1, gamma=1, epsilon=EPSILON)
    went_left[name] = repeat(model, RUNS, episodes=EPISODES)["length"] == 2  # [run, episode]
    share = went_left[name].mean(axis=0)
    print(f"{name} goes left in {share.max():.0%} of runs at most, and {share[-1]:.1%} in the end")

episodes = range(1, EPISODES + 1)
curves = [plot.mean_line(name, episodes, each) for name, each in went_left.items()]
fig, ax = plot.subplots(size=(7.4, 4.6))
plot.lines(curves, ax, xlabel="Episodes", ylabel="Share of left actions from A")
ax.axhline(EPSILON / 2, color="black", linestyle="dashed", linewidth=1)  # exploring alone
ax.set_ylim(0, 1)
fig.savefig("figure_6_5.png")
