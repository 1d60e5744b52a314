"""Linear Q-learning against a linear actor-critic, on equal features."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlsuite_train import Comparison, Contender, compare
from rlsuite_train.studies.analysis import (
    Results,
    Sweeps,
    agreement,
    difference_cells,
    mean_of,
    mean_text,
)
from rlsuite_train.sweeps.page import Section, Table
from rlsuite_train.sweeps.report import learning_charts, sensitivity_section

TITLE = "Linear Q-learning and actor-critic on CartPole"
SOURCE = "github.com/Ling01234/SARSA-Function-Approximation"

STEP_SIZES, EPSILONS = [1 / 16, 1 / 8, 1 / 4], [0.05, 0.15, 0.25]
BOUNDS = np.array([2.4, 3.0, 0.21, 3.5])  # position, velocity, angle and its rate
PUBLISHED = {  # the range, and why ours may differ
    "linear-q, joint": (170, 200, "The published range is of a few runs, and runs differ."),
    "linear-ac, separate": (45, 50, "The source bootstraps through a fall, which hides its cost."),
}


def sweeps(quick: bool) -> Sweeps:
    tried = slice(2, None) if quick else slice(None)
    agents = {}
    for layout in ("joint", "separate"):
        bins = {"kind": "bins", "bins": 10, "low": -BOUNDS, "high": BOUNDS}
        features = {"features": bins | {"joint": layout == "joint"}}
        agents[f"linear-q, {layout}"] = Contender(
            "linear-q",
            features,
            {"epsilon": EPSILONS[tried]},
        )
        agents[f"linear-ac, {layout}"] = Contender(
            "linear-ac", features, {"critic_learning_rate": STEP_SIZES[tried]}
        )
    sweep = partial(
        compare,
        "CartPole-v1",
        agents,
        grid={"learning_rate": STEP_SIZES[tried]},
        preset=False,
        measure=final_training_return,
    )
    if quick:
        return {"grid": partial(sweep, episodes=100, seeds=2, points=2)}
    return {"grid": partial(sweep, episodes=1_000, seeds=20, points=5)}


def final_training_return(env: gym.Env, model: Any) -> dict[str, Any]:
    return {"final_training": np.mean([each["r"] for each in model.ep_info_buffer])}


def analyse(results: Results) -> list[Section]:
    grid = results["grid"]
    labels = grid.sweep.labels
    training = {label: grid.scores(label, "final_training") for label in labels}
    rows = [
        (
            label,
            point,
            mean_text(grid.scores(label)),
            mean_text(training[label]),
            *_beside_published(grid, label),
        )
        for label, point in zip(labels, grid.summary["grid_point"], strict=True)
    ]
    header = ["Agent", "Best setting", "Greedy return", "Training return", "Published", "Agrees"]
    note = "Joint features have a weight for each of 10,000 cells, and separate ones for 40 bins."
    gaps = [
        (
            layout,
            *difference_cells(training[f"linear-q, {layout}"], training[f"linear-ac, {layout}"], 2),
        )
        for layout in ("joint", "separate")
    ]
    tables = [
        Table(
            "After training; the training return is that of the last 100 episodes",
            header,
            rows,
            note,
        ),
        Table(
            "Q-learning minus actor-critic",
            ["Features", "Training return", "Q-learning's is"],
            gaps,
        ),
    ]
    return [Section("Final returns", (), tables, learning_charts(grid)), sensitivity_section(grid)]


def _beside_published(grid: Comparison, label: str) -> tuple[str, str]:
    if label not in PUBLISHED:
        return "", ""
    low, high, why_not = PUBLISHED[label]
    return f"{low} to {high}", agreement(mean_of(grid.scores(label)), low, high, why_not)
