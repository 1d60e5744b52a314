"""A model that trains under `VecNormalize` is scored through it, or refused."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from command_line import rlsuite
from gymnasium import spaces
from own_envs import Line
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from gym_rlsuite import exact
from rlsuite_agents import PERDoubleDQN
from rlsuite_train.scoring import score


def line(noise):
    def end(env):
        reward = env.np_random.normal(-1, noise) if noise else -1
        return {"reward": reward, "truncated": env.steps == 9}

    space = spaces.Box(0, 4, (1,))
    return Line(end, observation_space=space, observe=lambda x: np.float32([x]))


def normalized(env):
    return VecNormalize(DummyVecEnv([lambda: env]))


@pytest.mark.parametrize("noise", [0, 1e-9], ids=["exact", "sampled"])
def test_a_model_is_scored_through_its_statistics(noise, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Line-v0", lambda: line(noise))
    model = DQN("MlpPolicy", normalized(line(noise)), policy_kwargs={"net_arch": []}, device="cpu")
    model.env.obs_rms.mean[:] = 9  # so it sees negative numbers, and goes right only at those
    weights = {"0.weight": torch.tensor([[1.0], [-1]]), "0.bias": torch.tensor([0.1, 0])}
    model.q_net.q_net.load_state_dict(weights)
    assert score(gym.make(spec), model, 3).mean_return == pytest.approx(-4)


def test_a_file_that_lacks_its_statistics_is_not_graded():
    model = PERDoubleDQN("MlpPolicy", normalized(gym.make("CartPole-v1")), buffer_size=99)
    model.learn(10).save("model")
    assert "VecNormalize" in rlsuite("evaluate model.zip", 1)
    A2C("MlpPolicy", normalized(gym.make("CartPole-v1")), device="cpu").learn(5).save("a2c")
    with pytest.raises(ValueError, match="VecNormalize"):
        score(gym.make("CartPole-v1"), A2C.load("a2c", device="cpu"))


def test_a_file_of_sb3s_dqn_shows_whether_it_saw_normalized_observations():
    for name, env in [("raw", line(0)), ("normalized", normalized(line(0)))]:
        model = DQN("MlpPolicy", env, buffer_size=99, seed=0, device="cpu").learn(36)
        model.save(name)
    assert model._last_obs.item() < 0
    assert exact.policy_return(line(0), PERDoubleDQN.load("raw", line(0))) in (-4, -9)
    with pytest.raises(ValueError, match="VecNormalize"):
        exact.policy_return(line(0), PERDoubleDQN.load("normalized", line(0)))


def test_a_run_refuses_an_agent_whose_statistics_it_would_lose(monkeypatch):
    Path("normalizing.py").write_text(
        "from stable_baselines3 import A2C\n"
        "from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize\n"
        "class Agent(A2C):\n    def __init__(self, policy, env, **settings):\n"
        "        super().__init__(policy, VecNormalize(DummyVecEnv([lambda: env])), **settings)\n"
    )
    monkeypatch.setattr(sys, "path", sys.path.copy())
    assert "VecNormalize" in rlsuite("train CartPole-v1 --algo normalizing:Agent --out run", 1)
    assert not Path("run").exists()
