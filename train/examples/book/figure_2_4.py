"""Figure 2.4: choosing by an upper confidence bound (UCB) beats exploring at random."""

import gymnasium as gym

from gym_rlsuite import plot
from rlsuite_agents import QLearning, repeat

RUNS = 2_000
PULLS = 1_000

env = gym.make("Bandit-v0", bandit_seed=None)  # each run draws its own arms
# visit_scale=1 makes each value the sample average.
ucb = QLearning("TabularPolicy", env, exploration="ucb", ucb_c=2, visit_scale=1)
epsilon_greedy = QLearning("TabularPolicy", env, epsilon=0.1, visit_scale=1)

ucb_rewards = repeat(ucb, RUNS, episodes=PULLS)["return"]  # [run, pull]
epsilon_rewards = repeat(epsilon_greedy, RUNS, episodes=PULLS)["return"]
print(f"Average reward: UCB {ucb_rewards.mean():.3f}, ε-greedy {epsilon_rewards.mean():.3f}")

# At pull 11 every arm has been tried once, so the bonuses are equal and UCB is greedy: a spike.
steps = range(1, PULLS + 1)
curves = [
    plot.mean_line("UCB, c = 2", steps, ucb_rewards),
    plot.mean_line("ε-greedy, ε = 0.1", steps, epsilon_rewards),
]
fig, ax = plot.subplots(size=(7.4, 4.6))
plot.lines(curves, ax, ylabel="Average reward", optimum=1.53875)  # the best of 10 normal draws
fig.savefig("figure_2_4.png")
