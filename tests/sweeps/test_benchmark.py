"""Several envs in one comparison."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from command_line import rlsuite
from own_envs import COIN, Line
from scipy.stats import trim_mean

from gym_rlsuite import exact
from rlsuite_train import compare
from rlsuite_train.sweeps import aggregates

LAKE, CLIFF = "FrozenLake-v1", "CliffWalking-terminal-v0"
SHORT = {"max_episode_steps": 20}


def test_the_interquartile_mean_and_the_profile_are_the_hand_worked_ones():
    scores = [np.array([0.0, 0.2, 0.9, 5.0]), np.array([-3.0, 0.4, 0.5, 1.0])]
    assert aggregates.iqm_interval(scores).mean == pytest.approx((0.2 + 0.4 + 0.5 + 0.9) / 4)
    shares = aggregates.profile(scores, np.array([-9, 0.45, 2]))
    assert shares.mean.tolist() == [1, 0.5, 0.125]


@pytest.mark.parametrize("runs", [1, 2, 3, 5, 10])
def test_the_interquartile_mean_is_scipys_and_failed_runs_do_not_reweigh_the_envs(runs):
    scores = np.random.default_rng(runs).normal([[0], [1], [3]], 1, (3, runs))
    assert aggregates.interquartile_mean(*scores) == pytest.approx(trim_mean(scores.ravel(), 0.25))
    thrice = np.tile(scores, 3)
    thinned = aggregates.interquartile_mean(*thrice[:2], scores[2])
    assert thinned == pytest.approx(trim_mean(thrice.ravel(), 0.25))


def test_a_threshold_that_a_random_policy_passes_does_not_turn_the_scale_over():
    found = compare(["Acrobot-v1"], ["linear-sarsa"], steps=50, seeds=2, points=1, env_args=SHORT)
    low, high = found.anchors["Acrobot-v1"]
    assert (high.name, high.value) == ("the best run", -20)
    assert np.all(low.value <= high.value)


def test_the_random_policy_plays_an_env_with_a_dict_of_observations():
    space = gym.spaces.Dict(x=gym.spaces.Discrete(5))
    keyed = gym.wrappers.TimeLimit(Line(observe=lambda x: {"x": x}, observation_space=space), 9)
    found = compare({"keyed": keyed}, ["value-iteration"], steps=9, seeds=1)
    expected = exact.policy_return(gym.wrappers.TimeLimit(Line(), 9), COIN)
    assert found.anchors["keyed"][0].value == pytest.approx(expected)


def test_the_bootstrap_draws_within_each_env():
    assert aggregates.iqm_interval([np.zeros(6), np.ones(6)]) == (0.5, 0.5, 0.5)


def test_equal_agents_are_seldom_told_apart_and_unequal_ones_are(monkeypatch):
    monkeypatch.setattr(aggregates._bootstrap, "__defaults__", (500,))
    rng, means = np.random.default_rng(0), np.array([[0.2], [0.5], [0.6]])

    def share_told_apart(lead):
        samples = means + rng.normal(0, 0.2, (150, 2, 3, 5))
        gaps = [aggregates.iqm_difference(list(a + lead), list(b)) for a, b in samples]
        return np.mean([gap.low > 0 or gap.high < 0 for gap in gaps])

    assert share_told_apart(0) < 0.09
    assert share_told_apart(0.3) > 0.85


def test_a_score_runs_from_the_random_policy_to_the_optimum_unless_bounds_are_given():
    envs, bounds = {"lake": LAKE, "cliff": CLIFF}, {"cliff": (0, 76)}
    found = compare(envs, ["sarsa", "value-iteration"], steps=3_000, seeds=2, bounds=bounds)
    random = exact.policy_return(gym.make(LAKE), np.full((16, 4), 0.25))
    raw = found.comparisons["lake"].finals["return"]
    expected = (raw - random) / (exact.optimal_return(LAKE) - random)
    assert found.scores.query("env == 'lake'")["score"].tolist() == pytest.approx(list(expected))
    assert found.scores["score"].tolist()[-2:] == [0.5, 0.5]


def test_a_policy_that_never_finishes_scores_no_more_than_any_other():
    found = compare(["CliffWalking-v1", LAKE], ["sarsa", "value-iteration"], steps=50, seeds=2)
    cliff = found.scores.query("env == 'CliffWalking-v1'")
    assert cliff[["raw", "score"]].to_numpy().tolist() == [[-np.inf, 0]] * 2 + [[-13, 1]] * 2


def test_the_command_writes_a_report_over_the_envs_and_resumes(no_report):
    line = f"compare {LAKE} {CLIFF} --algo sarsa --algo value-iteration --steps 99 --seeds 4"
    assert "value-iteration does better than sarsa, by " in rlsuite(f"{line} --out out")
    assert len(pd.read_csv("out/scores.csv")) == 16
    assert len(pd.read_csv(f"out/2-{CLIFF}/finals.csv")) == 8
    assert rlsuite(f"{line} --out out").count("8 of 8 runs were already finished") == 2
    assert "holds a different sweep" in rlsuite(f"{line} --epsilon 0.5 --out out", exit_code=1)


@pytest.mark.parametrize(
    ("env", "bounds", "message"),
    [
        ([], None, "at least one env"),
        ([LAKE, "Clif-v0"], None, "Unknown env"),
        (LAKE, {LAKE: (0, 1)}, "give a list of envs"),
        ([LAKE], {"FrozenLak": (0, 1)}, "Did you mean"),
        ([LAKE], {LAKE: (1, 1)}, "two different numbers"),
    ],
)
def test_bad_input_is_refused_before_any_run(env, bounds, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        compare(env, "sarsa", bounds=bounds, out="out")
    assert not list(tmp_path.iterdir())
