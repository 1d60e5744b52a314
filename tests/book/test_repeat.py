import gymnasium as gym
import numpy as np
import pytest

from rlsuite_agents import DynaQ, MonteCarloPrediction, QLearning, TDPrediction, repeat


def bandit_agent(**settings):
    env = gym.make("Bandit-v0", bandit_seed=None, drift=0.01)
    return QLearning("TabularPolicy", env, epsilon=0.1, visit_scale=1, **settings)


def test_each_run_is_that_of_a_new_model_on_the_stepped_loop():
    model = bandit_agent()
    pulls = repeat(model, 2, episodes=50, first_seed=3)
    tables = repeat(model, 2, [0, 20, 50], measure=lambda each: each.q_table, first_seed=3)
    assert not tables[:, 0].any()
    for run, seed in enumerate([3, 4]):
        alone = bandit_agent(seed=seed, fused=False).learn(20)
        assert np.array_equal(tables[run, 1], alone.q_table)
        alone.learn(30, reset_num_timesteps=False)
        assert np.array_equal(tables[run, 2], alone.q_table)
        assert pulls["return"][run] == pytest.approx(alone.history["return"], abs=1e-6)
        assert np.array_equal(pulls["success"][run], alone.history["success"])
    assert not model.q_table.any()


def test_runs_counted_in_steps_give_their_own_episodes():
    def agent(**settings):
        return MonteCarloPrediction("TabularPolicy", "Blackjack-v1", gamma=1, **settings)

    hands = repeat(agent(), 2, 300)
    for seed, run in enumerate(hands):
        alone = agent(seed=seed, fused=False).learn(300)
        assert run["return"].tolist() == alone.history["return"].tolist()
        assert np.array_equal(agent(seed=seed, fused=True).learn(300).values, alone.values)
    [values] = repeat(agent(), 1, episodes=300_000, measure=lambda each: each.values)
    assert np.array_equal(values, agent(seed=0).learn(episodes=300_000).values)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "total_timesteps or episodes"),
        ({"episodes": 0}, "episodes must be a whole number of at least 1"),
        ({"episodes": [1, 2]}, "needs measure="),
        ({"episodes": [2, 1], "measure": id}, "must rise"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        repeat(bandit_agent(), 2, **arguments)


@pytest.mark.parametrize(
    ("agent", "env_id", "settings", "read"),
    [
        (DynaQ, "Gridworld-dyna-v0", {"planning_steps": 1, "bonus": 1e-4}, "q_table"),
        (TDPrediction, "RandomWalk-v0", {"track_error": True}, "errors"),
    ],
)
def test_a_run_may_have_more_steps_than_a_model_or_the_errors_have_room(
    agent, env_id, settings, read
):
    model = agent("TabularPolicy", env_id, seed=0, **settings)
    [found] = repeat(model, 1, 150_000, measure=lambda each: getattr(each, read))
    alone = agent("TabularPolicy", env_id, seed=0, **settings).learn(150_000)
    assert np.array_equal(found, getattr(alone, read))
