"""Figure 10.1: Mountain Car's cost-to-go, as semi-gradient SARSA learns it in one run."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import plot
from rlsuite_agents import LinearSARSA, Tiles, repeat

FIRST_STEPS = 428
EPISODES = (12, 104, 1_000, 9_000)

env = gym.make("MountainCar-v0", max_episode_steps=-1)
space = env.observation_space
position, velocity = np.meshgrid(*np.linspace(space.low, space.high, 40).T)
grid = np.column_stack([position.ravel(), velocity.ravel()])


def cost_to_go(model):
    return -model.action_values(grid).max(axis=1).reshape(position.shape)


# The 8 tilings share the step size, so this is α = 0.3 / 8. Values start at 0, which is
# optimistic enough to explore with no epsilon.
tiles = Tiles(tilings=8, tiles=8)
model = LinearSARSA("LinearPolicy", env, 0.3, gamma=1, epsilon=0, features=tiles)

# Both calls make the run of seed 0.
costs = {f"Step {FIRST_STEPS}": repeat(model, 1, FIRST_STEPS, measure=cost_to_go)[0]}
(later,) = repeat(model, 1, episodes=EPISODES, measure=cost_to_go)
costs |= {f"Episode {n:,}": cost for n, cost in zip(EPISODES, later, strict=True)}

fig, axes = plot.subplots(1, len(costs), size=(3 * len(costs), 3.3), sharey=True)
for (title, cost), ax in zip(costs.items(), axes, strict=True):
    print(f"{title}: the highest cost is {cost.max():.0f}")
    fig.colorbar(ax.contourf(position, velocity, cost, 8), ax=ax)
    ax.set(title=title, xlabel="Position")
    ax.grid(False)
axes[0].set_ylabel("Velocity")
fig.savefig("figure_10_1.png")
