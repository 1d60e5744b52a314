"""Envs as people write them, each with a table that is known without exploring."""

import itertools
import math
import random
from collections import defaultdict
from statistics import NormalDist

import gymnasium as gym
import numpy as np
from gymnasium import spaces

CALLS = []
SHARED = {"armed": False}
PARITY = 0


def drawn_until(env):
    while (value := env.np_random.integers(5)) in (1, 3):
        pass
    return value // 2


def drawn_thrice_at_most(env):
    for _ in range(3):
        if value := random.randrange(3):
            return value
    return 0


def shuffled(env):
    cards = [0, 1, 2, 2]
    env.np_random.shuffle(cards)
    return cards[0]


def heads_in_a_row(env):
    count = 0
    while np.random.rand() < 0.3:
        count += 1
    return min(count, 2)


def one_number_twice(env):
    draw = env.np_random.uniform(-1, 3)
    return 0 if draw * 2 < 1 else 1 if 2.5 - draw > 0.5 else 2


_BELOW = NormalDist(0.5, 2).cdf
THIRDS = [1 / 3] * 3
DRAWS = {
    "random": (lambda env: int(env.np_random.random() < 0.3), [0.7, 0.3, 0]),
    "one number twice": (one_number_twice, [0.375, 0.375, 0.25]),
    "scaled": (lambda env: int(random.random() * 2.5), [0.4, 0.4, 0.2]),
    "cumulative": (
        lambda env: np.argmax(np.cumsum([0.1, 0.2, 0.7]) > env.own.random()),
        [0.1, 0.2, 0.7],
    ),
    "searchsorted": (lambda env: np.searchsorted([0.5, 0.6], np.random.random()), [0.5, 0.1, 0.4]),
    "vector": (lambda env: (env.np_random.random(2) < 0.5).sum(), [0.25, 0.5, 0.25]),
    "integers": (lambda env: env.np_random.integers(0, 2, size=2).sum(), [0.25, 0.5, 0.25]),
    "endpoint": (lambda env: env.own.integers(2, endpoint=True), THIRDS),
    "clipped": (lambda env: int(np.clip(random.uniform(-1, 4), 0, 2)), [0.4, 0.2, 0.4]),
    "at least": (lambda env: int(np.maximum(random.uniform(-1, 3), 1)), [0, 0.75, 0.25]),
    "randint": (lambda env: np.random.randint(1, 3), [0, 0.5, 0.5]),
    "python randint": (lambda env: env.pythons.randint(0, 2), THIRDS),
    "choice": (lambda env: env.np_random.choice([2, 0, 1], p=[0.5, 0.25, 0.25]), [0.25, 0.25, 0.5]),
    "no replacement": (lambda env: np.random.choice(3, 2, False, [0.5, 0.5, 0])[1], [0.5, 0.5, 0]),
    "choices": (lambda env: random.choices([0, 1, 2], [1, 1, 2])[0], [0.25, 0.25, 0.5]),
    "sample": (lambda env: min(random.sample(range(3), 2)), [2 / 3, 1 / 3, 0]),
    "binomial": (lambda env: env.np_random.binomial(2, 0.1), [0.81, 0.18, 0.01]),
    "poisson": (
        lambda env: min(env.np_random.poisson(1), 2),
        [1 / math.e, 1 / math.e, 1 - 2 / math.e],
    ),
    "geometric": (lambda env: min(env.own.geometric(0.9), 2), [0, 0.9, 0.1]),
    "multinomial": (lambda env: env.own.multinomial(1, [0.2, 0.3, 0.5]).argmax(), [0.2, 0.3, 0.5]),
    "normal": (lambda env: int(env.np_random.normal(0.5, 2) > 1), [_BELOW(1), 1 - _BELOW(1), 0]),
    "shuffle": (shuffled, [0.25, 0.25, 0.5]),
    "permutation": (lambda env: np.random.permutation(3)[1], THIRDS),
    "space": (lambda env: spaces.Discrete(3).sample(), THIRDS),
    "own space": (lambda env: env.action_space.sample(), [0.5, 0.5, 0]),
    "multidiscrete": (lambda env: spaces.MultiDiscrete([2, 2]).sample().sum(), [0.25, 0.5, 0.25]),
    "box": (lambda env: spaces.Box(0, 2, (1,), int).sample()[0], THIRDS),
    "fresh generator": (lambda env: np.random.default_rng().integers(3), THIRDS),
    "rejection": (drawn_until, THIRDS),
    "bounded retries": (drawn_thrice_at_most, [1 / 27, 13 / 27, 13 / 27]),
    "loop": (heads_in_a_row, [0.7, 0.21, 0.09]),
}


class Tangle(gym.Env):
    """A random table by (cell, flag, parity), of which the agent sees the cell.

    The flag is set rarely and kept in one of several places. The parity is a hidden counter.
    """

    flag_of_class = False

    def __init__(self, seed, draw):
        generator = np.random.default_rng(seed)
        self.n = int(generator.integers(2, 6))
        self.observation_space, self.action_space = spaces.Discrete(self.n), spaces.Discrete(2)
        self.moves = generator.integers(self.n, size=(self.n, 2, 2, 3))
        self.pay = generator.integers(-3, 4, (self.n, 2, 2, 2)).tolist()
        self.draw, self.odds = DRAWS[draw]
        self.place = ["attribute", "array", "global", "class"][seed % 4]
        self.limit = [None, 7, 12][seed % 3]
        self.own, self.pythons = np.random.default_rng(seed), random.Random(seed)
        self.flags, self.visits, self.best = np.zeros(100, bool), defaultdict(int), -math.inf

    @property
    def flag(self):
        kept = vars(self).get("kept"), self.flags[50], SHARED["armed"], Tangle.flag_of_class
        return bool(kept[["attribute", "array", "global", "class"].index(self.place)])

    @flag.setter
    def flag(self, value):
        if self.place == "attribute":
            self.kept = value
        elif self.place == "array":
            self.flags[50] = value
        elif self.place == "global":
            SHARED["armed"] = value
        else:
            Tangle.flag_of_class = value

    def reset(self, *, seed=None, options=None):
        global PARITY
        super().reset(seed=seed)
        self.cell, self.flag, PARITY = int(self.np_random.integers(2)), False, 0
        self.steps, self.total, self.trail = 0, 0.0, []
        return self.cell, {}

    def step(self, action):
        global PARITY
        reward = self.pay[self.cell][action][self.flag][PARITY]
        if self.cell == 1 and action and self.np_random.random() < 1e-4:
            self.flag = True
        self.cell = self.moves[self.cell, action, int(self.flag), self.draw(self)]
        PARITY, self.last_action = 1 - PARITY, action
        self.steps += 1
        self.total += reward
        self.best = max(self.best, self.total)
        self.trail.append(self.cell)
        self.visits[self.cell] += 1
        CALLS.append(action)
        truncated = self.limit is not None and self.steps >= self.limit
        info = {"total": float(self.total), "length": len(self.trail)}
        return self.cell, reward, self.cell == self.n - 1 and action == 0, truncated, info

    def known_return(self, policy, steps):
        """By backward induction over the table that `step` was written from."""
        values = np.zeros((self.n, 2, 2))
        for _ in range(steps):
            later, values = values, np.zeros_like(values)
            for cell, flag, parity, action in itertools.product(range(self.n), *[range(2)] * 3):
                worth = self.pay[cell][action][flag][parity]
                rare = 1e-4 if cell == 1 and action else 0
                for after, share in ((1, rare), (flag, 1 - rare)):
                    for to, odds in zip(self.moves[cell, action, after], self.odds, strict=True):
                        ends = to == self.n - 1 and action == 0
                        worth += 0 if ends else share * odds * later[to, after, 1 - parity]
                values[cell, flag, parity] += policy[cell, action] * worth
        return values[:2, 0, 0].mean()


RIGHT, COIN = np.ones(5, int), np.full((5, 2), 0.5)
"""Two policies for `Line`."""


class Line(gym.Env):
    """Five cells, at -1 a step, to the right end. A test says what else happens, and when."""

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, on_step=None, on_reset=None, **attributes):
        self.observation_space, self.action_space = spaces.Discrete(5), spaces.Discrete(2)
        self.on_step, self.on_reset, self.observe = on_step, on_reset, int
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps, self.trail = 0, 0, []
        if self.on_reset:
            self.on_reset(self)
        return self.observe(self.x), {}

    def step(self, action):
        self.x = min(max(self.x + (1 if action > self.action_space.start else -1), 0), 4)
        self.steps += 1
        self.trail.append(self.x)
        result = {"reward": -1.0, "terminated": self.x == 4, "truncated": False, "info": {}}
        if self.on_step:
            result |= self.on_step(self) or {}
        return self.observe(self.x), *result.values()

    def render(self):
        return f"{self.x} after {self.trail}"


class Switching(gym.Env):
    """A bandit whose second arm takes over after 1,000 pulls. Any seed begins it anew."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, noise=0.0, log=None):
        self.pulls, self.noise, self.log = 0, noise, log

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pulls *= seed is None
        return 0, {}

    def step(self, action):
        self.pulls += 1
        if self.log:
            self.log.write(f"{self.pulls}\n")
        reward = float(action == (self.pulls > 1000)) + self.np_random.normal(0, self.noise)
        return 0, reward, True, False, {}
