"""Masks that a wrapper outdates or that an env trusts, and an env whose rules change."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import wrappers
from own_envs import RIGHT, Line

from gym_rlsuite import exact
from rlsuite_agents import PERDoubleDQN, QLearning, RegretCallback, ValueIteration


class Walled(Line):
    """Its mask forbids going left from the first cell, and its step trusts that."""

    def action_masks(self):
        return np.array([self.x > 0, True])

    def step(self, action):
        self.x += 2 * action - 1
        return self.x, -1.0, self.x == 4, False, {}


class Swapping(gym.Wrapper):
    def step(self, action):
        return self.env.step(1 - action)


class SwappingBoth(Swapping):
    def action_masks(self):
        return self.env.action_masks()[::-1]


def test_a_masked_action_may_leave_the_observation_space():
    assert exact.optimal_return(Walled()) == -4


def test_a_wrapper_that_renumbers_actions_but_not_the_mask_is_refused():
    taxi = wrappers.TransformAction(gym.make("Taxi-v4"), [1, 2, 0, 3, 4, 5].__getitem__, None)
    for env in (taxi, Swapping(Walled())):
        with pytest.raises(ValueError, match=r"turns action \d into \d, but passes on the"):
            QLearning("TabularPolicy", env).learn(10)
    with pytest.raises(ValueError, match="TransformAction turns action"):
        exact.optimal_return(taxi)
    model = PERDoubleDQN("MlpPolicy", taxi, buffer_size=99, action_masking=False)
    assert model.learn(10).num_timesteps == 10


def test_a_wrapper_that_reorders_the_mask_too_or_only_adds_noise_is_taken():
    assert exact.optimal_return(SwappingBoth(Walled())) == -4
    sticky = wrappers.StickyAction(gym.make("Taxi-v4"), 0.5)
    assert QLearning("TabularPolicy", sticky).learn(10).num_timesteps == 10


def test_a_regret_below_zero_is_explained():
    class Advising(Line):
        def action_masks(self):
            return np.array([True, self.x < 3])

    env = wrappers.TimeLimit(Advising(), 9)
    with pytest.warns(UserWarning, match="mask forbids"):
        assert exact.evaluate(env, RIGHT).regret == -5


def test_the_regret_callback_follows_a_change_of_the_rules():
    env = Line(lambda env: {"reward": -env.cost}, cost=1)
    model, callback = QLearning("TabularPolicy", env, seed=0), RegretCallback(env, 500)
    model.learn(1000, callback)
    assert callback.best.expected_return == -4
    env.cost = 3
    model.learn(2000, callback)
    assert callback.evaluations[-1].optimal_return == callback.best.expected_return == -12


def test_values_of_states_that_look_alike_are_named_as_means():
    env = Line(lambda env: {"reward": -9, "truncated": True} if env.steps == 6 else {})
    with pytest.warns(UserWarning, match=r"differ in Line\.steps"):
        exact.state_values(env, RIGHT)


def test_probabilities_in_a_series_go_by_their_labels():
    assert exact.policy_return(Line(), lambda _: pd.Series({1: 1.0, 0: 0.0})) == -4


def test_a_fine_for_running_out_of_time_leaves_the_optimal_values_of_every_cell():
    class Fined(Line):
        def reset(self, **arguments):
            super().reset(**arguments)
            self.x = 2  # so that the best route misses the first two cells
            return 2, {}

    env = Fined(lambda env: {"reward": -99, "truncated": True} if env.steps == 12 else {})
    for values in (
        exact.solve(env).values,
        ValueIteration("TabularPolicy", env, gamma=1).learn(99).values,
    ):
        assert values[:4] == pytest.approx([-4, -3, -2, -1])
