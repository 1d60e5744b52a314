"""Three TD rules on the cliff, early on and in the long run."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rlsuite_train import Comparison, compare
from rlsuite_train.studies.analysis import Results, Sweeps, constant_epsilon, line_over
from rlsuite_train.studies.short_runs import mean_returns
from rlsuite_train.sweeps.charts import Line, draw_lines, style_of
from rlsuite_train.sweeps.page import Chart, Section, Table

TITLE = "Expected SARSA, SARSA and Q-learning on the cliff"
SOURCE = "Sutton and Barto, Reinforcement Learning, 2nd edition, Figure 6.3"

STEP_SIZES = [round(0.1 + 0.05 * index, 2) for index in range(19)]
RUNS_PER_SEED = 500
READ_AT = [0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 1.0]
PUBLISHED: dict[str, dict[str, list[Any]]] = {
    "interim": {
        "expected-sarsa": [-134, -92, -73, -56, -50, -47, -45, -44],
        "sarsa": [-140, -100, -83, -71, -69, -69, -69, -72],
        "q-learning": [-150, -109, -93, -81, -75, -74, -73, -75],
    },
    "asymptotic": {
        "expected-sarsa": [-21] * 8,
        "sarsa": [-21, -22, -23, -27, -38, -53, -85, "below -160"],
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
        settings={"gamma": 1.0, **constant_epsilon(0.1)},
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


def interim(env: Any, model: Any) -> dict[str, float]:
    """Each seed's model goes on to make many more runs of 100 episodes, each from zero."""
    return {"interim": mean_returns(model, RUNS_PER_SEED, 100).mean()}


def analyse(results: Results) -> list[Section]:
    lines = {half: _lines(results[half], half) for half in PUBLISHED}
    caption = "Interim is the first 100 episodes. Crosses are read off the textbook's plot."
    chart = Chart("figure-6.3", caption, partial(_draw, lines), height=5)
    tables = [_table(half, lines[half]) for half in PUBLISHED]
    return [Section("Return per episode against the step size", (), tables, [chart])]


def _lines(comparison: Comparison, half: str) -> dict[str, Line]:
    return {
        label: line_over(
            comparison, label, "learning_rate", _COLUMNS[half], style_of(index, half == "interim")
        )
        for index, label in enumerate(PUBLISHED[half])
    }


def _table(half: str, lines: dict[str, Line]) -> Table:
    rows = []
    for place, step_size in enumerate(READ_AT):
        row = [f"{step_size:g}"]
        for label, (x, y, _) in lines.items():
            if step_size in x:
                mean, _, high = np.transpose(y)[x.index(step_size)]
                row += [f"{mean:.2f} ± {high - mean:.2f}", str(PUBLISHED[half][label][place])]
        rows.append(row)
    header = ["Step size", *(name for label in lines for name in (label, "Book"))]
    note = "After ± stands half the 95% interval. The book's figures are read off its plot, ± 2."
    return Table(half.capitalize(), header, [row for row in rows if row[1:]], note)


def _draw(lines: dict[str, dict[str, Line]], sheet: Figure) -> None:
    named = {
        f"{label}, {half}": line._replace(style=line.style | {"marker": ""})
        for half in lines
        for label, line in lines[half].items()
    }
    axes = draw_lines(named, ("Step size", "Sum of rewards per episode"), None, sheet)
    for half, published in PUBLISHED.items():
        for label, figures in published.items():
            read = [np.nan if isinstance(each, str) else each for each in figures]
            axes.plot(READ_AT, read, "x", color=lines[half][label].style["color"], markersize=5)
    axes.set_ylim(-160, 0)
