import base64
import html.parser
import math
import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from command_line import rlsuite
from matplotlib.figure import Figure
from PIL import Image

from rlsuite_train import Contender, compare
from rlsuite_train.sweeps import charts
from rlsuite_train.sweeps.method import method_section
from rlsuite_train.sweeps.report import result_section, short_page, title_of
from rlsuite_train.sweeps.routes import route_charts


class Report(html.parser.HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.sources, self.alts, self.text = set(), [], [], ""
        self.feed(Path(folder, "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name == "src"]
        self.alts += [value for name, value in attributes if name == "alt"]

    def handle_data(self, data):
        self.text += data

    def chart_texts(self, index):
        svg = base64.b64decode(self.sources[index].removeprefix("data:image/svg+xml;base64,"))
        return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_the_report_says_who_is_better_and_who_cannot_be_told_apart():
    printed = rlsuite(
        "compare CliffWalking-classic-v0 --algo q-learning --algo again=q-learning --algo sarsa "
        "--set sarsa:learning_rate=0.1 --grid gamma=0.99,1 --seeds 16 --steps 3e4 --out out"
    )
    report = Report("out")
    for text in (printed, report.text):
        assert re.search(r"q-learning does better than sarsa, by [\d.]+ \(95% interval", text)
        assert "q-learning and again cannot be told apart" in " ".join(text.split())
    assert "q-learning goes from " in report.alts[0]
    runs = pd.read_csv("out/runs.csv")
    assert list(runs)[:6] == ["algo", "gamma", "seed", "step", "episode", "return"]
    assert len(runs) == 3 * 2 * 16 * 10
    assert "Optimum, \N{MINUS SIGN}13" in report.chart_texts(0)
    assert "The goal is reached on 8 of 8 seeds, in 13 steps." in report.text
    names = ["greedy", "training", "seeds", "sensitivity-1", "route-1", "route-2", "route-3"]
    assert len(report.sources) == len(names)
    for name in names:
        assert Image.open(f"out/figures/{name}.png").width > 600
        assert Path(f"out/figures/{name}.svg").is_file()


def test_the_method_names_the_track_file_and_gives_the_defaults_too():
    Path("mine.txt").write_text("S..\n..F\n")
    options = {"settings": {"gamma": 0.5}, "steps": 10, "seeds": 1, "points": 1}
    found = compare("Racetrack-v0", ["sarsa"], env_args={"track": "mine.txt"}, **options)
    method = method_section(found)
    assert title_of(found) == "sarsa on Racetrack-v0, mine.txt"
    assert "with track=mine.txt." in method.paragraphs[-1]
    assert method.grids == [("mine.txt", "S..\n..F")]
    [(_, chosen, defaults)] = method.tables[1].rows
    assert "gamma=0.5" in chosen
    assert "exploration_final_eps=0.1" in defaults
    assert "gamma" not in defaults


def test_users_names_stay_text_in_the_page_the_charts_and_the_tables():
    name = "=1+1<script>[b]$\\x{$"
    rlsuite(
        f"compare CartPole-v1 --algo '{name}=linear-q' --algo _b=linear-q "
        "--seeds 1 --steps 200 --points 1 --out '<o>'"
    )
    report = Report("<o>")
    assert name in report.text
    assert "script" not in report.tags
    assert {name, "_b"} <= set(report.chart_texts(0))
    assert "Too few runs to tell the agents apart" in report.text
    for table in ("runs", "episodes", "finals", "summary", "times"):
        assert pd.read_csv(f"<o>/{table}.csv")["algo"][0] == f"'{name}"


def test_diverged_runs_are_named_in_the_report_and_fail_the_command():
    printed = rlsuite(
        "compare CliffWalking-classic-v0 --algo linear-q --no-preset --set learning_rate=50 "
        "--set gamma=1 --seeds 2 --steps 5000 --out out",
        exit_code=1,
    )
    for text in (printed, Report("out").text):
        assert "2 of 2 runs failed" in text
        assert "linear-q, seed 1" in text
        assert "diverged" in text


def test_the_same_command_finds_its_own_folder_and_another_gets_a_new_one(no_report):
    line = "compare FrozenLake-v1 --algo sarsa --seeds 2 --steps 100"
    assert "2 of 2 runs\n" in rlsuite(line)
    assert "2 of 2 runs were already finished" in rlsuite(f"{line} --jobs 1")
    assert "already" not in rlsuite(f"{line} --set gamma=0.5")
    assert len(list(Path("runs").iterdir())) == 2


def test_a_grid_may_hold_words_and_lists(no_report):
    rlsuite(
        "compare FrozenLake-v1 --algo linear-q --grid features=bins,tiles "
        "--grid features.low=[-1],[0] --seeds 1 --steps 100 --out out"
    )
    finals = pd.read_csv("out/finals.csv")
    assert list(finals["features"]) == ["bins"] * 2 + ["tiles"] * 2
    assert list(finals["features.low"]) == ["[-1]", "[0]"] * 2


def test_a_setting_for_an_unknown_agent_gets_the_nearest_name():
    line = "compare FrozenLake-v1 --algo fast=sarsa --set fats:gamma=1"
    assert "Did you mean 'fast'?" in rlsuite(line, exit_code=1)


def test_between_two_infinite_means_the_winner_of_the_sign_test_leads():
    found = compare("FrozenLake-v1", ["q-learning", "sarsa"], steps=10, seeds=10, points=1)
    found.finals["return"] = [-math.inf] * 11 + [-13] * 9
    assert result_section(found).paragraphs[0] == "sarsa does better than q-learning."


def test_a_sweep_with_a_maze_for_each_seed_has_a_method():
    options = {"env_args": {"maze_seed": "{seed}"}, "steps": 1, "seeds": 2}
    found = compare("Maze-v0", ["value-iteration"], **options)
    assert "maze_seed={seed}" in method_section(found).paragraphs[-1]
    assert route_charts(found)[0].caption == "The goal is never reached on the last seed."


def test_a_route_that_is_all_but_never_taken_does_not_count_as_reaching_the_goal():
    found = compare("Racetrack-L-mild-v0", ["q-learning"], steps=20_000, seeds=5, points=1)
    assert any(each.route for each in found.results("q-learning"))
    assert found.finals["success"].mean() < 0.01
    assert "The goal is reached on" not in route_charts(found)[0].caption


def test_a_route_that_is_sometimes_taken_comes_with_its_probability():
    found = compare("FrozenLake-v1", ["value-iteration"], settings={"gamma": 0.99}, seeds=2)
    assert "reached in 74.0% of episodes over 2 seeds" in route_charts(found)[0].caption


def test_the_report_says_that_neither_agent_finishes_and_has_no_empty_chart():
    printed = rlsuite(
        "compare CliffWalking-v1 --algo q-learning --algo sarsa --steps 200 --out out"
    )
    report = Report("out")
    for text in (printed, report.text):
        assert "Neither q-learning nor sarsa finishes." in text
        assert "highest mean return" not in text
        assert "Equal on every seed" not in text
    assert {each.stem for each in Path("out/figures").iterdir()} <= {"training"}


def test_a_seed_that_never_finishes_is_counted_and_marked():
    found = compare("CliffWalking-v1", ["q-learning", "sarsa"], steps=5_000, seeds=4, points=2)
    found.finals["return"] = [-13] * 4 + [-17, -math.inf, -15, -math.inf]
    assert "may never finish on 2 of 4 seeds of sarsa" in result_section(found).paragraphs[1]
    charts.seed_chart(found, ["q-learning", "sarsa"]).draw(ax := Figure().add_subplot())
    (marks,) = [each for each in ax.lines if each.get_marker() == "v"]
    assert list(marks.get_xdata()) == pytest.approx([0.775, 0.925])
    assert ax.get_legend().texts[-1].get_text() == "May never finish"


def test_tables_are_sorted_with_even_digits_and_the_headline_gives_the_margin():
    found = compare("FrozenLake-v1", dict.fromkeys("ab", "sarsa"), steps=10, seeds=3, points=1)
    found.finals["return"] = [1, 2, 3, 110, 112, 111.5]
    _, result, differences = short_page(found).sections
    # The differences are 109, 110 and 108.5, so t gives 109.17 plus or minus 1.90.
    assert result.paragraphs[0] == "b does better than a, by 109.2 (95% interval 107.3 to 111.1)."
    assert [row[:3] for row in result.tables[0].rows] == [
        ("b", "111.2", "108.6 to 113.8"),
        ("a", "2.0", "-0.5 to 4.5"),
    ]
    assert differences.tables[0].rows == [("b minus a", "109.2", "107.3 to 111.1", "b is better")]


def test_the_methods_command_makes_the_same_sweep(no_report):
    features = {"kind": "bins", "bins": 4, "low": [-1], "high": [16]}
    agents = {"it's a:b": Contender("linear-q", {"features": features}), "sarsa": "sarsa"}
    options = {"env_args": {"is_slippery": False}, "episodes": 5, "first_seed": 3, "preset": False}
    grid = {"exploration": ["softmax", "epsilon-greedy"], "learning_rate": [1e-5]}
    found = compare("FrozenLake-v1", agents, grid=grid, seeds=2, **options, out="out")
    method = method_section(found)
    command = method.listings[0][1].replace("\\\n", "").removeprefix("rlsuite ")
    assert "8 of 8 runs were already finished" in rlsuite(f"{command} --out out")
    assert method.tables[0].rows[0][1] == "linear-q"
    assert "Bins" in method.tables[0].rows[0][2]
    assert method.tables[1].rows[0][1:3] == ("exploration", "softmax, epsilon-greedy")


def test_what_the_command_cannot_say_is_given_as_a_call():
    def nothing(env, model):
        return {}

    agents = [Contender("sarsa", {"gamma": 0.5}, preset=False)]
    found = compare("FrozenLake-v1", agents, steps=300, seeds=2, measure=nothing)
    assert eval(found.repeat).sweep.to_json() == found.sweep.to_json()


def test_a_name_that_the_command_would_split_is_given_in_a_call():
    found = compare("FrozenLake-v1", {"n=1": "sarsa"}, steps=300, seeds=2)
    assert eval(found.repeat).sweep.labels == found.sweep.labels


def test_a_notebook_shows_the_verdict_and_curves_with_names_as_text():
    cell = compare("FrozenLake-v1", {"<b>": "sarsa"}, steps=300, seeds=2)._repr_html_()
    assert "&lt;b&gt; reaches a mean return" in cell
    assert "<b>" not in cell
    assert cell.count("<img") == 2
