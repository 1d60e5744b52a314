"""Example 8.4: prioritized sweeping solves a maze with several times fewer updates than Dyna-Q."""

import gymnasium as gym
import numpy as np

from gym_rlsuite import exact, plot
from rlsuite_agents import DynaQ, PrioritizedSweeping, Reruns

RUNS = 20  # the book does not say
SIZES = 8
SLACK = 1.2  # a maze is solved once the greedy route is at most this times the shortest
MOST_EPISODES = 500
MAZE = [".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."]


def solve(model, env, longest):
    """Train each run until its maze is solved, and yield its real steps."""
    reruns = Reruns(model, episodes=MOST_EPISODES)
    for seed in range(RUNS):
        reruns.restart(seed)
        for episode in range(1, MOST_EPISODES + 1):
            reruns.advance(episode=episode)
            if exact.policy_return(env, model.q_table.argmax(axis=1), time_limit=longest) > 0:
                break
        yield reruns.steps


settings = {"learning_rate": 1.0, "gamma": 0.95, "epsilon": 0.1, "planning_steps": 5}
cells, updates = np.array([list(row) for row in MAZE]), {}
for size in range(SIZES):
    rows = ["".join(row) for row in cells]
    env = gym.make("Gridworld-dyna-v0", map=rows, max_episode_steps=-1)
    longest = int(SLACK * -exact.optimal_return(gym.make("Gridworld-v0", map=rows)))
    model = DynaQ("TabularPolicy", env, **settings)
    dyna = [(1 + model.planning_steps) * steps for steps in solve(model, env, longest)]
    # Sweeping updates only what is in its queue, but each real step also works out a priority.
    model = PrioritizedSweeping("TabularPolicy", env, threshold=1e-12, **settings)
    swept = [(steps + model.n_updates, model.n_updates) for steps in solve(model, env, longest)]
    n_states = int((cells != "#").sum())
    updates[n_states] = np.median(np.column_stack([dyna, swept]), axis=0)
    print(f"{n_states} states:", updates[n_states].round())
    # The same maze at twice the resolution along one axis, still with one start.
    cells = cells.repeat(2, axis=size % 2)
    cells[tuple(np.argwhere(cells == "S")[1])] = "."

names = ("Dyna-Q", "Prioritized sweeping, with one for each real step", "Its queue's updates alone")
medians = np.array(list(updates.values()))  # [size, name]
curves = [plot.Line(name, list(updates), medians[:, at]) for at, name in enumerate(names)]
fig, ax = plot.subplots(size=(7.4, 4.8))
plot.lines(curves, ax, xlabel="States", ylabel="Median updates until solved", yscale="log")
ax.set(xscale="log", xticks=list(updates), xticklabels=list(updates))
ax.minorticks_off()
fig.savefig("example_8_4.png")
