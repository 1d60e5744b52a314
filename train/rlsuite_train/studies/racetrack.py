"""Value iteration against Q-learning, on two tracks under two rules for a crash."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rlsuite_train import Comparison, Contender, compare
from rlsuite_train.studies.analysis import Results, Sweeps, line_chart, mean_text
from rlsuite_train.sweeps.charts import Line, greedy_line, style_of, training_line
from rlsuite_train.sweeps.page import Section, Table

TITLE = "Value iteration and Q-learning on Racetrack"
SOURCE = "github.com/LinChiGong/Reinforcement-Learning-Racetrack-Problem"

PUBLISHED = {  # value iteration's steps, and Q-learning's
    "L-mild": ("9", "10.2"),
    "L-harsh": ("9", "9"),
    "R-mild": ("20", "26.8"),
    "R-harsh": ("21", "22"),
}
_PLANNER = Contender("value-iteration", {"threshold": 0.1})
_LEARNER = Contender(
    "q-learning",
    {
        "learning_rate": 0.75,
        "learning_rate_decay": 0.9999,
        "exploration_initial_eps": 0.5,
        "exploration_final_eps": 0.0,
        "exploration_decay": 0.9999,
    },
)


def sweeps(quick: bool) -> Sweeps:
    shared = partial(
        compare,
        algos=[_PLANNER, _LEARNER],
        settings={"gamma": 0.95},
        episodes=300 if quick else 10_000,
        seeds=2 if quick else 30,
        points=2 if quick else 20,
        preset=False,
    )
    races = list(PUBLISHED)[: 1 if quick else None]
    return {race: partial(shared, f"Racetrack-{race}-v0") for race in races}


def analyse(results: Results) -> list[Section]:
    rows = [_row(race, comparison) for race, comparison in results.items()]
    header = [
        "Race",
        "Optimum",
        "Value iteration",
        "Published",
        "Q-learning",
        "Its median",
        "Published",
    ]
    note = (
        "Ours are exact expectations, in which an acceleration fails one time in five. The "
        "published steps are on other tracks and without that failure, so they are no target."
    )

    def lines(make: Callable, label: str, column: str) -> dict[str, Line]:
        found = {race: make(each, label, column) for race, each in results.items()}
        return {
            race: line._replace(style=style_of(index) | {"marker": ""})
            for index, (race, line) in enumerate(found.items())
            if line
        }

    charts = [
        line_chart(
            "value-iteration-residual",
            "Value iteration stops once no value changes by 0.1.",
            lines(greedy_line, _PLANNER.algo, "residual"),
            ("Sweeps", "Bellman residual"),
        ),
        line_chart(
            "value-iteration-return",
            "Value iteration's greedy policy after each sweep.",
            lines(greedy_line, _PLANNER.algo, "return"),
            ("Sweeps", "Greedy return"),
        ),
        line_chart(
            "q-learning-training",
            "Q-learning's training episodes. A return is minus the steps.",
            lines(training_line, _LEARNER.algo, "return"),
            ("Episodes", "Training return"),
        ),
        line_chart(
            "q-learning-return",
            "Q-learning's greedy policy. A car that gets stuck counts the whole time limit.",
            lines(greedy_line, _LEARNER.algo, "return"),
            ("Episodes", "Greedy return"),
        ),
    ]
    return [Section("Steps to the finish", (), [Table("Test steps", header, rows, note)], charts)]


def _row(race: str, comparison: Comparison) -> list[str]:
    optimum = -comparison.scores(_PLANNER.algo, "optimal_return")[0]
    planned, learned = -comparison.scores(_PLANNER.algo)[0], -comparison.scores(_LEARNER.algo)
    published = PUBLISHED[race]
    ours = mean_text(learned), f"{np.nanmedian(learned):,.1f}"
    return [race, f"{optimum:.2f}", f"{planned:.2f}", published[0], *ours, published[1]]
