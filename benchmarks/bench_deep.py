"""Double DQN on one core, against SB3's DQN and rejax. An update comes every 4 env steps."""

import importlib.util
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from dqn_timing import SETTINGS, STEPS_PER_UPDATE, updates_per_second
from harness import Row, rate
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from rlsuite_agents import PERDoubleDQN, Rainbow

UNIT, SB3 = "updates/s", "SB3 DQN"


def rejax_updates_per_second(updates: int) -> float | None:
    """It gets its four steps from four envs at once, which only helps it."""
    if not importlib.util.find_spec("rejax"):
        return None
    import jax
    import rejax

    steps = updates * STEPS_PER_UPDATE
    agent = rejax.DQN.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "relu"},
        num_envs=STEPS_PER_UPDATE,
        buffer_size=SETTINGS["buffer_size"],
        batch_size=SETTINGS["batch_size"],
        fill_buffer=SETTINGS["learning_starts"],
        target_update_freq=SETTINGS["target_update_interval"],
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: ())
    train = jax.jit(agent.train)
    return rate(lambda: jax.block_until_ready(train(jax.random.PRNGKey(0))), updates, repeats=2)


class OwnActions(PERDoubleDQN):
    def _sample_action(self, *arguments, **keywords):
        return super()._sample_action(*arguments, **keywords)


class AsDict(gym.ObservationWrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        half = gym.spaces.Box(-np.inf, np.inf, (2,))
        self.observation_space = gym.spaces.Dict(cart=half, pole=half)

    def observation(self, observation: np.ndarray) -> dict[str, np.ndarray]:
        return {"cart": observation[:2], "pole": observation[2:]}


def updates_at_blas_rate(width: int, batch: int) -> float:
    """If CartPole's five passes went as fast as NumPy's product of one hidden layer."""
    left, right = np.ones((batch, width), np.float32), np.ones((width, width), np.float32)
    out, count = left.copy(), max(2 * 10**9 // (batch * width**2), 1)
    products = rate(lambda: [np.dot(left, right, out) for _ in range(count)], count)
    return products * width**2 / (5 * (4 + width + 2) * width)


def rows_by_size() -> Iterator[Row]:
    """The last two sizes are here to show that nothing is tuned to the first three."""
    for width, batch, share, ratio in [
        (64, 64, 0.5, 40),
        (256, 128, 0.75, 4),
        (1024, 256, 0.75, 1.8),
        (100, 50, 0.5, None),
        (400, 200, 0.75, None),
    ]:
        size = {"batch_size": batch, "policy_kwargs": {"net_arch": [width, width]}}
        updates = max(3 * 10**9 // (batch * width**2), 12)
        speed = updates_per_second(PERDoubleDQN, "CartPole-v1", updates, **size)
        theirs = updates_per_second(DQN, "CartPole-v1", min(updates // 4 + 9, 200), **size)
        work = f"PER double DQN, CartPole, {width}-{width}, batch {batch}"
        yield Row(work, UNIT, speed, SB3, theirs, ratio)
        yield Row("The same", UNIT, speed, "BLAS's rate", updates_at_blas_rate(width, batch), share)


def rows_by_kind() -> Iterator[Row]:
    def cart_pole() -> gym.Env:
        return gym.make("CartPole-v1")

    kinds: dict[str, tuple[Any, dict[str, Any]]] = {
        "Tanh": (cart_pole, {"policy_kwargs": {"activation_fn": torch.nn.Tanh}}),
        "RMSprop": (cart_pole, {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop}}),
        "a `Dict` of vectors": (lambda: AsDict(cart_pole()), {"policy": "MultiInputPolicy"}),
        "`VecNormalize`": (lambda: VecNormalize(make_vec_env(cart_pole)), {}),
    }
    for name, (make_env, settings) in kinds.items():
        speed = updates_per_second(PERDoubleDQN, make_env(), 2000, **settings)
        theirs = updates_per_second(DQN, make_env(), 200, **settings)
        yield Row(f"PER double DQN, CartPole, 64-64, with {name}", UNIT, speed, SB3, theirs, 10)
    dense = updates_per_second(Rainbow, cart_pole(), 2000)
    eager = updates_per_second(Rainbow, cart_pole(), 150, backend="torch")
    yield Row("Rainbow, CartPole, 64-64, 51 atoms", UNIT, dense, "its torch back end", eager, 8)


def rows() -> Iterator[Row]:
    def ours(env: gym.Env | str, updates: int, **settings: object) -> float:
        return updates_per_second(PERDoubleDQN, env, updates, **settings)

    work, env = "double DQN, CartPole, 64-64, batch 64", "CartPole-v1"
    uniform = ours(env, 6000, prioritized_replay=False)
    yield Row(f"Uniform {work}", UNIT, uniform, "rejax", rejax_updates_per_second(2000), 3)
    sb3 = updates_per_second(DQN, env, 200)
    yield Row(f"PER {work}", UNIT, ours(env, 6000), SB3, sb3, 25)
    yield Row("The same, stepped", UNIT, ours(env, 3000, fused=False), SB3, sb3, 10)
    yield Row("The same, torch back end", UNIT, ours(env, 300, backend="torch"), SB3, sb3, 1.5)
    overridden = updates_per_second(OwnActions, env, 600)
    yield Row("The same, with `_sample_action` overridden", UNIT, overridden, SB3, sb3, 2)
    million = ours(env, 6000, buffer_size=10**6, learning_starts=10**6)
    yield Row("The same, fused, on a full buffer of a million", UNIT, million, SB3, sb3)

    def against_sb3(work: str, env: gym.Env | str, counts: tuple[int, int], target, **settings):
        speed = ours(env, counts[0], **settings)
        theirs = updates_per_second(DQN, env, counts[1], **settings)
        return Row(f"PER double DQN, {work}", UNIT, speed, SB3, theirs, target)

    yield against_sb3("Banana, 64-64, batch 64", "Banana-v0", (5000, 200), 20)
    yield from rows_by_size()
    yield from rows_by_kind()
    pixels = {"policy": "CnnPolicy", "batch_size": 32, "buffer_size": 1000}
    banana = gym.make("Banana-v0", observation="pixels")
    yield against_sb3("Banana, 84 x 84 pixels, batch 32, torch", banana, (30, 30), 1, **pixels)
