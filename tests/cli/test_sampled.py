"""Sampled figures: fresh episodes, and intervals that hold the truth as often as they claim."""

import json
import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from command_line import rlsuite, train
from scipy import stats

from gym_rlsuite.rollout import greedy, rollout
from rlsuite_train import compare, scoring
from rlsuite_train.statistics import rate_interval, return_interval
from rlsuite_train.sweeps.report import result_section


class Coin(gym.Env):
    """One step, which succeeds and pays 1 three times in ten, whatever the action."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        wins = math.exp(self.np_random.random()) < math.exp(0.3)  # so that it has no table
        return 0, float(wins), True, False, {"is_success": wins}


@pytest.fixture
def coin(monkeypatch):
    monkeypatch.setitem(gym.registry, "Coin-v0", gym.envs.registration.EnvSpec("Coin-v0", Coin))
    return "Coin-v0"


@pytest.mark.parametrize("count", [20, 200])
@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda random, size: random.normal(3, 2, size), 3),
        (lambda random, size: random.exponential(1, size), 1),
        (lambda random, size: random.choice([-1, 0, 1], size, p=[0.48, 0.09, 0.43]), -0.05),
        (lambda random, size: random.choice([20, 500], size, p=[0.08, 0.92]), 461.6),
    ],
    ids=["normal", "skewed", "cards", "rare falls"],
)
def test_an_interval_seldom_misses_the_true_mean(draw, truth, count):
    samples = draw(np.random.default_rng(0), (600, count)).astype(float)
    _, low, high = np.transpose([return_interval(each) for each in samples])
    assert ((truth < low) | (high < truth)).mean() < 0.07
    if count == 200:  # and it is not needlessly wide
        assert np.nanmean(high - low) < 1.2 * 2 * 1.96 * samples.std() / count**0.5


@pytest.mark.parametrize(("hits", "count"), [(0, 10), (1, 20), (7, 9), (100, 100)])
def test_a_rate_has_clopper_and_pearsons_interval(hits, count):
    oracle = stats.binomtest(hits, count).proportion_ci()
    assert rate_interval(hits / count, count)[1:] == pytest.approx(tuple(oracle))


def test_a_rare_payoff_is_bounded_as_its_rate_is():
    high = return_interval(np.r_[np.full(19, 5.0), 15]).high
    assert high == pytest.approx(5 + 10 * stats.binomtest(1, 20).proportion_ci().high)


def test_a_few_episodes_get_no_interval():
    np.save("left.npy", np.zeros(6, int))
    line = "evaluate left.npy --env rivers:RiverPlain-v0 --env-arg max_episode_steps=1"
    assert "an interval takes 20" in rlsuite(f"{line} --episodes 19")


def test_equal_returns_get_no_interval():
    np.save("left.npy", np.zeros(6, int))
    line = (
        "evaluate left.npy --env rivers:RiverPlain-v0 --env-arg max_episode_steps=3 --episodes 20"
    )
    assert "all 20 episodes were alike, but up to 16.8% may differ" in " ".join(
        rlsuite(line).split()
    )
    assert json.loads(rlsuite(f"{line} --json"))["return_low"] is None


def test_each_point_of_a_curve_has_fresh_episodes_and_a_band(coin, monkeypatch):
    bands = []

    def note(figure, *_, **__):
        bands.extend(each.get_paths()[0].vertices[:, 1] for each in figure.axes[0].collections[:1])

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", note)
    output = rlsuite(f"train {coin} --algo q-learning --steps 100 --seed 0 --out run")
    rows, summary = (
        pd.read_csv("run/progress.csv"),
        json.loads(Path("run/summary.json").read_text()),
    )
    assert rows["greedy/return"].nunique() == len(rows) == 5
    assert rows["greedy/test_episodes"].tolist() == [4_000] * 4 + [30_000]
    assert rows["greedy/return"].tolist() == pytest.approx([0.3] * 5, abs=0.025)
    assert set(bands[0].round(9)) == {
        *rows[["greedy/return_low", "greedy/return_high"]].round(9).stack()
    }
    assert summary["success_low"] < 0.3 < summary["success_high"] < summary["success_low"] + 0.011
    assert f"interval {summary['return_low']:.4f} to {summary['return_high']:.4f}" in output
    assert f"interval {summary['success_low']:.1%} to {summary['success_high']:.1%}" in output


def test_a_comparison_samples_afresh_and_bounds_its_success_rate(coin, monkeypatch):
    monkeypatch.setattr("rlsuite_train.sweeps.run.FINAL_BUDGET", scoring.CURVE_BUDGET)
    found = compare(coin, ["sarsa"], steps=30, seeds=2, points=3, jobs=1)
    assert found.runs["return"].nunique() == 6
    assert (found.finals["return_low"] < found.finals["return"]).all()
    least = rate_interval(found.summary["success"][0], 8_000)
    assert found.summary["success_low"][0] <= least.low
    assert found.summary["success_high"][0] >= least.high
    assert f"{found.summary['success_low'][0]:.1%} to" in str(result_section(found).tables[0].rows)


def test_a_point_that_cannot_be_scored_costs_no_training(no_pictures, monkeypatch):
    whole, real = train("FrozenLake-v1 --algo sarsa --steps 5000", "whole"), scoring.Scorer.score

    def fragile(self, model, *rest, **named):
        return real(self, model, *rest, **named) if model.num_timesteps > 2_000 else 1 / 0

    monkeypatch.setattr(scoring.Scorer, "score", fragile)
    assert train("FrozenLake-v1 --algo sarsa --steps 5000")["mean_return"] == whole["mean_return"]
    rows = pd.read_csv("run/progress.csv")
    assert rows["greedy/return"].isna().tolist() == [True, True, False, False, False]
    assert "ZeroDivisionError" in rows["greedy/scoring_error"][0]
    found = compare("FrozenLake-v1", ["sarsa"], steps=5000, seeds=1, points=5, jobs=1)
    assert found.runs["return"].tolist()[2:] == pytest.approx(rows["greedy/return"].tolist()[2:])


class Pusher:
    def predict(self, observations, deterministic):
        return 2 * (observations[..., 1] >= 0), None


def test_a_twin_plays_the_episodes_that_its_env_would(monkeypatch):
    env = gym.make("MountainCar-v0")
    *_, real = rollout(gym.make_vec(env.spec, 8), greedy(Pusher()), seed=3, gamma=0.99)
    monkeypatch.delattr(gym, "make_vec")
    compiled = scoring.score(env, Pusher(), 8, seed=3, gamma=0.99)
    assert compiled.returns.tolist() == real.episode_return.tolist()
    assert len(set(compiled.returns)) > 1
