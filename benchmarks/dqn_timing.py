"""Timing DQN's `learn()`, for the CPU's and the GPU's benchmarks alike."""

from typing import Any

import gymnasium as gym
from harness import rate
from stable_baselines3.common.logger import Logger

STEPS_PER_UPDATE = 4
SETTINGS: dict[str, Any] = {
    "buffer_size": 50_000,
    "batch_size": 64,
    "train_freq": STEPS_PER_UPDATE,
    "learning_starts": 100,
    "target_update_interval": 500,
    "exploration_initial_eps": 0.05,
    "exploration_final_eps": 0.05,
    "seed": 0,
}


def updates_per_second(
    algorithm: Any, env: gym.Env | str, updates: int, policy: str = "MlpPolicy", **settings: Any
) -> float:
    """Acting and the env are included. Every timed step comes after the warm-up."""
    model = algorithm(policy, env, **SETTINGS | {"device": "cpu"} | settings)
    model.set_logger(Logger(None, []))
    model.learn(model.learning_starts)
    steps = updates * STEPS_PER_UPDATE
    return rate(lambda: model.learn(steps, reset_num_timesteps=False), updates, repeats=2)
