"""Double DQN on one core, against SB3's DQN and rejax. An update comes every 4 env steps."""

import importlib.util
from collections.abc import Iterator

import gymnasium as gym
from dqn_timing import SETTINGS, STEPS_PER_UPDATE, updates_per_second
from harness import Row, rate
from stable_baselines3 import DQN

from rlsuite_agents import PERDoubleDQN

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
    medium = {"batch_size": 128, "policy_kwargs": {"net_arch": [256, 256]}}
    yield against_sb3("CartPole, 256-256, batch 128", env, (300, 60), None, **medium)
    wide = {"batch_size": 256, "policy_kwargs": {"net_arch": [1024, 1024]}}
    yield against_sb3("CartPole, 1024-1024, batch 256, torch", env, (12, 12), 1, **wide)
    pixels = {"policy": "CnnPolicy", "batch_size": 32, "buffer_size": 1000}
    banana = gym.make("Banana-v0", observation="pixels")
    yield against_sb3("Banana, 84 x 84 pixels, batch 32, torch", banana, (30, 30), 1, **pixels)
