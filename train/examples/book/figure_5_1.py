"""Figure 5.1: Monte Carlo prediction of sticking only on 20 or 21, beside the exact values."""

import gymnasium as gym

from gym_rlsuite import exact, plot
from rlsuite_agents import MonteCarloPrediction

EPISODES = (10_000, 500_000)
STICK, HIT = 0, 1


def stick_on_20(observation):
    """The observation is (the player's sum, the dealer's card, a usable ace)."""
    return STICK if observation[0] >= 20 else HIT


env = gym.make("Blackjack-v1")

values, errors = {}, []
for episodes in EPISODES:
    model = MonteCarloPrediction("TabularPolicy", env, target_policy=stick_on_20, gamma=1, seed=0)
    model.learn(episodes=episodes)
    values[f"After {episodes:,} episodes"] = model.values
    errors.append(model.value_error())
    print(f"After {episodes:,} episodes the root-mean-square error is {errors[-1]:.3f}")
values["Exact"] = exact.state_values(env, stick_on_20)

# Hands with a usable ace are rare, so their values settle last.
fig, axes = plot.subplots(2, len(values), size=(14, 9))
for (title, each), column in zip(values.items(), axes.T, strict=True):
    plot.values(env, each, column, digits=1, title=title)
fig.savefig("figure_5_1.png")
