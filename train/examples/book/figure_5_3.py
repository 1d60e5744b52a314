"""Figure 5.3: weighted importance sampling has a lower early error than the ordinary kind."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import exact, plot
from gym_rlsuite.starts import start_at
from rlsuite_agents import MonteCarloPrediction, repeat

RUNS = 100
EPISODES = 10_000
HAND = (13, 2, 1)  # a sum of 13 with a usable ace, against the dealer's 2
STICK, HIT = 0, 1


def stick_on_20(observation):
    return STICK if observation[0] >= 20 else HIT


env = start_at(gym.make("Blackjack-v1"), HAND)
true_value = exact.policy_return(env, stick_on_20)
print(f"The hand is worth {true_value:.6f}")

counts = np.unique(np.geomspace(1, EPISODES, 60).round().astype(int))
errors = {}
for kind in ("ordinary", "weighted"):
    model = MonteCarloPrediction(
        "TabularPolicy",
        env,
        target_policy=stick_on_20,
        behaviour_policy=lambda observation: [0.5, 0.5],
        importance_sampling=kind,
        gamma=1,
    )
    estimates = repeat(model, RUNS, episodes=counts, measure=lambda m: m.state_values([HAND])[0])
    errors[kind] = (estimates - true_value) ** 2  # [run, count]

curves = [plot.mean_line(kind.capitalize(), counts, each) for kind, each in errors.items()]
fig, ax = plot.subplots(size=(7.4, 4.6))
plot.lines(curves, ax, xlabel="Episodes (log scale)", ylabel="Mean square error")
ax.set(xscale="log", ylim=(0, 5))
fig.savefig("figure_5_3.png")
