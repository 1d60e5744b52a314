"""Every command on RiverSwim, against linear solves of its arrays."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import rivers
from command_line import rlsuite, train
from rivers import PLAIN, TABLE

from rlsuite_agents import QLearning, ValueIteration
from rlsuite_train import compare
from rlsuite_train.runs.folder import open_run
from rlsuite_train.sampling import STEP_CAP
from rlsuite_train.scoring import Scorer, score

LEFT, RIGHT = np.zeros(6, int), np.ones(6, int)
BEST = rivers.values(RIGHT, 0.9)[0]
OPTIMIST = "--algo q-learning --set gamma=0.9 --set initial_q=10 --steps 9000"


def graded(line):
    output = rlsuite(f"evaluate --json {line}")
    return json.loads(output[output.index("{") :])


@pytest.fixture
def chart_labels(monkeypatch):
    """The y labels of each figure, which is then not drawn."""
    labels = []

    def note(figure, *_, **__):
        labels.extend(axes.get_ylabel().replace("\n", " ") for axes in figure.axes)

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", note)
    return labels


def test_train_scores_at_the_agents_gamma_and_says_so_everywhere(chart_labels):
    output = rlsuite(f"train {TABLE} --algo value-iteration --set gamma=0.9 --out run")
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["mean_return"] == pytest.approx(BEST) == pytest.approx(1.304478)
    assert (summary["scoring_gamma"], summary["success_probability"]) == (0.9, None)
    assert set(pd.read_csv("run/progress.csv")["greedy/scoring_gamma"]) == {0.9}
    assert output.count("discounted by 0.9") == 2
    assert "Return, discounted by 0.9" in chart_labels
    assert "discounted by 0.9" in rlsuite(f"evaluate run --env {TABLE}")
    grade = graded(f"run --env {TABLE} --gamma 0.8")
    assert grade["return"] == pytest.approx(rivers.values(RIGHT, 0.8)[0])
    assert grade["scoring_gamma"] == 0.8


def test_a_plain_env_that_never_ends_is_sampled_at_the_agents_gamma(no_pictures):
    summary = train(f"{PLAIN} {OPTIMIST}")
    actions = QLearning.load("run/model.zip").q_table.argmax(axis=1)
    assert summary["return_low"] < rivers.values(actions, 0.9)[0] < summary["return_high"]
    assert summary["scoring_gamma"] == 0.9
    assert "cut_off" not in summary


def test_only_an_env_that_cannot_end_counts_as_never_ending():

    def never_ends(env):
        return Scorer(lambda: env).never_ends

    assert never_ends(gym.make(PLAIN))
    assert not never_ends(gym.make(PLAIN, max_episode_steps=10**6))
    assert not never_ends(gym.make("Blackjack-v1"))
    assert not never_ends(gym.make("MountainCar-v0", max_episode_steps=-1))
    assert not never_ends(gym.make("CliffWalking-v1"))


def test_a_sampled_discounted_return_is_the_geometric_sum():
    env = gym.make(PLAIN)
    lazy = QLearning("TabularPolicy", env, gamma=0.5)  # it stays on the left, for 0.005 a step
    assert score(env, lazy, 2).mean_return == pytest.approx(0.005 / 0.5, rel=1e-5)
    whole = score(env, lazy, 1, gamma=1)
    assert (whole.mean_return, whole.cut_off) == (pytest.approx(0.005 * STEP_CAP), 1)


def test_a_run_that_cannot_be_scored_keeps_its_model():
    line = f"train {TABLE} --algo q-learning --set gamma=1 --steps 500 --out run"
    assert "The model is saved" in rlsuite(line, exit_code=1)
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["steps"], summary["mean_return"], summary["exact"]) == (500, None, False)
    assert "infinite" in summary["scoring_error"]
    assert "--gamma" in rlsuite(f"evaluate run --env {TABLE}", exit_code=1)
    assert graded(f"run --env {TABLE} --gamma 0.9")["optimal_return"] == pytest.approx(BEST)


def test_tables_and_value_functions_are_graded_at_the_given_gamma():
    np.save("left.npy", np.eye(2)[LEFT] * 3)
    assert "--gamma" in rlsuite(f"evaluate left.npy --env {TABLE}", exit_code=1)
    grade = graded(f"left.npy --env {TABLE} --gamma 0.9")
    assert grade["regret"] == pytest.approx(BEST - 0.05)
    assert grade["worst_states"][0]["blame"] == pytest.approx(BEST - 0.05)

    np.save("v.npy", rivers.values(RIGHT, 0.9))
    assert graded(f"v.npy --env {TABLE}")["value_gamma"] == 0.9
    grade = graded(f"v.npy --env {TABLE} --gamma 0.93")
    errors = rivers.values(RIGHT, 0.93) - rivers.values(RIGHT, 0.9)
    assert (grade["value_gamma"], grade["value_max_error"]) == (0.93, pytest.approx(errors.max()))
    assert "fits best" not in grade["note"]


def test_a_folder_is_graded_at_one_gamma():
    for gamma in (0.9, 0.99):
        ValueIteration("TabularPolicy", gym.make(TABLE), gamma=gamma).learn(99).save(
            f"in/{gamma}.zip"
        )
    assert "--gamma" in rlsuite(f"evaluate in --env {TABLE}", exit_code=1)
    assert "discounted by 0.9." in rlsuite(f"evaluate in --env {TABLE} --gamma 0.9")
    grades = pd.read_csv("in_grades.csv")
    assert grades[["return", "scoring_gamma"]].to_numpy() == pytest.approx(
        np.array([[BEST, 0.9]] * 2)
    )


def test_a_time_limit_makes_an_undiscounted_answer_though_the_values_are_infinite():
    np.save("left.npy", LEFT)
    limited = "--env-arg max_episode_steps=2"
    assert graded(f"left.npy --env {TABLE} {limited}")["return"] == pytest.approx(0.01)
    assert "0.010000  within 2 steps" in rlsuite(f"solve {TABLE} {limited}")
    assert "--gamma" in rlsuite(f"solve {TABLE}", exit_code=1)


def test_a_comparison_scores_every_agent_at_one_gamma(chart_labels):
    line = f"compare {TABLE} --algo value-iteration --grid gamma=0.1,0.9 --seeds 2 --points 1"
    assert "discounted by 0.9" in rlsuite(f"{line} --jobs 1 --out sweep")
    finals = pd.read_csv("sweep/finals.csv")
    assert finals["gamma"].tolist() == [0.1, 0.1, 0.9, 0.9]
    assert finals["return"].tolist() == pytest.approx([0.05, 0.05, BEST, BEST])
    for name in ("runs", "finals", "summary"):
        assert set(pd.read_csv(f"sweep/{name}.csv")["scoring_gamma"]) == {0.9}
    assert chart_labels
    assert all("discounted by 0.9" in label for label in chart_labels)
    assert "undiscounted" not in Path("sweep/report.html").read_text("utf-8")
    assert "different sweep" in rlsuite(f"{line} --gamma 0.5 --out sweep", exit_code=1)
    assert "--gamma" in rlsuite(f"compare {TABLE} --algo sarsa --set gamma=1", exit_code=1)


def test_a_given_gamma_discounts_a_comparison_on_any_env():
    found = compare("CliffWalking-v1", ["value-iteration"], gamma=0.5, seeds=1, jobs=1)
    assert found.summary["return"][0] == pytest.approx(-(1 - 0.5**13) / 0.5)


def test_a_comparison_keeps_a_model_that_it_could_not_score(chart_labels):
    tables = []

    def broken(env, model):
        tables.append(model.q_table.copy())
        return {"figure": 1 / 0}

    found = compare(
        "FrozenLake-v1", ["sarsa"], steps=9000, seeds=1, jobs=1, measure=broken, out="sweep"
    )
    assert "unscored/run-0" in found.failures["error"][0]
    assert graded("sweep/unscored/run-0")["read_as"] == "a run of sarsa"

    assert tables[0].any()
    assert np.array_equal(open_run("sweep/unscored/run-0").model.q_table, tables[0])
