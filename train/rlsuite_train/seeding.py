"""Seeding the generators that `reset(seed=...)` does not reach.

An env whose constructor seeds its own would give every run, and every test episode, the same draws.
"""

import contextlib
import random
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite.tabulation.patches import global_states, set_global_states
from gym_rlsuite.twins.inspection import wrappers_of

SHARED, _HELD = 2**16, 2**16 + 1  # streams, clear of those that our agents spawn from the same seed
_KINDS = (np.random.Generator, np.random.RandomState, random.Random)
_DEPTH, _MOST_ITEMS = 4, 100


def seed_envs(envs: Iterable[gym.Env], seed: int) -> Callable[[], None]:
    """Seed `np.random`, `random` and the generators that the envs hold. Return what undoes that."""
    layers = [layer for env in envs for layer in (*wrappers_of(env), env.unwrapped)]
    found = {id(each): each for each in (np.random.mtrand._rand, random._inst, *_held(layers))}
    return seed_all(list(found.values()), seed, _HELD)


def seed_all(generators: list[Any], seed: int, stream: int) -> Callable[[], None]:
    """Give each generator draws of its own. Return what puts their states back."""
    stack = contextlib.ExitStack()
    for index, generator in enumerate(generators):
        sequence = np.random.SeedSequence(seed, spawn_key=(stream, index))
        stack.callback(_reseed(generator, int(sequence.generate_state(1)[0])))
    return stack.close


@contextlib.contextmanager
def global_generators_kept() -> Iterator[None]:
    states = global_states()
    try:
        yield
    finally:
        set_global_states(states)


def _held(level: list[Any]) -> Iterator[Any]:
    """The generators among these objects' attributes, and theirs."""
    for _ in range(_DEPTH):
        parts = {id(part): part for each in level for part in _parts(each)}.values()
        yield from (part for part in parts if type(part) in _KINDS)
        level = [part for part in parts if not isinstance(part, gym.Env | type | ModuleType)]


def _parts(value: Any) -> Iterable[Any]:
    if type(value) not in (list, tuple, dict):
        return getattr(value, "__dict__", {}).values()
    items = value.values() if isinstance(value, dict) else value
    # A container of containers is a table, which may be large.
    return [] if len(items) > _MOST_ITEMS else [e for e in items if type(e) not in (list, dict)]


def _reseed(generator: Any, seed: int) -> Callable[[], None]:
    if isinstance(generator, np.random.Generator):
        bits, state = generator.bit_generator, generator.bit_generator.state
        bits.state = type(bits)(seed).state
        return lambda: setattr(bits, "state", state)
    is_pythons = isinstance(generator, random.Random)
    old = generator.getstate() if is_pythons else generator.get_state()
    generator.seed(seed)
    return lambda: generator.setstate(old) if is_pythons else generator.set_state(old)
