"""`step()`, vector envs and `rgb_array` frames, each through Gymnasium's own factories."""

import functools
import importlib.util
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from harness import Row, rate

import gym_rlsuite  # noqa: F401

TABLES = ["CliffWalking-classic-v0", "Maze-v0", "Racetrack-L-harsh-v0", "Racetrack-R-mild-v0"]
DRAWN = ["CliffWalking-classic-v0", "Racetrack-R-mild-v0", "Maze-v0", "Banana-v0"]


def random_actions(space: gym.Space, count: int) -> list[Any]:
    space.seed(0)
    return [space.sample() for _ in range(count)]


def play(env: gym.Env, actions: list[Any], *, render: bool = False) -> None:
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if render:
            env.render()
        if terminated or truncated:
            env.reset()


def step_rate(env_id: str, steps: int = 10_000, **kwargs: Any) -> float:
    env = gym.make(env_id, **kwargs)
    env.reset(seed=0)
    return rate(functools.partial(play, env, random_actions(env.action_space, steps)), steps)


def batch_rate(envs: Any, actions: list[np.ndarray]) -> float:
    def work() -> None:
        for batch in actions:
            envs.step(batch)

    return rate(work, len(actions) * len(actions[0]), repeats=5)


def vector_rate(env_id: str, copies: int, steps: int = 300) -> float:
    envs = gym.make_vec(env_id, copies)
    envs.reset(seed=0)
    return batch_rate(envs, random_actions(envs.action_space, steps))


def envpool_rate(copies: int, steps: int = 100) -> float | None:
    if importlib.util.find_spec("envpool") is None:
        return None
    import envpool

    envs = envpool.make_gymnasium("CartPole-v1", num_envs=copies, num_threads=1)
    envs.reset()
    return batch_rate(envs, random_actions(gym.spaces.MultiDiscrete([2] * copies), steps))


def frame_rate(env_id: str, frames: int = 100) -> float:
    """Frames a second, scaled to the 600 x 400 pixels of CartPole's."""
    with gym.make(env_id, render_mode="rgb_array") as env:
        env.reset(seed=0)
        height, width, _ = np.shape(env.render())
        work = functools.partial(play, env, random_actions(env.action_space, frames), render=True)
        return rate(work, frames * height * width / (600 * 400))


def step_rows() -> Iterator[Row]:
    lake = "Gymnasium FrozenLake", step_rate("FrozenLake-v1")
    for env_id in TABLES:
        yield Row(f"step(), {env_id}", "steps/s", step_rate(env_id), *lake, 2)
    pole = "Gymnasium CartPole", step_rate("CartPole-v1")
    yield Row("step(), Banana-v0", "steps/s", step_rate("Banana-v0"), *pole, 1)
    yield Row("step(), Maze-continuous-v0", "steps/s", step_rate("Maze-continuous-v0"), *pole)
    pixels = step_rate("Banana-v0", 3_000, observation="pixels")
    yield Row("step(), Banana-v0 with pixels", "steps/s", pixels, *pole)


def vector_rows() -> Iterator[Row]:
    def row(env_id: str, copies: int, peer: tuple[str, Any], target: float | None = None) -> Row:
        work = f"Vector env, {copies:,} copies, {env_id}"
        return Row(work, "steps/s", vector_rate(env_id, copies), *peer, target)

    pole = "Gymnasium's vector CartPole", vector_rate("CartPole-v1", 1_024)
    for env_id in TABLES:
        yield row(env_id, 1_024, pole, 4)
    yield row("Maze-continuous-v0", 1_024, pole)
    yield row("Banana-v0", 1_024, ("EnvPool CartPole", envpool_rate(1_024)), 1)
    for copies in (8, 16_384):
        yield row("Racetrack-O-harsh-v0", copies, (pole[0], vector_rate("CartPole-v1", copies)))


def frame_rows() -> Iterator[Row]:
    pole = "Gymnasium CartPole", frame_rate("CartPole-v1")
    for env_id in DRAWN:
        yield Row(f"rgb_array per 600 x 400, {env_id}", "frames/s", frame_rate(env_id), *pole, 1)


def rows() -> Iterator[Row]:
    yield from step_rows()
    yield from vector_rows()
    yield from frame_rows()
