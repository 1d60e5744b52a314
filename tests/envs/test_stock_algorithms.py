import functools

import gymnasium as gym
import pytest
import torch
from sb3_contrib import QRDQN, TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv

from gym_rlsuite import ENV_IDS
from gym_rlsuite.twins import inspect_env

SMALL = {"policy_kwargs": {"net_arch": [8]}, "seed": 0, "device": "cpu"}
# The other tracks and gridworlds differ from these only in their tables.
ALIKE = ("Racetrack-R", "Racetrack-O", "Racetrack-L-mild", "Gridworld-4x4", "Gridworld-dyna")
DISTINCT_IDS = [env_id for env_id in ENV_IDS if not env_id.startswith(ALIKE)]
ON_POLICY = SMALL | {"n_steps": 16, "batch_size": 16}


def assert_trains(model, steps=32):
    before = torch.nn.utils.parameters_to_vector(model.policy.parameters()).clone()
    after = torch.nn.utils.parameters_to_vector(model.learn(steps).policy.parameters())
    assert after.isfinite().all()
    assert not after.equal(before)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [*[(env_id, {}) for env_id in ENV_IDS], ("Banana-v0", {"observation": "pixels"})],
)
def test_sb3s_checker_finds_nothing(env_id, kwargs):
    check_env(gym.make(env_id, **kwargs))


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_a_monitors_attributes_are_not_taken_for_the_envs_arguments(env_id):
    assert inspect_env(Monitor(gym.make(env_id))).why_not_compiled is None


@pytest.mark.parametrize("env_id", DISTINCT_IDS)
def test_ppo_trains(env_id):
    env = gym.make(env_id, max_episode_steps=10)
    assert_trains(PPO("MlpPolicy", env, n_epochs=1, **ON_POLICY))


def test_ppo_trains_on_pixels():
    env = gym.make("Banana-v0", observation="pixels", image_size=36)
    assert_trains(PPO("CnnPolicy", env, n_epochs=1, **ON_POLICY))


def test_ppo_trains_in_a_worker_that_never_imported_the_package():
    make = functools.partial(gym.make, "gym_rlsuite:Racetrack-L-mild-v0", max_episode_steps=10)
    envs = SubprocVecEnv([make], start_method="spawn")
    try:
        assert_trains(PPO("MlpPolicy", envs, n_epochs=1, **ON_POLICY))
    finally:
        envs.close()


@pytest.mark.parametrize(
    "env_id", ["Racetrack-L-harsh-v0", "CliffWalking-terminal-v0", "Banana-v0"]
)
@pytest.mark.parametrize(
    ("algorithm", "policy", "settings"),
    [
        (QRDQN, "MlpPolicy", SMALL | {"learning_starts": 16, "buffer_size": 64, "batch_size": 4}),
        (TRPO, "MlpPolicy", ON_POLICY | {"n_critic_updates": 1}),
        (MaskablePPO, "MlpPolicy", ON_POLICY | {"n_epochs": 1}),
        (RecurrentPPO, "MlpLstmPolicy", ON_POLICY | {"n_epochs": 1}),
    ],
)
def test_sb3_contribs_algorithms_train(algorithm, policy, settings, env_id):
    env = gym.make(env_id, max_episode_steps=10)
    assert_trains(algorithm(policy, env, **settings))
