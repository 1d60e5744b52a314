"""Small deep models and envs, and ways to compare them."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from rlsuite_agents import PERDoubleDQN

SMALL = {
    "buffer_size": 300,
    "batch_size": 20,
    "learning_starts": 30,
    "learning_rate": 1e-3,
    "target_update_interval": 25,
    "exploration_final_eps": 0.2,
    "policy_kwargs": {"net_arch": [19, 10]},
    "seed": 0,
    "device": "cpu",
}
MIXED = spaces.Dict(
    image=spaces.Box(0, 255, (37, 37, 1), np.uint8),
    level=spaces.Discrete(3, start=5),
    place=spaces.Box(-1, 1, (2,)),
)


def small(env="CartPole-v1", algorithm=PERDoubleDQN, policy="MlpPolicy", **settings):
    return algorithm(policy, env, **SMALL | settings)


def numbers_of(model):
    """Weights, target weights and the optimizer's state, end to end."""
    state = model.policy.optimizer.state_dict()["state"]
    moments = [each[name] for each in state.values() for name in sorted(each)]
    tensors = [*model.policy.state_dict().values(), *moments]
    return torch.cat([each.flatten().float().cpu() for each in tensors]).numpy()


def assert_same(first, second):
    np.testing.assert_array_equal(numbers_of(first), numbers_of(second))
    np.testing.assert_array_equal(first.replay_buffer.priorities, second.replay_buffer.priorities)
    assert first._n_updates == second._n_updates > 0


class Noise(gym.Env):
    """Random observations, and a reward for the last action. `spoil` can change a step's result."""

    def __init__(self, observation_space, action_space=None, length=7, spoil=None):
        self.observation_space = observation_space
        self.action_space = action_space or spaces.Discrete(3)
        self.length, self.spoil, self.total = length, spoil, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps, self.total = self.steps + 1, self.total + 1
        reward = float(action == self.action_space.start + self.action_space.n - 1)
        result = self.observation_space.sample(), reward
        if self.spoil:
            result = self.spoil(self.total, *result)
        return *result, self.steps == self.length, False, {}
