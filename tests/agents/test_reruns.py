import gymnasium as gym
import numpy as np
import pytest

from rlsuite_agents import SARSA, DynaQ, MonteCarlo, QLearning, Reruns
from rlsuite_agents.reruns import CannotRerun


@pytest.mark.parametrize(
    ("agent", "env", "budget"),
    [
        (QLearning, "FrozenLake-v1", {"total_timesteps": 3_000}),
        (SARSA, "CliffWalking-classic-v0", {"episodes": 40}),
        (DynaQ, "CliffWalking-classic-v0", {"episodes": 5}),
        (MonteCarlo, "FrozenLake-v1", {"episodes": 300}),
    ],
)
def test_a_rerun_is_the_run_of_a_new_model_with_that_seed(agent, env, budget):
    reruns = Reruns(agent("TabularPolicy", gym.make(env), seed=0), **budget)
    for seed in (5, 6):
        model = agent("TabularPolicy", gym.make(env), seed=seed).learn(**budget)
        reruns.restart(seed)
        reruns.advance(step=17)
        reruns.advance()
        assert model.q_table.any()
        np.testing.assert_array_equal(reruns.model.q_table, model.q_table)
        for column in ("step", "return", "length"):
            assert reruns.episodes()[column].tolist() == model.history[column].tolist()


def test_without_a_seed_each_run_starts_afresh_on_new_draws():
    model = SARSA("TabularPolicy", gym.make("CliffWalking-classic-v0"), 0.5, epsilon=0.1, seed=3)
    reruns, means = Reruns(model, episodes=30), []
    for _ in range(100):
        reruns.advance()
        means.append(reruns.episodes()["return"].mean())
        reruns.restart()
    assert len(set(means)) > 90
    assert np.mean(means[50:]) < -100  # a table that was kept would earn about -50


def test_a_model_that_does_not_fuse_is_refused_with_the_reason():
    env = gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), abs)
    with pytest.raises(CannotRerun, match="TransformReward"):
        Reruns(QLearning("TabularPolicy", env), 10)
