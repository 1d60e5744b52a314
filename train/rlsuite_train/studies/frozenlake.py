"""SARSA against Expected SARSA under softmax exploration."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite import exact
from rlsuite_train import Comparison, compare
from rlsuite_train.studies.analysis import (
    Results,
    Sweeps,
    difference_cells,
    line_chart,
    line_over,
    mean_text,
)
from rlsuite_train.sweeps.charts import style_of
from rlsuite_train.sweeps.page import Chart, Section, Table
from rlsuite_train.sweeps.report import learning_charts

TITLE = "SARSA and Expected SARSA on FrozenLake"
SOURCE = "github.com/Ling01234/SARSA-Function-Approximation"

GAMMA = 0.95
STEP_SIZES, TEMPERATURES = [0.01, 0.1, 0.5], [0.05, 0.1, 50]
PUBLISHED = {"sarsa": "0.07", "expected-sarsa": "0.125"}


def sweeps(quick: bool) -> Sweeps:
    sweep = partial(
        compare,
        "FrozenLake-v1",
        list(PUBLISHED),
        settings={"gamma": GAMMA, "exploration": "softmax"},
        grid={"learning_rate": STEP_SIZES, "temperature": TEMPERATURES},
        preset=False,
        measure=discounted_returns,
    )
    if quick:
        return {"grid": partial(sweep, episodes=200, seeds=4, points=2)}
    return {"grid": partial(sweep, episodes=5_000, seeds=100, points=20)}


def discounted_returns(env: Any, model: Any) -> dict[str, Any]:
    """The lake's only reward comes with an episode's last step."""
    last = [each["r"] * GAMMA ** (each["l"] - 1) for each in model.ep_info_buffer]
    return {"final_training": np.mean(last), "final_test": exact.policy_return(env, model, GAMMA)}


def analyse(results: Results) -> list[Section]:
    grid = results["grid"]
    optimum = exact.optimal_return(gym.make(grid.sweep.env), GAMMA)
    tests = [grid.scores(label, "final_test") for label in PUBLISHED]
    rows = [
        (label, point, mean_text(test), PUBLISHED[label])
        for label, point, test in zip(PUBLISHED, grid.summary["grid_point"], tests, strict=True)
    ]
    gap, verdict = difference_cells(tests[0], tests[1])
    table = Table(
        "Discounted test return at the best setting",
        ["Agent", "Best setting", "Ours, exact", "Published"],
        [
            *rows,
            ("The first minus the second", verdict, gap, ""),
            ("Optimum", "", f"{optimum:.4f}", ""),
        ],
        "Half of the seeds pick the setting, and the other half score it.",
    )
    by_step_size = [
        _chart(grid, "final_training", "The last 100 training episodes.", None),
        _chart(grid, "final_test", "The greedy policy after training, exactly.", optimum),
    ]
    return [
        Section("Final returns", (), [table], by_step_size),
        Section("Undiscounted learning curves at the best setting", charts=learning_charts(grid)),
    ]


def _chart(grid: Comparison, column: str, caption: str, optimum: float | None) -> Chart:
    lines = {
        f"{label}, T={temperature}": line_over(
            grid, label, "learning_rate", column, style_of(colour, dashes), temperature=temperature
        )
        for dashes, label in enumerate(PUBLISHED)
        for colour, temperature in enumerate(TEMPERATURES)
    }
    names = "Step size", f"Discounted {column.removeprefix('final_')} return"
    return line_chart(column, f"{caption} T is the temperature.", lines, names, optimum)
