"""Each example script prints what its docstring promises."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "train" / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(name):
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def numbers_in(text):
    return [float(each) for each in re.findall(r"-?\d+\.\d+", text)]


def test_q_learning_walks_along_the_cliff_and_sarsa_keeps_away(example):
    lines = example("cliff_routes.py").splitlines()
    assert lines[:5] == ["QLearning: 13 steps", "." * 12, "." * 12, "*" * 12, "*..........*"]
    assert lines[5] in ("SARSA: 15 steps", "SARSA: 17 steps")
    assert lines[8][3:-3] == "......"


def test_the_best_mountain_car_model_reaches_the_flag(example):
    mean, _ = numbers_in(example("mountain_car_tiles.py"))[-2:]
    assert -125 < mean < -85  # a car that never arrives gets -200


def test_q_learning_comes_near_the_racetracks_optimum(example):
    learned, optimum = numbers_in(example("racetrack_q_learning.py"))
    assert optimum == -13.978
    assert optimum - 0.5 < learned < optimum


def test_every_example_has_a_test_here():
    tested = re.findall(r'example\("(.*?)"\)', Path(__file__).read_text("utf-8"))
    assert {script.name for script in EXAMPLES.glob("*.py")} <= set(tested)
