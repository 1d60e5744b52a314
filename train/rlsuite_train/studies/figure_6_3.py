"""Three TD rules on the cliff, early on and in the long run."""

import math
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite import plot
from gym_rlsuite.plot.style import INK, line_style
from rlsuite_agents import Reruns
from rlsuite_train import Comparison, compare
from rlsuite_train.statistics import Interval
from rlsuite_train.studies.analysis import Results, Sweeps, agreement, line_over
from rlsuite_train.sweeps.charts import Curves
from rlsuite_train.sweeps.page import Section, Table

TITLE = "Expected SARSA, SARSA and Q-learning on the cliff"
SOURCE = "Sutton and Barto, Reinforcement Learning, 2nd edition, Figure 6.3"

STEP_SIZES = [round(0.1 + 0.05 * index, 2) for index in range(19)]
RUNS_PER_SEED = 500
FLOOR = -160  # of the book's plot
READ_AT = [0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 1.0]
PUBLISHED: dict[str, dict[str, list[float]]] = {
    "interim": {
        "expected-sarsa": [-134, -92, -73, -56, -50, -47, -45, -44],
        "sarsa": [-140, -100, -83, -71, -69, -69, -69, -72],
        "q-learning": [-150, -109, -93, -81, -75, -74, -73, -75],
    },
    "asymptotic": {
        "expected-sarsa": [-21] * 8,
        "sarsa": [-21, -22, -23, -27, -38, -53, -85, -math.inf],
        "q-learning": [-51] * 8,
    },
}
_COLUMNS = {"interim": "interim", "asymptotic": "training_return"}


def sweeps(quick: bool) -> Sweeps:
    on_the_cliff = partial(
        compare,
        "CliffWalking-classic-v0",
        ["expected-sarsa", "sarsa", "q-learning"],
        env_args={"max_episode_steps": -1},
        settings={"gamma": 1.0, "epsilon": 0.1},
        grid={"learning_rate": [0.5, 0.9] if quick else STEP_SIZES},
        preset=False,
    )
    early = partial(on_the_cliff, episodes=100, points=2, episode_rows=20, measure=interim)
    return {
        "interim": partial(early, seeds=2 if quick else 50_000 // RUNS_PER_SEED),
        "asymptotic": partial(
            on_the_cliff, episodes=2_000 if quick else 100_000, seeds=2 if quick else 10
        ),
    }


def interim(env: gym.Env, model: Any) -> dict[str, float]:
    """Each seed's agent makes many more runs of 100 episodes, each from zero."""
    reruns, total = Reruns(type(model)("TabularPolicy", env, **model.settings), episodes=100), 0.0
    for _ in range(RUNS_PER_SEED):
        reruns.advance()
        total += reruns.episodes()["return"].mean()
        reruns.restart()
    return {"interim": total / RUNS_PER_SEED}


def analyse(results: Results) -> list[Section]:
    lines = {half: _lines(results[half], half) for half in PUBLISHED}
    named = [each._replace(label=f"{each.label}, {half}") for half in lines for each in lines[half]]
    read = [
        (x, y)
        for half in PUBLISHED.values()
        for ys in half.values()
        for x, y in zip(READ_AT, ys, strict=True)
        if y > FLOOR
    ]
    crosses = {"color": INK, "marker": "x", "linestyle": "", "markevery": 1, "alpha": 0.7}
    book = plot.Line("Read off the book's plot", *np.transpose(read))._replace(style=crosses)
    curves = Curves([*named, book], "Step size", "Sum of rewards per episode")
    chart = curves.chart("figure-6.3", "Interim is the first 100 episodes.")
    chart = chart._replace(draw=lambda ax: curves.draw(ax).set_ylim(FLOOR, 0), height=6)
    tables = [_table(half, lines[half]) for half in PUBLISHED]
    return [Section("Return per episode against the step size", (), tables, [chart])]


def _lines(comparison: Comparison, half: str) -> list[plot.Line]:
    look = {"marker": "", "linestyle": "dashed" if half == "interim" else "solid"}
    return [
        line_over(comparison, label, "learning_rate", _COLUMNS[half], line_style(index) | look)
        for index, label in enumerate(PUBLISHED[half])
    ]


def _table(half: str, lines: list[plot.Line]) -> Table:
    rows = []
    for place, step_size in enumerate(READ_AT):
        row, misses = [f"{step_size:g}"], []
        for label, x, *y, _ in lines:
            if step_size in x:
                ours = Interval(*np.transpose(y)[x.index(step_size)])
                book = PUBLISHED[half][label][place]
                row += [
                    f"{ours.mean:.2f} ± {ours.high - ours.mean:.2f}",
                    f"{book:g}".replace("-inf", f"below {FLOOR}"),
                ]
                agrees = agreement(ours, book - 2, max(book + 2, FLOOR), "The cause is not known.")
                misses += [f"{label}: {agrees}"] * (agrees != "Yes")
        rows += [[*row, " ".join(misses) or "Yes"]] * (len(row) > 1)
    header = ["Step size", *(name for line in lines for name in (line.label, "Book")), "Agrees"]
    note = "After ± stands half the 95% interval. The book's figures are read off its plot, ± 2."
    return Table(half.capitalize(), header, rows, note)
