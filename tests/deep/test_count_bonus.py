import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize

from rlsuite_agents import CountBonusCallback, PERDoubleDQN


class Walk(gym.Env):
    """Of four cells, it enters 1, 1, 3 and, as it ends, 3 again. Each step pays 10."""

    observation_space, action_space = gym.spaces.Box(-2, 2, (1,)), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.ahead = [-0.9, -0.1, 1.5, 2.0]
        return np.float32([-2]), {}

    def step(self, action):
        return np.float32([self.ahead.pop(0)]), 10.0, not self.ahead, False, {}


def learned(agent, env, bonus):
    model = agent("MlpPolicy", env, buffer_size=20, learning_starts=20)
    model.set_logger(Logger(None, []))
    return model.learn(8, bonus)


@pytest.mark.parametrize("agent", [DQN, PERDoubleDQN])
def test_the_agent_learns_from_the_bonus_and_the_logs_do_not_show_it(agent):
    model = learned(agent, Walk(), bonus := CountBonusCallback(scale=2, bins=4))
    stored = np.unique(model.replay_buffer.sample(500).rewards)
    assert stored == pytest.approx(8 + 2 / np.sqrt([4, 3, 2, 1]))
    assert bonus.visits.tolist() == [0, 4, 0, 4]
    assert [each["r"] for each in model.ep_info_buffer] == [40, 40]


@pytest.mark.parametrize(
    ("env", "bins", "cause"),
    [
        (lambda: "CartPole-v1", 4, "bounded Box"),
        (lambda: "Acrobot-v1", 25, "too many cells"),
        (lambda: VecNormalize(make_vec_env(Walk)), 4, "VecNormalize"),
    ],
)
def test_what_cannot_be_counted_is_refused(env, bins, cause):
    with pytest.raises(ValueError, match=cause):
        learned(DQN, env(), CountBonusCallback(bins=bins))
