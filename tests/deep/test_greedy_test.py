import gymnasium as gym
import pytest
from deep_models import assert_same, small
from stable_baselines3 import A2C
from stable_baselines3.common.logger import Logger

from gym_rlsuite.wrappers import ShrinkingTimeLimit
from rlsuite_agents import GreedyTestCallback


def cliff():
    return gym.make("CliffWalking-terminal-v0", map=["S..G"])


def test_it_stops_once_the_greedy_policy_escapes_the_maze_on_either_loop():
    models, tests = [], []
    for fused in (True, False):
        env = ShrinkingTimeLimit(gym.make("Maze-v0", maze_seed=1))
        settings = {"buffer_size": 50_000, "exploration_decay": 0.8, "train_freq": 2, "n_steps": 3}
        policy_kwargs = {"fourier_features": {"n_frequencies": 16, "scale": 20}}
        tests.append(
            GreedyTestCallback(gym.make("Maze-v0", maze_seed=1), learning_rate_factor=0.99)
        )
        model = small(env, fused=fused, policy_kwargs=policy_kwargs, **settings)
        models.append(model.learn(200_000, tests[-1]))
    assert_same(*models)
    assert tests[0].solved_at == tests[1].solved_at == models[0].num_timesteps < 200_000
    assert tests[0].passes()


def test_each_failed_test_lowers_our_learning_rate():
    test = GreedyTestCallback(cliff(), max_steps=2, max_exploration=2, learning_rate_factor=0.5)
    model = small(cliff(), learning_rate=1e-3, exploration_final_eps=1, fused=False).learn(
        200, test
    )
    assert test.n_tests == model._episode_num > 2
    assert test.solved_at is None
    assert model._schedules.clock.learning_rate() == 1e-3 * 0.5**test.n_tests


def test_each_failed_test_lowers_a_stock_agents_learning_rate():
    test, model = GreedyTestCallback(cliff(), max_steps=2), A2C("MlpPolicy", cliff(), 1e-3, seed=0)
    model.set_logger(Logger(None, []))
    model.learn(200, test)
    assert test.n_tests > 2
    assert model.lr_schedule(0.5) == pytest.approx(1e-3 * 0.8**test.n_tests)


def test_no_test_is_made_while_the_agent_explores_much():
    test = GreedyTestCallback(cliff())
    model = small(cliff(), exploration_final_eps=0.3, fused=False).learn(200, test)
    assert model._episode_num > test.n_tests == 0


def test_an_env_that_reports_no_success_is_refused():
    with pytest.raises(ValueError, match="is_success"):
        small().learn(200, GreedyTestCallback(gym.make("CartPole-v1")))
