"""Figure 2.5: when all rewards are near +4, the gradient bandit needs its baseline."""

import gymnasium as gym

from gym_rlsuite import plot
from rlsuite_agents import Reinforce, repeat

RUNS = 2_000
PULLS = 1_000

env = gym.make("Bandit-v0", bandit_seed=None, mean=4)  # each run draws its own arms

curves, late = [], {}
for baseline in (True, False):
    for alpha in (0.1, 0.4):
        # With one state, REINFORCE is the gradient bandit. Its baseline is the average reward.
        model = Reinforce("TabularPolicy", env, alpha, baseline=baseline, visit_scale=1)
        is_best = repeat(model, RUNS, episodes=PULLS)["success"]  # [run, pull]
        label = f"Step size {alpha}, {'with' if baseline else 'no'} baseline"
        curves.append(plot.mean_line(label, range(1, PULLS + 1), is_best))
        late[baseline, alpha] = is_best[:, -100:].mean()
        print(f"{label}: {late[baseline, alpha]:.0%} optimal at the end")

fig, ax = plot.subplots(size=(7.4, 4.8))
plot.lines(curves, ax, ylabel="Share of optimal actions")
fig.savefig("figure_2_5.png")
