"""Inputs far from the usual size, beside the same work at a tenth of it or beside SB3."""

import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium as gym
from bench_learn import LAKE, TRACK, learning, versus_plain
from harness import Row, rate
from stable_baselines3 import DQN

from gym_rlsuite import exact
from rlsuite_agents import PERDoubleDQN, QLearning


def corridor(side: int) -> list[str]:
    """A square filled by one winding corridor, four cells wide."""
    rows = []
    for turn in range(side // 5):
        wall = "#" * (side - 4) + "...." if turn % 2 == 0 else "...." + "#" * (side - 4)
        rows += ["." * side] * 4 + [wall]
    rows[0], rows[-1] = "S" + rows[0][1:], rows[-1].replace(".", "F")
    return rows


def cost(work: Callable[[], object]) -> tuple[object, float, int]:
    """The result, the seconds, and the peak of the bytes allocated."""
    tracemalloc.start()
    start = time.perf_counter()
    result = work()
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, seconds, peak


def track_costs(side: int, folder: Path) -> dict[str, tuple[float, float]]:
    """Seconds and bytes per state."""
    env, *making = cost(lambda: gym.make("Racetrack-v0", track=corridor(side)))
    model = QLearning("TabularPolicy", env, seed=0).learn(1_000_000)
    costs = {
        "`gym.make`": making,
        "Solving": cost(lambda: exact.optimal_return(env, time_limit=False))[1:],
        "Saving and loading": cost(lambda: (model.save(folder / "m"), model.load(folder / "m")))[
            1:
        ],
    }
    n_states = env.unwrapped.mdp.n_states
    return {work: (seconds / n_states, peak / n_states) for work, (seconds, peak) in costs.items()}


def track_rows(folder: Path) -> Iterator[Row]:
    _, small, large = (track_costs(side, folder) for side in (20, 95, 300))
    for work, (seconds, peak) in large.items():
        name = f"{work}, 300 x 300 corridor"
        target = None if work.startswith("Saving") else round(1 / 1.3, 2)
        yield Row(name, "states/s", 1 / seconds, "95 x 95", 1 / small[work][0], target)
        yield Row(f"{name}: memory per state over 95 x 95's", "x", peak / small[work][1])


def short_calls(steps: int = 100, calls: int = 300) -> float:
    model = QLearning("TabularPolicy", LAKE, seed=0)

    def work():
        for _ in range(calls):
            model.learn(steps, reset_num_timesteps=False)

    return rate(work, steps * calls)


def deep_rows(folder: Path) -> Iterator[Row]:
    def filled(size: int) -> PERDoubleDQN:
        settings = {"buffer_size": size, "learning_starts": size, "batch_size": 64, "seed": 0}
        return PERDoubleDQN("MlpPolicy", "CartPole-v1", **settings).learn(size)

    def updates(model: PERDoubleDQN) -> float:
        return rate(lambda: model.learn(8_000, reset_num_timesteps=False), 2_000)

    small, large = filled(100_000), filled(1_000_000)
    work = "`PERDoubleDQN`, a full buffer of a million"
    yield Row(work, "updates/s", updates(large), "of 100,000", updates(small))

    stock = DQN("MlpPolicy", "CartPole-v1", buffer_size=1_000_000, device="cpu")
    for what, save, load in [
        ("that buffer", "save_replay_buffer", "load_replay_buffer"),
        ("that model", "save", "load"),
    ]:
        ours, theirs = (
            rate(lambda m=m: (getattr(m, save)(folder / "f"), getattr(m, load)(folder / "f")), 1)  # noqa: B023
            for m in (large, stock)
        )
        yield Row(f"Saving and loading {what}", "per s", ours, "SB3 DQN", theirs)


def rows() -> Iterator[Row]:
    yield versus_plain("Q-learning, FrozenLake, `learn(100)` in a loop", LAKE, short_calls())
    many, one = (learning("QLearning", TRACK, 5_000_000, n_envs) for n_envs in (64, None))
    yield Row("Q-learning, fused, 64 sub-envs with their Monitors", "steps/s", many, "1 env", one)
    with tempfile.TemporaryDirectory() as folder:
        yield from deep_rows(Path(folder))
        yield from track_rows(Path(folder))
