"""Figure 4.2: policy iteration on Jack's car rental, from never moving a car."""

import gymnasium as gym

from gym_rlsuite import plot
from rlsuite_agents import PolicyIteration

GAMMA = 0.9

# For Exercise 4.7, add free_moves=1, parking_cost=4.
env = gym.make("CarRental-v0")
NO_MOVE = 5  # action 0 moves five cars to the first lot, and action 10 five to the second

model = PolicyIteration("TabularPolicy", env, gamma=GAMMA, initial_policy=lambda cars: NO_MOVE)
model.learn(100)  # it stops as soon as the policy is stable
policies, values = model.policies, model.values.reshape(21, 21)
print(f"Policy {len(policies) - 1} is optimal")
print(f"Its value is {values[0, 0]:.3f} with no cars, and {values[20, 20]:.3f} with both lots full")

fig, axes = plot.subplots(2, 3, size=(14, 8.4))
for number, (policy, ax) in enumerate(zip(policies, axes.flat[:5], strict=False)):
    plot.policy(env, policy, ax, title=f"Policy {number}")
plot.values(env, model, axes[1, 2], title="Optimal values")
fig.savefig("figure_4_2.png")
