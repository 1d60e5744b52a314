"""Many short runs, their curves, and agents that are not judged by their return."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from command_line import train
from pandas.testing import assert_frame_equal

from gym_rlsuite import exact
from rlsuite_agents import DifferentialSARSA, QLearning, Reruns, TDPrediction
from rlsuite_train import Contender, compare
from rlsuite_train.episodes import BINS
from rlsuite_train.experiment import Experiment
from rlsuite_train.sweeps import curves, run
from rlsuite_train.sweeps.charts import learning_curves

LAKE, CLIFF = "FrozenLake-v1", "CliffWalking-classic-v0"


@pytest.fixture
def ordinary_runs(monkeypatch):
    """The seeds that got a model of their own."""
    seeds, real = [], run.attempt
    monkeypatch.setattr(run, "attempt", lambda job: seeds.append(job.experiment.seed) or real(job))
    return seeds


@pytest.mark.parametrize(
    ("env", "algo", "options"),
    [
        (LAKE, "q-learning", {"steps": 2_000}),
        (CLIFF, "sarsa", {"episodes": 30, "settings": {"learning_rate": "lin_0.9"}}),
        ("Bandit-v0", "q-learning", {"episodes": 50, "env_args": {"bandit_seed": None}}),
        ("RandomWalk-v0", "td-prediction", {"episodes": 10}),
    ],
)
def test_short_runs_share_a_model_and_equal_ordinary_ones(env, algo, options, ordinary_runs):
    shared = compare(env, algo, seeds=20, **options)
    assert len(ordinary_runs) <= 4
    apart = compare(env, algo, seeds=20, measure=lambda *_: {}, **options)
    assert len(ordinary_runs) > 20
    assert shared.finals["training_return"].nunique() > 1
    for table in ("runs", "episodes", "finals"):
        assert_frame_equal(getattr(shared, table), getattr(apart, table), check_exact=True)


def test_short_runs_are_scored_by_the_greedy_actions_of_a_subclass(ordinary_runs):
    class Habit(QLearning):
        def greedy_actions(self, rows):
            return self.visits[rows].argmax(axis=1)

    options = {"settings": {"learning_rate": 0}, "steps": 300, "seeds": 20, "points": 1}
    shared = compare(LAKE, Habit, **options).finals
    assert len(ordinary_runs) <= 4
    assert shared["return"].nunique() > 1  # though every Q-table is all zeros
    assert_frame_equal(shared, compare(LAKE, Habit, measure=lambda *_: {}, **options).finals)


def test_reruns_that_differ_from_an_ordinary_run_are_not_used(ordinary_runs, monkeypatch):
    restart = Reruns.restart
    monkeypatch.setattr(Reruns, "restart", lambda self, seed=None: restart(self, 123))
    compare(CLIFF, "sarsa", steps=500, seeds=20)
    assert len(ordinary_runs) == 20


def test_a_prediction_is_judged_by_its_error_after_each_episode_and_lower_is_better():
    agents = {"still": Contender("td-prediction", {"learning_rate": 0}), "TD": "td-prediction"}
    settings = {"learning_rate": 0.1, "gamma": 1}
    options = {"settings": settings, "episodes": 30, "points": 30, "seeds": 4, "preset": False}
    found = compare("RandomWalk-v0", agents, **options)
    model = TDPrediction("TabularPolicy", "RandomWalk-v0", track_error=True, seed=2, **settings)
    errors = found.runs.query("algo == 'TD' and seed == 2")["value_error"]
    assert errors.tolist() == pytest.approx(model.learn(episodes=30).errors[-30:].tolist())
    assert found.summary["value_error"][0] == pytest.approx(np.sqrt(55 / 36 / 5))
    assert "TD does better than still, by 0." in str(found)
    with pytest.raises(ValueError, match="cannot be compared with ones that act"):
        compare("RandomWalk-v0", ["td-prediction", "sarsa"])


def test_train_logs_and_draws_a_predictions_error():
    summary = train("RandomWalk-v0 --algo td-prediction --episodes 300")
    errors = pd.read_csv("run/progress.csv")["exact/value_error"]
    assert errors.iloc[-1] == pytest.approx(summary["value_error"])
    assert errors.iloc[-1] < errors.iloc[0] / 3
    assert summary["mean_return"] is None


def test_average_reward_is_judged_by_the_exact_gain():
    found = compare("RiverSwim-v0", ["differential-sarsa"], steps=500, seeds=1, preset=False)
    model = DifferentialSARSA("TabularPolicy", "RiverSwim-v0", seed=0).learn(500)
    assert found.finals["gain"][0] == exact.policy_gain("RiverSwim-v0", model)
    assert found.finals["optimal_gain"][0] == pytest.approx(0.428622, abs=1e-6)
    assert "reward per step" in str(found)


def test_curves_are_means_over_the_seeds_of_plain_runs():
    options = {"grid": {"epsilon": [0.1, 0.5]}, "episodes": 12, "seeds": 3, "preset": False}
    found = compare(CLIFF, "q-learning", points=0, **options)
    models = [QLearning("TabularPolicy", gym.make(CLIFF), epsilon=0.5, seed=n) for n in range(3)]
    lengths = np.array([model.learn(episodes=12).history["length"] for model in models])
    curve = found.curves("length", training=True).query("epsilon == 0.5")
    assert curve["episode"].tolist() == list(range(1, 13))
    assert curve["mean"].tolist() == pytest.approx(lengths.mean(axis=0))
    reach = 4.302653 * lengths.std(axis=0, ddof=1) / np.sqrt(3)
    assert (curve["high"] - curve["mean"]).tolist() == pytest.approx(reach)
    assert list(found.summary)[4] == "training_return"
    drawn = learning_curves(found, "length", training=True, whole_grid=True).lines[1]
    assert drawn.low == pytest.approx(np.maximum(curve["mean"] - reach, lengths.min(axis=0)))
    assert drawn.high == pytest.approx(np.minimum(curve["high"], lengths.max(axis=0)))


def test_track_adds_a_column_along_the_run(no_report):
    def visits(env, model):
        return {"visits": model.visits.sum()}

    found = compare(LAKE, "sarsa", episodes=40, points=4, seeds=2, track=visits, out="out")
    assert found.runs["visits"].tolist() == found.runs["step"].tolist()
    assert pd.read_csv("out/runs.csv")["visits"].tolist() == found.runs["step"].tolist()
    assert found.curves("visits")["mean"].tolist() == found.curves("step")["mean"].tolist()
    with pytest.raises(ValueError, match="Did you mean 'visits'"):
        found.curves("visit")


@pytest.mark.parametrize("algo", ["sarsa", "dqn", "per-ddqn"])
def test_epsilon_goes_over_the_presets_schedule(algo):
    model = Experiment.create(LAKE, algo, settings={"epsilon": 0.25}).make_model()
    assert [model.exploration_schedule(left) for left in (1, 0.5, 0)] == [0.25] * 3


def test_a_training_curve_by_step_averages_the_episodes_of_each_stretch():
    bins = np.array([(1, 2, -2, 2, 1), (3, 4, -1, 1, 1), (4, 8, -4, 4, 1)], BINS)
    edges = np.array([0, 4, 8, 12])
    assert curves._means_between(edges, bins, "step", "return") == pytest.approx([-4 / 3, -4, -4])


def test_the_regret_curve_is_the_optimum_less_each_return():
    found = compare(LAKE, "q-learning", steps=4_000, points=4, seeds=3, jobs=1)
    returns = found.runs.groupby("step")["return"].mean().to_numpy()
    regrets = found.curves("regret")["mean"].tolist()
    assert regrets == pytest.approx(exact.optimal_return(LAKE) - returns)
    assert found.draw_curve(column="regret").lines[0].get_ydata().tolist() == regrets


def test_epsilon_is_short_for_that_setting():
    def measure(env, model):
        return {"rate": model.exploration_rate}

    found = compare(LAKE, "sarsa", epsilon=0.37, steps=100, seeds=2, jobs=1, measure=measure)
    assert found.finals["rate"].tolist() == [0.37, 0.37]
    with pytest.raises(ValueError, match="Give epsilon once"):
        compare(LAKE, "sarsa", epsilon=0.37, settings={"epsilon": 0.1})
