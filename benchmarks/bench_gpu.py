"""The torch back end on a GPU against SB3's DQN there, with an env that costs nothing."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from dqn_timing import updates_per_second
from gymnasium import spaces
from harness import Row
from stable_baselines3 import DQN

from rlsuite_agents import PERDoubleDQN

USES_ALL_CORES = True

VECTORS = spaces.Box(-1, 1, (37,), np.float32)
PIXELS = spaces.Box(0, 255, (3, 84, 84), np.uint8)
WIDE = {"batch_size": 256, "policy_kwargs": {"net_arch": [1024, 1024]}}
CASES: list[tuple[str, spaces.Space, dict[str, Any]]] = [
    ("64-64", VECTORS, {}),
    ("1024-1024, batch 256", VECTORS, WIDE),
    ("84 x 84 pixels, batch 32", PIXELS, {"policy": "CnnPolicy", "batch_size": 32}),
]


class FreeEnv(gym.Env):
    """Hands out observations that were drawn beforehand."""

    def __init__(self, space: spaces.Space) -> None:
        self.observation_space, self.action_space = space, spaces.Discrete(4)
        self.observations = [space.sample() for _ in range(200)]
        self.steps = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self.steps = 0
        return self.observations[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.steps += 1
        ended = self.steps == len(self.observations) - 1
        return self.observations[self.steps], float(action == 0), ended, False, {}


def rows() -> Iterator[Row]:
    if not torch.cuda.is_available():
        return
    for name, space, settings in CASES:
        ours = updates_per_second(PERDoubleDQN, FreeEnv(space), 1500, device="cuda", **settings)
        theirs = updates_per_second(DQN, FreeEnv(space), 250, device="cuda", **settings)
        work = f"PER double DQN on {torch.cuda.get_device_name()}, {name}"
        yield Row(work, "updates/s", ours, "SB3 DQN", theirs, 6)
