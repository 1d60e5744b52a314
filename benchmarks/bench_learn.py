"""Tabular and linear `learn()`, on both loops, beside hand-written loops."""

import functools
import importlib.util
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
import plain_loops
from harness import Row, rate
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor

import gym_rlsuite  # noqa: F401
import rlsuite_agents as agents

LAKE, TRACK, POLE = "FrozenLake-v1", "Racetrack-L-harsh-v0", "CartPole-v1"
PLAIN, PLAIN_TILES = "plain NumPy loop", "plain NumPy tile coding"


class EveryStep(BaseCallback):
    def _on_step(self) -> bool:
        return True


def learning(name, env_id, steps, n_envs=None, callback=None, **settings) -> float:
    """Steps per second, making the env and the model included."""
    agent = getattr(agents, name)
    [policy] = agent.policy_aliases

    def work():
        env = make_vec_env(env_id, n_envs) if n_envs else gym.make(env_id)
        agent(policy, env, seed=0, **settings).learn(steps, callback)

    return rate(work, steps)


@functools.cache
def plain(env_id: str) -> float:
    if env_id == POLE:
        return rate(lambda: plain_loops.numpy_tile_coding(10_000), 10_000)
    return rate(lambda: plain_loops.numpy_q_learning(env_id, 20_000), 20_000)


def versus_plain(work: str, env_id: str, ours: float, target: float | None = None) -> Row:
    return Row(
        work, "steps/s", ours, PLAIN_TILES if env_id == POLE else PLAIN, plain(env_id), target
    )


def fused_rows() -> Iterator[Row]:
    ours, work = learning("QLearning", LAKE, 5_000_000), "Q-learning, fused, FrozenLake"
    has_jax = importlib.util.find_spec("jax")
    jax = rate(plain_loops.jax_q_learning(2_000_000), 2_000_000) if has_jax else None
    yield Row(work, "steps/s", ours, "JAX `lax.scan`", jax, 2)
    yield versus_plain(work, LAKE, ours, 350)
    for env_id, target in ((TRACK, 200), ("Racetrack-R-harsh-v0", None), ("Taxi-v4", None)):
        ours = learning("QLearning", env_id, 5_000_000)
        yield versus_plain(f"Q-learning, fused, {env_id}", env_id, ours, target)
    ours = learning("LinearQLearning", POLE, 1_000_000)
    yield versus_plain("Linear Q-learning, tiles, fused, CartPole", POLE, ours, 100)


def stepped_rows() -> Iterator[Row]:
    for env_id in (LAKE, TRACK):
        ours = learning("QLearning", env_id, 20_000, fused=False)
        yield versus_plain(f"Q-learning, stepped, {env_id}", env_id, ours, 1)
    ours = learning("QLearning", LAKE, 20_000, callback=EveryStep())
    yield versus_plain("The same on FrozenLake, with a user's callback", LAKE, ours, 1)
    ours = learning("LinearQLearning", POLE, 20_000, fused=False)
    yield versus_plain("Linear Q-learning, tiles, stepped, CartPole", POLE, ours, 1)

    vec_env, actions = make_vec_env(LAKE, 1), np.random.default_rng(0).integers(4, size=(10_000, 1))
    vec_env.reset()
    alone = rate(lambda: [vec_env.step(each) and None for each in actions], len(actions))
    ours = learning("QLearning", LAKE, 10_000, n_envs=1, fused=False)
    yield Row("Q-learning, stepped, a user's VecEnv", "steps/s", ours, "it alone", alone, 0.7)


def agent_rows() -> Iterator[Row]:
    for name, env_id, steps, settings in [
        ("SARSA", TRACK, 2_000_000, {}),
        ("SARSA", TRACK, 1_000_000, {"trace_decay": 0.8}),
        ("SARSA", TRACK, 2_000_000, {"n_steps": 4}),
        ("ExpectedSARSA", TRACK, 2_000_000, {}),
        ("DoubleQLearning", TRACK, 2_000_000, {}),
        ("DynaQ", TRACK, 300_000, {"planning_steps": 10}),
        ("MonteCarlo", TRACK, 2_000_000, {}),
        ("LinearSARSA", POLE, 1_000_000, {}),
        ("LinearActorCritic", POLE, 500_000, {}),
    ]:
        shown = "".join(f", {key}={value}" for key, value in settings.items())
        ours = learning(name, env_id, steps, **settings)
        yield versus_plain(f"`{name}`{shown}, fused, {env_id}", env_id, ours)


class Stopwatch(agents.PacedCallback):
    """Notes the time whenever the callbacks beside it are due."""

    fuses = True

    def _init_callback(self) -> None:
        self.times = []

    def _on_step(self) -> bool:
        if self.n_calls % 100_000 == 0:
            self.times.append(time.perf_counter())
        return True


def callback_row() -> Row:
    """The time inside the evaluations and saves themselves is left out."""

    def steps_per_second(folder: str) -> float:
        evaluation = EvalCallback(Monitor(gym.make(LAKE)), eval_freq=100_000, verbose=0)
        before, after = Stopwatch(), Stopwatch()
        callbacks = [before, evaluation, CheckpointCallback(100_000, folder), after]
        model = agents.QLearning("TabularPolicy", LAKE, seed=0, fused=True)
        start = time.perf_counter()
        model.learn(5_000_000, callbacks)
        own_work = sum(after.times) - sum(before.times)
        return 5_000_000 / (time.perf_counter() - start - own_work)

    with tempfile.TemporaryDirectory() as folder:
        ours = max(steps_per_second(folder) for _ in range(3))
    bare = learning("QLearning", LAKE, 5_000_000)
    return Row(
        "Fused, evaluating and saving every 100,000 steps", "steps/s", ours, "bare", bare, 0.8
    )


def memory_row() -> Row:
    script = (
        "import resource, rlsuite_agents\n"
        "for steps in (10**7, 10**8):\n"
        f"    rlsuite_agents.QLearning('TabularPolicy', '{LAKE}', seed=0).learn(steps)\n"
        "    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    short, long = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    return Row("Peak memory at 100 M steps over that at 10 M", "x", long / short, target=1.1)


def rows() -> Iterator[Row]:
    yield from fused_rows()
    yield from stepped_rows()
    yield from agent_rows()
    yield callback_row()
    yield memory_row()
