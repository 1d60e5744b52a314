import gymnasium as gym
import numpy as np
import pytest

import gym_rlsuite  # noqa: F401
from gym_rlsuite.rollout import greedy, rollout


class NoUpAtTheStart(gym.Wrapper):
    def action_masks(self):
        return [self.unwrapped.observation() != 36, True, True, True]


class FirstAllowed:
    def predict(self, observation, deterministic, action_masks=None):
        return np.argmax(action_masks, axis=-1), None


@pytest.mark.parametrize("is_vector", [False, True])
def test_a_policy_is_told_what_an_action_masks_method_allows(is_vector):
    def make():
        return NoUpAtTheStart(gym.make("CliffWalking-terminal-v0"))

    env = gym.vector.SyncVectorEnv([make] * 2) if is_vector else make()
    *_, last = rollout(env, greedy(FirstAllowed()))
    assert (last.steps, np.all(last.episode_return == -100)) == (1, True)  # right, over the edge
