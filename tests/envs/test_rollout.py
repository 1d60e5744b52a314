import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from own_envs import Line

import gym_rlsuite  # noqa: F401
from gym_rlsuite.rendering.stage import Stage
from gym_rlsuite.rollout import greedy, rollout
from gym_rlsuite.starts import start_at
from gym_rlsuite.wrappers import TerminatingTimeLimit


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


def test_the_first_reward_is_not_discounted():
    moments = rollout(
        gym.make("CliffWalking-classic-v0", max_episode_steps=3), lambda *_: 0, 0, 0.5
    )
    assert [now.episode_return for now in moments] == [0, -1, -1.5, -1.75]


def test_a_terminating_time_limit_does_not_also_truncate():
    env = TerminatingTimeLimit(gym.make("RiverSwim-v0"), 2)
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), (True, False)]


def test_states_that_look_alike_are_starts_in_their_own_proportions():
    mdp = gym.make("ShortCorridor-v0").unwrapped.mdp
    uneven = dataclasses.replace(mdp, start=[0.25, 0.75, 0, 0])
    assert start_at(uneven, 0).mdp.start.tolist() == [0.25, 0.75, 0, 0]


def test_a_gif_that_leaves_steps_out_still_shows_the_last():
    env = gym.make("CliffWalking-classic-v0", max_episode_steps=3)
    env.unwrapped.metadata = env.metadata | {"render_fps": 50}
    stage = Stage(env, seed=0)
    frames = stage.frames(stage.episode(lambda *_: 0))
    assert [env.unwrapped.episode_steps for _ in frames] == [0, 2, 3]


def test_a_sub_env_that_gives_no_mask_allows_every_action():
    def masked():
        return Line(lambda _: {"info": {"action_mask": np.int8([0, 1])}})

    masks = []

    def choose(_, info):
        masks.append(info.get("action_mask"))
        return np.ones(2, int)

    list(rollout(gym.vector.SyncVectorEnv([Line, masked]), choose))
    assert masks[1].tolist() == [[1, 1], [0, 1]]
