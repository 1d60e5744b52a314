"""Example 6.6: Q-learning learns the cliff's edge, and SARSA earns more by keeping away from it."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import exact, plot
from rlsuite_agents import SARSA, QLearning, repeat

RUNS = 1_000  # the book does not say
EPISODES = 500
EPSILON = 0.1

env = gym.make("CliffWalking-classic-v0", max_episode_steps=-1)

models, returns = {}, {}
for name, agent in {"SARSA": SARSA, "Q-learning": QLearning}.items():
    model = agent("TabularPolicy", env, 0.5, gamma=1, epsilon=EPSILON, seed=0)
    returns[name] = repeat(model, RUNS, episodes=EPISODES)["return"]  # [run, episode]
    print(f"{name} earns {returns[name][:, -100:].mean():.1f} in the last 100 episodes")
    models[name] = model.learn(episodes=EPISODES)  # one run, for its route

# Q-learning ends up exploring around the optimal policy, whose exact return is its limit.
q = exact.solve(env).q_values
is_best = np.isclose(q, q.max(axis=1, keepdims=True)) | np.isnan(q)
exploring = (1 - EPSILON) * is_best / is_best.sum(axis=1, keepdims=True) + EPSILON / 4
limit = exact.policy_return(env, exploring)
print(f"The optimal policy earns {exact.optimal_return(env):.0f}, and {limit:.2f} if it explores")

episodes = range(1, EPISODES + 1)
curves = [plot.mean_line(name, episodes, each, {"marker": ""}) for name, each in returns.items()]
style = {"color": "black", "marker": ""}
curves.append(plot.Line("Optimal, exploring (exact)", [1, EPISODES], [limit, limit], style=style))

fig, (*boards, chart) = plot.subplots(3, 1, size=(7.4, 9), height_ratios=(1, 1, 1.7))
for (name, model), ax in zip(models.items(), boards, strict=True):
    plot.route(env, model, ax).set_title(name)
plot.lines(curves, chart, xlabel="Episodes", ylabel="Sum of rewards").set_ylim(-100, 0)
fig.savefig("example_6_6.png")
