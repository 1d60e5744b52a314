import io
import itertools

import gymnasium as gym
import numpy as np
import pytest
from every_agent import Script, constant_epsilon, make, outcome, small_track
from stable_baselines3 import DQN
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule, LinearSchedule

from rlsuite_agents import QLearning
from rlsuite_agents.core import schedules

FALLING = {
    "exploration_initial_eps": 1.0,
    "exploration_final_eps": 0.05,
    "exploration_fraction": 0.5,
}


def rates(model, steps, **arguments):
    seen = []
    model.learn(steps, lambda *_: seen.append(model.exploration_rate) or True, **arguments)
    return seen


def test_epsilon_follows_sb3s_linear_schedule():
    expected = [LinearSchedule(1.0, 0.05, 0.5)(1 - step / 100) for step in range(100)]
    assert rates(make("QLearning", **FALLING), 100) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["QLearning", "PERDoubleDQN"])
def test_further_training_puts_epsilon_where_sb3_does_and_a_new_run_starts_over(name):
    ours, theirs = make(name, **FALLING), DQN("MlpPolicy", small_track(), buffer_size=9, **FALLING)
    theirs.set_logger(Logger(None, []))
    later = [rates(each.learn(100), 300, reset_num_timesteps=False) for each in (ours, theirs)]
    assert later[0][1:] == pytest.approx(later[1][1:])
    assert rates(ours, 100)[0] == 1


def test_a_step_size_that_ran_down_to_zero_learns_again_in_further_training():
    env = Script([(1, 1.0, True, False)])
    model = make("QLearning", env, learning_rate=lambda remaining: remaining / 2).learn(2)
    model.learn(2, reset_num_timesteps=False)
    assert 1 - model.q_table[0, 0] == pytest.approx((1 - 0.5) * (1 - 0.25) ** 2 * (1 - 0.125))


def test_a_schedule_that_reads_the_model_is_asked_at_every_step():
    model = make("QLearning", Script([(1, reward, True, False) for reward in (3.0, 9.0, 0.0)]))
    model.learning_rate = lambda _: 1 / max(model.num_timesteps, 1)
    assert model.learn(3).q_table[0, 0] == pytest.approx(4)


def test_a_schedule_that_counts_its_calls_does_not_fuse():
    calls = itertools.count(1)
    with pytest.raises(ValueError, match="depends on more than the progress"):
        make("QLearning", learning_rate=lambda _: 1 / next(calls), fused=True).learn(3)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (FALLING, [1, 1, 0.5, 0.5, 0.25, 0.25, 0.125, 0.125, 0.0625, 0.0625, 0.05]),
        ({"exploration": "softmax", "temperature": 8}, [8, 8, 4, 4, 2, 2, 1, 1, 0.5, 0.5, 0.25]),
    ],
)
def test_exploration_decays_by_episode(settings, expected):
    env = Script([(1, 0.0, False, False), (2, 0.0, True, False)])
    assert rates(make("QLearning", env, exploration_decay=0.5, **settings), 11) == expected


@pytest.mark.parametrize(
    ("settings", "step_sizes"),
    [
        ({"learning_rate": 0.5}, [0.5] * 4),
        ({"learning_rate": lambda remaining: remaining / 2}, [0.5, 0.375, 0.25, 0.125]),
        ({"learning_rate": 0.8, "learning_rate_decay": 0.5}, [0.8, 0.4, 0.2, 0.1]),
    ],
)
def test_step_sizes_are_constant_scheduled_or_decayed(settings, step_sizes):
    model = make("QLearning", Script([(1, 1.0, True, False)]), **settings).learn(4)
    assert 1 - model.q_table[0, 0] == pytest.approx(np.prod(1 - np.array(step_sizes)))


def test_a_step_size_changed_between_or_during_calls_is_used():
    model = make("QLearning", Script([(1, 1.0, True, False)]), learning_rate=0.5).learn(1)
    model.learning_rate = 0.2

    def freeze(*_):
        if model.num_timesteps == 2:
            model.lr_schedule = ConstantSchedule(0.0)
        return True

    assert model.learn(5, freeze).q_table[0, 0] == pytest.approx(0.6)


@pytest.mark.parametrize("learning_rate", [1.5, lambda _: 1.5, lambda _: np.nan, -0.1])
def test_a_step_size_out_of_range_is_refused(learning_rate):
    with pytest.raises(ValueError, match=r"learning_rate must be a number in \[0, "):
        make("QLearning", learning_rate=learning_rate).learn(1)


@pytest.mark.parametrize(
    "settings", [constant_epsilon(0.2), {"exploration_decay": 0.99, "learning_rate_decay": 0.99}]
)
@pytest.mark.parametrize("env", [small_track, lambda: gym.make("FrozenLake-v1")])
def test_many_short_calls_with_saves_between_equal_one_long_call(settings, env):
    split = make("QLearning", env(), **settings)
    for steps in (1, 7, 100, 392):
        split.learn(steps, reset_num_timesteps=False).save(file := io.BytesIO())
        split = QLearning.load(file, env())
    assert outcome(split) == outcome(make("QLearning", env(), **settings).learn(500))


def test_a_schedule_that_falls_within_the_first_thousandth_is_followed():
    model, seen = make("QLearning"), []
    model.exploration_schedule = lambda remaining: 1 / (1 + (1 - remaining) * 10**7)
    model.learn(10**7, lambda *_: seen.append(model.exploration_rate) or len(seen) < 300)
    assert seen == pytest.approx(1 / np.arange(1, 301), rel=3e-3)


def test_sb3s_schedule_objects_may_be_edited_in_place():
    model = make("QLearning", Script([(1, 1.0, True, False)]), learning_rate=0.5, **FALLING)
    model.lr_schedule.value_schedule.val, model.exploration_schedule.start = 0.25, 0.75
    assert (rates(model, 1), model.q_table[0, 0]) == ([0.75], 0.25)


def test_steps_set_below_zero_hold_the_schedules_at_their_start():
    model = make("QLearning", **FALLING).learn(100)
    model.num_timesteps = -500
    assert rates(model, 1000, reset_num_timesteps=False)[0] == 1


@pytest.mark.parametrize("knots", [[0.1, 0.5, 1], [0, 0.6, 0.5], [0, 0.5, 2]])
def test_a_stored_schedule_whose_knots_do_not_rise_from_0_to_1_is_refused(knots):
    with pytest.raises(ValueError, match="must rise from 0 to 1"):
        schedules.SampledSchedule(np.ones(3), np.array(knots, float))
