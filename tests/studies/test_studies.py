import itertools
import re
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from command_line import rlsuite

from rlsuite_agents import Bins, LinearActorCritic, LinearQLearning
from rlsuite_train.statistics import Interval
from rlsuite_train.studies import STUDIES, cartpole, cliff
from rlsuite_train.studies.analysis import agreement


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    """Runs a study quickly, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(name):
        printed = rlsuite(f"reproduce {name} --quick --jobs 1")
        page = Path(f"runs/{name}_quick/report.html").read_text("utf-8")
        assert page.count("<img") == len(list(Path("runs").glob("*/figures/*.png"))) > 0
        for link in re.findall(r'href="([^"]*report.html)"', page):
            assert "<h2>Method</h2>" in Path(f"runs/{name}_quick", link).read_text("utf-8")
        return printed

    return run


def figures_in(printed, start):
    """For each line that starts so, the numbers after that and outside brackets."""
    rows = re.findall(rf"^  {re.escape(start)}  (.*)", printed, re.MULTILINE)
    plain = [re.sub(r"\(.*?\)|± \S+|\w+=[\d.]+|,", "", row) for row in rows]
    return [[float(each) for each in re.findall(r"-?\d+\.?\d*", row)] for row in plain]


def test_figure_6_3_matches_the_textbook(reproduce):
    interim, asymptotic = figures_in(reproduce("figure-6.3"), "0.5")
    assert interim[1::2] == [-56, -71, -81]
    assert interim[::2] == pytest.approx(interim[1::2], abs=2)
    assert asymptotic[::2] == pytest.approx([-21, -27, -51], abs=4)


def test_on_the_cliff_q_learning_falls_and_sarsa_does_not(reproduce):
    printed = reproduce("cliff")
    assert figures_in(printed, "q-learning, falls")[0][0] == pytest.approx(19, abs=6)
    assert figures_in(printed, "sarsa, falls")[0][0] < 5
    assert figures_in(printed, "sarsa, goals")[0][0] == pytest.approx(51.6, abs=5)


def test_on_racetrack_the_optimum_beats_value_iteration_which_beats_q_learning(reproduce):
    printed = reproduce("racetrack")
    ((optimum, planned, _, published),) = figures_in(printed, "L-mild, value-iteration")
    ((_, learned, *_),) = figures_in(printed, "L-mild, q-learning")
    assert "No, ours is higher. Its test is easier" in printed
    assert published < optimum <= planned < optimum + 0.5 < learned


def test_frozenlake_reports_discounted_returns(reproduce):
    printed = reproduce("frozenlake")
    ((ours, published),), ((optimum,),) = (
        figures_in(printed, "sarsa"),
        figures_in(printed, "Optimum"),
    )
    assert published == 0.07
    assert 0 < ours < optimum == pytest.approx(0.1804, abs=1e-4)


@pytest.mark.slow
def test_cartpole_gives_both_agents_both_kinds_of_features(reproduce):
    printed = reproduce("cartpole")
    finals = pd.read_csv("runs/cartpole_quick/grid/finals.csv").set_index("algo")
    agents = {
        "linear-q": partial(LinearQLearning, epsilon=0.25),
        "linear-ac": partial(LinearActorCritic, critic_learning_rate=0.25),
    }
    for (name, agent), layout in itertools.product(agents.items(), ("joint", "separate")):
        bins = Bins(10, low=-cartpole.BOUNDS, high=cartpole.BOUNDS, joint=layout == "joint")
        model = agent("LinearPolicy", "CartPole-v1", features=bins, learning_rate=0.25, seed=1)
        alone = model.learn(episodes=100).history["return"].mean()
        runs = finals.loc[label := f"{name}, {layout}", ["return", "final_training"]]
        assert runs["final_training"].iloc[1] == pytest.approx(alone)
        assert figures_in(printed, label)[0][:2] == pytest.approx(list(runs.mean()), abs=0.51)


@pytest.mark.slow
def test_banana_claims_nothing_of_runs_too_short_to_solve_it(reproduce):
    printed = reproduce("banana")
    assert printed.count("0 of 2") == 5
    assert re.search(r"Double Q +0 \(no spread\) +cannot be told apart", printed)


@pytest.mark.slow
def test_maze_counts_escapes_with_an_exact_binomial_interval(reproduce):
    assert re.search(r"settings +0 of 2 +0% \(0% to 84%\)", reproduce("maze"))


def test_every_study_has_a_test_here():
    tested = re.findall(r'reproduce\("(.*?)"\)', Path(__file__).read_text("utf-8"))
    assert set(STUDIES) <= set(tested)


def test_every_study_has_a_page():
    pages = Path(__file__).parents[2].glob("docs/studies/*.md")
    assert set(STUDIES) == {page.stem for page in pages}


def test_a_study_leaves_a_folder_of_other_files_alone(tmp_path):
    (tmp_path / "essay.txt").touch()
    assert "essay.txt" in rlsuite(f"reproduce cliff --quick --out {tmp_path}", exit_code=1)


def test_an_unknown_study_gets_the_nearest():
    assert "Did you mean 'cliff'?" in rlsuite("reproduce clif", exit_code=1)


def test_a_published_figure_agrees_only_if_our_interval_reaches_it():
    ours = Interval(5, 4, 6)
    assert agreement(ours, 5.9, 7, "Why.") == "Yes"
    assert agreement(ours, 6.1, 7, "Why.") == "No, ours is lower. Why."
    assert agreement(Interval(5, -90, 100), 6, 7, "Why.") == "Too few runs to say"
    assert agreement(ours, 3, 3, "Why.") == "No, ours is higher. Why."


def test_the_cliffs_window_counts_a_tick_for_each_reset():
    class Model:
        num_timesteps = 2_000
        ep_info_buffer = [{"l": 9}] * 222
        ep_success_buffer = [False] * 110 + [True] * 112

    assert cliff.last_window(None, Model) == {"goals": 90, "falls": 10}
