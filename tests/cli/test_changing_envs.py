"""A run is scored on its own env as that stands, if a new one would play otherwise."""

import functools
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from command_line import train
from own_envs import Switching

from rlsuite_agents import LinearQLearning, QLearning
from rlsuite_train import Contender, compare
from rlsuite_train.trained_env import changed_env


class Stubborn:
    """A plain agent that always pulls the first arm."""

    def __init__(self, env, gamma):
        self.env = env

    def learn(self, steps):
        for _ in range(steps):
            self.env.reset()
            self.env.step(0)

    def predict(self, observation):
        return 0


class Staged(gym.Wrapper):
    """Pays a bonus for each step from the tenth episode on, and logs its rewards."""

    def __init__(self, env, bonus):
        super().__init__(env)
        self.episodes, self.rewards, self.bonus = 0, [], bonus

    def reset(self, **options):
        self.episodes += 1
        return self.env.reset(**options)

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.rewards.append(reward + self.bonus * (self.episodes >= 10))
        return observation, self.rewards[-1], *rest


@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_agent_that_follows_a_switch_wins(noise):
    agents = {
        "quick": Contender("q-learning", settings={"learning_rate": 0.5, "epsilon": 0.3}),
        "stubborn": Stubborn,
    }
    env = functools.partial(Switching, noise)
    found = compare(env, agents, steps=2000, seeds=2, points=2, jobs=1)
    means = found.finals.groupby("algo")["return"].mean().to_dict()
    assert means == pytest.approx({"quick": 1, "stubborn": 0}, abs=0.01)


def test_train_scores_the_last_stage(no_pictures):
    assert train("own_envs:Switching --algo q-learning --steps 5000")["mean_return"] == 1


@pytest.mark.parametrize(
    "env_id", ["CartPole-v1", "Banana-v0", "Maze-random-v0", "Racetrack-L-mild-v0"]
)
def test_an_env_that_only_keeps_a_log_has_not_changed(env_id):
    def changed(bonus):
        def make():
            return Staged(gym.make(env_id, max_episode_steps=20), bonus)

        features = {"features": lambda _: np.ones(1)}
        model = LinearQLearning("LinearPolicy", make(), policy_kwargs=features, seed=0).learn(400)
        return changed_env(model, make(), 20)

    assert changed(0) is None
    assert changed(1e3).copy(0).episodes > 10


def test_the_copies_draw_apart_and_leave_the_env_and_its_file_alone():
    with Path("log.txt").open("w") as log:
        model = QLearning("TabularPolicy", env := Switching(1, log), seed=0).learn(1500)
        before = env.pulls, env.np_random.bit_generator.state, log.tell()
        copies = changed_env(model, Switching(1), 1).copies(0, 400)
        copies.reset()
        rewards = copies.step(np.ones(400, int))[1]
        assert (env.pulls, env.np_random.bit_generator.state, log.tell()) == before
    assert (rewards.mean(), rewards.std()) == pytest.approx((1, 1), abs=0.2)
