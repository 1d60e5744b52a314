"""Value iteration against Q-learning, on two tracks under two rules for a crash."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from rlsuite_train import Comparison, Contender, compare
from rlsuite_train.studies.analysis import Results, Sweeps, agreement, mean_of, mean_text
from rlsuite_train.sweeps.charts import learning_curves
from rlsuite_train.sweeps.page import Chart, Section, Table

TITLE = "Value iteration and Q-learning on Racetrack"
SOURCE = "github.com/LinChiGong/Reinforcement-Learning-Racetrack-Problem"

PUBLISHED = {  # value iteration's steps, and Q-learning's
    "L-mild": (9, 10.2),
    "L-harsh": (9, 9),
    "R-mild": (20, 26.8),
    "R-harsh": (21, 22),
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
    rows = [row for race, comparison in results.items() for row in _rows(race, comparison)]
    header = ["Race and agent", "Optimum", "Ours", "Median", "Published", "Agrees"]
    note = (
        "Ours are exact expectations, in which an acceleration fails one time in five. The source "
        "tests on other tracks and without that failure, and lets cars jump walls."
    )

    def chart(name: str, caption: str, **which: Any) -> Chart:
        by_race = {race: learning_curves(each, **which) for race, each in results.items()}
        lines = [
            line._replace(label=race, style=None)
            for race in by_race
            for line in by_race[race].lines
        ]
        return next(iter(by_race.values()))._replace(lines=lines, optimum=None).chart(name, caption)

    charts = [
        chart(
            "value-iteration-residual",
            "Value iteration stops once no value changes by 0.1.",
            column="residual",
            planners=True,
        ),
        chart(
            "value-iteration-return",
            "Value iteration's greedy policy after each sweep.",
            planners=True,
        ),
        chart(
            "q-learning-training",
            "Q-learning's training episodes. A return is minus the steps.",
            training=True,
        ),
        chart(
            "q-learning-return",
            "Q-learning's greedy policy. A car that gets stuck counts the whole time limit.",
        ),
    ]
    return [Section("Steps to the finish", (), [Table("Test steps", header, rows, note)], charts)]


def _rows(race: str, comparison: Comparison) -> Iterator[list[str]]:
    optimum = -comparison.optima()[0]
    for label, published in zip(comparison.sweep.labels, PUBLISHED[race], strict=True):
        steps = -comparison.scores(label)
        why_not = "Its test is easier" + ": it beats our optimum" * bool(published < optimum) + "."
        agrees = agreement(mean_of(steps), published, published, why_not)
        ours = f"{steps[0]:.2f}" if label == _PLANNER.algo else mean_text(steps)
        figures = f"{optimum:.2f}", ours, f"{np.nanmedian(steps):,.1f}", f"{published:g}"
        yield [f"{race}, {label}", *figures, agrees]
