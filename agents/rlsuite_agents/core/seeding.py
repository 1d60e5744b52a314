"""A model's own random generators, one for each use, which all follow from its one seed."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from gym_rlsuite.stock import replaced_method

USES = ("env", "agent", "predict", "weights", "replay")


def new_generator(seed: int, use: str) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(USES.index(use),)))


def seed_env(env: VecEnv, generator: np.random.Generator) -> None:
    env.seed(int(generator.integers(2**31)))


def is_unseeded(env: VecEnv) -> bool:
    """Whether it is certain that no sub-environment has a generator yet, or a seed to come."""
    inner: Any = env.unwrapped
    if not hasattr(inner, "envs") or replaced_method(inner, ["seed"]):
        return False
    return all(
        pending is None and vars(each.unwrapped).get("_np_random") is None
        for each, pending in zip(inner.envs, inner._seeds, strict=True)
    )
