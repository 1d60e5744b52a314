"""SARSA against Expected SARSA under softmax exploration."""

import math
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite import exact
from gym_rlsuite.plot.style import line_style
from rlsuite_train import Comparison, compare
from rlsuite_train.studies.analysis import (
    Results,
    Sweeps,
    agreement,
    difference_cells,
    line_over,
    mean_of,
    mean_text,
)
from rlsuite_train.sweeps.charts import Curves
from rlsuite_train.sweeps.page import Chart, Section, Table
from rlsuite_train.sweeps.report import learning_charts

TITLE = "SARSA and Expected SARSA on FrozenLake"
SOURCE = "github.com/Ling01234/SARSA-Function-Approximation"

GAMMA = 0.95
STEP_SIZES, TEMPERATURES = [0.01, 0.1, 0.5], [0.05, 0.1, 50]
PUBLISHED = {"sarsa": 0.07, "expected-sarsa": 0.125}
TEST_EPISODES = 10
_WHY_NOT = "The published figure is of one run, and runs differ."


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


def discounted_returns(env: gym.Env, model: Any) -> dict[str, Any]:
    """Training and test returns, given that the lake pays only on an episode's last step."""
    last = [each["r"] * GAMMA ** (each["l"] - 1) for each in model.ep_info_buffer]
    mean, square = (exact.policy_return(env, model, GAMMA**power) for power in (1, 2))
    deviation = math.sqrt(max(square - mean**2, 0))  # of one test episode's return
    return {"final_training": np.mean(last), "final_test": mean, "test_deviation": deviation}


def analyse(results: Results) -> list[Section]:
    grid = results["grid"]
    optimum = exact.optimal_return(gym.make(grid.sweep.env), GAMMA)
    tests = [grid.scores(label, "final_test") for label in PUBLISHED]
    rows = []
    for label, point, test in zip(PUBLISHED, grid.summary["grid_point"], tests, strict=True):
        noise = 2 * grid.scores(label, "test_deviation").mean() / math.sqrt(TEST_EPISODES)
        published = PUBLISHED[label]
        agrees = agreement(mean_of(test), published - noise, published + noise, _WHY_NOT)
        rows.append((label, point, mean_text(test), f"{published} ± {noise:.3f}", agrees))
    gap, verdict = difference_cells(tests[0], tests[1])
    table = Table(
        "Discounted test return at the best setting",
        ["Agent", "Best setting", "Ours, exact", "Published", "Agrees"],
        [
            *rows,
            ("The first minus the second", verdict, gap, "", ""),
            ("Optimum", "", f"{optimum:.4f}", "", ""),
        ],
        "Half of the seeds pick the setting, and the other half score it. A published figure is "
        f"the mean of {TEST_EPISODES} episodes: after ± stand two standard errors of such a mean.",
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
    lines = [
        line_over(
            grid,
            label,
            "learning_rate",
            column,
            line_style(colour) | {"linestyle": ("solid", "dashed")[dashes]},
            temperature=temperature,
        )._replace(label=f"{label}, T={temperature}")
        for dashes, label in enumerate(PUBLISHED)
        for colour, temperature in enumerate(TEMPERATURES)
    ]
    names = "Step size", f"Discounted {column.removeprefix('final_')} return"
    return Curves(lines, *names, optimum).chart(column, f"{caption} T is the temperature.")
