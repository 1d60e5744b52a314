"""A user's own env, rule and features, in plain Python, beside hand-written loops."""

import time
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
import plain_loops
from bench_learn import LAKE, PLAIN, versus_plain
from harness import Row, rate

from gym_rlsuite import tabulate
from rlsuite_agents import LinearQLearning, QLearning, TabularAgent


class Grid(gym.Env):
    """A slippery grid, as a student would write it."""

    MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))

    def __init__(self, size):
        self.size, self.walls = size, np.zeros((size, size), bool)
        self.observation_space = gym.spaces.Discrete(size * size)
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row = self.column = 0
        return 0, {}

    def step(self, action):
        draw = self.np_random.random()
        if draw < 0.1:
            action = (action + 1) % 4
        elif draw < 0.2:
            action = (action - 1) % 4
        down, right = self.MOVES[action]
        row = min(max(self.row + down, 0), self.size - 1)
        column = min(max(self.column + right, 0), self.size - 1)
        if not self.walls[row, column]:
            self.row, self.column = row, column
        state = self.row * self.size + self.column
        return state, -1.0, state == self.size**2 - 1, False, {}


class Plain(TabularAgent):
    def update(self, step):
        future = 0 if step.terminated else step.next_q.max()
        error = step.reward + self.gamma * future - self.q_table[step.state, step.action]
        self.q_table[step.state, step.action] += step.step_size * error


class TopTwoLearning(TabularAgent):
    def update(self, step):
        second, best = np.sort(step.next_q)[-2:]
        future = 0 if step.terminated else 0.9 * best + 0.1 * second
        error = step.reward + self.gamma * future - self.q_table[step.state, step.action]
        self.q_table[step.state, step.action] += step.step_size * error


class Logging(TabularAgent):
    """It fills a list, so it stays in Python."""

    def __init__(self, *args, **kwargs):
        self.errors = []
        super().__init__(*args, **kwargs)

    def update(self, step):
        future = 0 if step.terminated else step.next_q.max()
        error = step.reward + self.gamma * future - self.q_table[step.state, step.action]
        self.q_table[step.state, step.action] += step.step_size * error
        self.errors.append(error)


def plain_on_grid(size: int) -> float:
    gym.register(
        f"Grid{size}-v0", lambda: Grid(size), order_enforce=False, disable_env_checker=True
    )
    return rate(lambda: plain_loops.numpy_q_learning(f"Grid{size}-v0", 50_000), 50_000)


def rows() -> Iterator[Row]:
    table, steps = tabulate(Grid(10)), 5_000_000
    ours = rate(lambda: QLearning("TabularPolicy", table, seed=0).learn(steps), steps)
    yield Row(
        "Q-learning on a user's 10 x 10 grid, tabulated",
        "steps/s",
        ours,
        PLAIN,
        plain_on_grid(10),
        100,
    )

    start = time.perf_counter()  # once only, since a repeat is remembered
    tabulate(Grid(100))
    steps = (time.perf_counter() - start) * plain_on_grid(100)
    yield Row(
        "`tabulate`, 10,000 cells x 4 actions x 3 outcomes",
        "M steps of the plain loop",
        steps / 1e6,
        target=1,
    )

    for cls, work, steps, target in (
        (Plain, "A user's plain `update`, FrozenLake", 2_000_000, 50),
        (TopTwoLearning, "The manual's `TopTwoLearning`, which sorts a row", 1_000_000, 15),
        (Logging, "A rule that cannot be compiled", 20_000, 0.8),
    ):
        ours = rate(lambda: cls("TabularPolicy", gym.make(LAKE), seed=0).learn(steps), steps)  # noqa: B023
        yield versus_plain(work, LAKE, ours, target)

    def features(observation):
        position, velocity = observation
        return [1, position, 10 * velocity, position * velocity]

    def car(function, steps):
        env = gym.make("MountainCar-v0")
        return rate(
            lambda: LinearQLearning("LinearPolicy", env, 0.01, features=function).learn(steps),
            steps,
        )

    hidden = {"features": features}
    python = car(lambda observation: hidden["features"](observation), 20_000)
    work = "A user's feature function, MountainCar"
    yield Row(work, "steps/s", car(features, 1_000_000), "the same in Python", python)
