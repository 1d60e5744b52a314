import random

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import rivers
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from gym_rlsuite import exact
from rlsuite_agents import LinearSARSA, PERDoubleDQN, QLearning, RegretCallback, ValueIteration

CLIFF = "CliffWalking-terminal-v0"
SHORT_CLIFF = {"map": ["....", "SCCG"], "slip": 0.3, "max_episode_steps": 15}
MODELS = {
    "tabular": lambda env: QLearning("TabularPolicy", env, seed=0),
    "linear": lambda env: LinearSARSA("LinearPolicy", env, seed=0),
    "per-ddqn": lambda env: PERDoubleDQN("MlpPolicy", env, 0.01, buffer_size=500, seed=0),
    "dqn": lambda env: DQN("MlpPolicy", env, 0.01, buffer_size=500, seed=0, device="cpu"),
    "ppo": lambda env: PPO("MlpPolicy", env, 0.003, 128, n_epochs=2, seed=0, device="cpu"),
}


def sampled(model, deterministic, count=4_000):
    envs = gym.make_vec(CLIFF, count, **SHORT_CLIFF)
    observations, _ = envs.reset(seed=0)
    returns, successes, is_running = np.zeros(count), np.zeros(count), np.ones(count, bool)
    while is_running.any():
        actions = model.predict(observations, deterministic=deterministic)[0]
        observations, rewards, terminated, truncated, info = envs.step(actions)
        returns += rewards * is_running
        successes += info["is_success"] * is_running
        is_running &= ~(terminated | truncated)
    return returns, successes


@pytest.mark.parametrize(
    ("name", "deterministic"),
    [(name, True) for name in MODELS] + [("tabular", False), ("linear", False), ("ppo", False)],
)
def test_exact_figures_agree_with_a_large_sample(name, deterministic):
    env = gym.make(CLIFF, **SHORT_CLIFF)
    callback = RegretCallback(env, 400, deterministic=deterministic, target_regret=1e9)
    model = MODELS[name](env).learn(10_000, callback)  # it stops at the first evaluation
    [found] = callback.evaluations
    figures = found.expected_return, found.success_probability
    for figure, sample in zip(figures, sampled(model, deterministic), strict=True):
        assert figure == pytest.approx(sample.mean(), abs=4 * sample.std() / 4_000**0.5 + 2e-3)


@pytest.mark.parametrize("name", MODELS)
def test_training_and_the_global_generators_are_left_unchanged(name):
    def trained(is_watched):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        env = gym.make(CLIFF, **SHORT_CLIFF)
        callbacks = [RegretCallback(env, 70, deterministic=each) for each in (True, False)]
        model = MODELS[name](env).learn(256, callbacks if is_watched else None)
        weights = [each.tolist() for each in model.policy.state_dict().values()]
        return weights, random.random(), np.random.random(), torch.rand(1).item()

    assert trained(True) == trained(False)


def test_the_fused_loop_is_kept_and_sees_what_the_stepped_one_sees():
    def watched(fused):
        callback = RegretCallback(gym.make(CLIFF), 333)
        env = make_vec_env(CLIFF, 2)
        QLearning("TabularPolicy", env, seed=1, fused=fused).learn(4_000, callback)
        return callback.timesteps, callback.evaluations

    assert watched(True) == watched(False)
    assert watched(True)[0] == list(range(666, 4_000, 666))


def test_each_evaluation_is_logged():
    env = gym.make("FrozenLake-v1")
    model = QLearning("TabularPolicy", env, seed=0)
    model.set_logger(configure("log", ["csv"]))
    model.learn(30_000, RegretCallback(env, 10_000))
    log = pd.read_csv("log/progress.csv").dropna(subset="exact/regret")
    assert log["time/total_timesteps"].tolist() == [10_000, 20_000, 30_000]
    assert log["exact/return"].iloc[-1] == pytest.approx(exact.policy_return(env, model))
    assert np.allclose(log["exact/return"] + log["exact/regret"], 0.744190)
    assert np.allclose(log["exact/success_probability"], log["exact/return"])


def test_the_best_model_is_kept_although_later_ones_are_worse():
    env = gym.make("FrozenLake-v1")
    callback = RegretCallback(env, 500, best_model_save_path="best")
    QLearning("TabularPolicy", env, 0.9, seed=0).learn(30_000, callback)
    returns = [each.expected_return for each in callback.evaluations]
    assert returns[-1] < max(returns) == callback.best.expected_return
    assert exact.policy_return(env, QLearning.load("best/best_model")) == max(returns)


def test_a_resumed_run_replaces_the_best_model_only_with_a_better_one_of_the_same_task():
    def go_on(model, env):
        callback = RegretCallback(env, 1, best_model_save_path="best")
        model.learn(1, callback, reset_num_timesteps=False)
        return QLearning.load("best/best_model").num_timesteps

    env = gym.make("FrozenLake-v1")
    model = QLearning("TabularPolicy", env, seed=0)
    model.q_table[:] = exact.solve(env, 0.99).q_values
    assert go_on(model, env) == 1
    model.q_table[:] = 0
    assert go_on(model, env) == 1
    assert go_on(model, gym.make("FrozenLake-v1", is_slippery=False)) == 3


@pytest.mark.parametrize(("agent", "period"), [(QLearning, 500), (ValueIteration, 1)])
def test_training_stops_as_soon_as_the_target_is_met(agent, period):
    env = gym.make(CLIFF)
    callback = RegretCallback(env, period, target_regret=0)
    model = agent("TabularPolicy", env, seed=0).learn(10**6, callback)
    *earlier, last = (each.regret for each in callback.evaluations)
    assert last == 0
    assert all(earlier)
    assert model.num_timesteps == callback.timesteps[-1]


def test_a_model_under_vec_normalize_is_shown_normalized_observations():
    env, normalized = gym.make("Maze-v0"), VecNormalize(make_vec_env("Maze-v0"))
    callback = RegretCallback(env, 200, target_regret=1e9)
    model = MODELS["ppo"](normalized).learn(1_000, callback)

    def play(observation):
        return model.predict(normalized.normalize_obs(observation), deterministic=True)

    assert callback.best.expected_return == pytest.approx(exact.policy_return(env, play))
    assert callback.best.expected_return != exact.policy_return(env, model.policy)


class Shielded(PERDoubleDQN):
    def predict(self, *arguments, **options):
        return 0 * super().predict(*arguments, **options)[0], None


def keyed_maze():
    env = gym.make("Maze-v0", max_episode_steps=20)
    space = gym.spaces.Dict(place=env.observation_space)
    return gym.wrappers.TransformObservation(env, lambda place: {"place": place}, space)


def test_under_vec_normalize_a_users_predict_counts_and_the_statistics_are_saved(tmp_path):
    callback = RegretCallback(keyed_maze(), 5, best_model_save_path=tmp_path)
    normalized = VecNormalize(make_vec_env(keyed_maze))
    Shielded("MultiInputPolicy", normalized, buffer_size=50, seed=0).learn(5, callback)
    assert callback.best.expected_return == exact.policy_return(keyed_maze(), lambda _: 0)
    saved = VecNormalize.load(tmp_path / "best_vecnormalize.pkl", make_vec_env(keyed_maze))
    assert np.array_equal(saved.obs_rms["place"].mean, normalized.obs_rms["place"].mean)


def test_a_model_is_not_scored_on_observations_of_another_scale():
    env = gym.make("Maze-v0")
    normalized = MODELS["per-ddqn"](VecNormalize(make_vec_env("Maze-v0"))).learn(1)
    with pytest.raises(ValueError, match="VecNormalize"):
        exact.policy_return(env, normalized.policy)
    rescaled = gym.wrappers.RescaleObservation(gym.make("Maze-v0"), np.float32(-3), np.float32(3))
    with pytest.raises(ValueError, match="Wrap the env as in training"):
        MODELS["per-ddqn"](rescaled).learn(1, RegretCallback(env))


def test_a_policy_that_depends_on_history_is_refused_before_it_trains():
    stacked = PPO("MlpPolicy", VecFrameStack(make_vec_env("Maze-v0"), 2), device="cpu")
    for model in (stacked, RecurrentPPO("MlpLstmPolicy", "Maze-v0", device="cpu")):
        with pytest.raises(ValueError, match="depends on history"):
            model.learn(100, RegretCallback(gym.make("Maze-v0")))
        assert model.num_timesteps == 0


@pytest.mark.parametrize(
    ("env_id", "options", "cause"),
    [
        ("CartPole-v1", {}, "No exact model"),
        (CLIFF, {"eval_freq": 0}, "eval_freq"),
        (CLIFF, {"target_regret": -1}, "target_regret"),
    ],
)
def test_bad_arguments_are_refused_at_once(env_id, options, cause):
    with pytest.raises(ValueError, match=cause):
        RegretCallback(gym.make(env_id), **options)


@pytest.mark.parametrize(("given", "used"), [(None, 0.9), (0.8, 0.8)])
def test_on_an_env_that_never_ends_it_discounts_and_says_so(given, used, capsys):
    env = gym.make(rivers.TABLE)
    callback = RegretCallback(env, 2_000, gamma=given, verbose=1)
    model = QLearning("TabularPolicy", env, gamma=0.9, initial_q=10, seed=0)
    model.set_logger(configure("log", ["csv"]))
    model.learn(6_000, callback)
    last = pd.read_csv("log/progress.csv").dropna(subset="exact/return").iloc[-1]
    assert last["exact/return"] == pytest.approx(rivers.values(np.ones(6, int), used)[0])
    assert last["exact/gamma"] == callback.best.gamma == used
    assert f"discounted by {used}" in capsys.readouterr().out


def test_an_infinite_optimum_is_refused_before_any_training():
    model = QLearning("TabularPolicy", gym.make(rivers.TABLE), gamma=1)
    with pytest.raises(ValueError, match="gamma below 1"):
        model.learn(20_000, RegretCallback(gym.make(rivers.TABLE)))
    assert model.num_timesteps == 0


def test_hidden_state_leaves_the_return_exact_and_the_regret_unknown():
    env = gym.make("ShortCorridor-v0", max_episode_steps=20)
    model = QLearning("TabularPolicy", env, seed=0, fused=False)
    with pytest.warns(UserWarning, match="the regret is NaN"):
        model.learn(10, callback := RegretCallback(env, 10))
    assert callback.best.expected_return == -20
    assert np.isnan(callback.best.regret)
    with pytest.raises(exact.HiddenState):
        model.learn(10, RegretCallback(env, 10, target_regret=1))
