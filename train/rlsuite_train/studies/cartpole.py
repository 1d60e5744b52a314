"""Linear Q-learning against a linear actor-critic, on equal features."""

from functools import partial
from typing import Any

import numpy as np

from rlsuite_train import Contender, compare
from rlsuite_train.studies.analysis import Results, Sweeps, difference_cells, mean_text
from rlsuite_train.sweeps.page import Section, Table
from rlsuite_train.sweeps.report import learning_charts, sensitivity_section

TITLE = "Linear Q-learning and actor-critic on CartPole"
SOURCE = "github.com/Ling01234/SARSA-Function-Approximation"

STEP_SIZES, EPSILONS = [1 / 16, 1 / 8, 1 / 4], [0.05, 0.15, 0.25]
BOUNDS = np.array([2.4, 3.0, 0.21, 3.5])  # position, velocity, angle and its rate
PUBLISHED = {"linear-q, joint": "170 to 200", "linear-ac, separate": "45 to 50"}


def sweeps(quick: bool) -> Sweeps:
    tried = slice(2, None) if quick else slice(None)
    agents = {}
    for layout in ("joint", "separate"):
        bins = {"kind": "bins", "bins": 10, "low": -BOUNDS, "high": BOUNDS}
        features = {"features": bins | {"joint": layout == "joint"}}
        agents[f"linear-q, {layout}"] = Contender(
            "linear-q",
            features | {"exploration_fraction": 0.0},  # so epsilon is the final one throughout
            {"exploration_final_eps": EPSILONS[tried]},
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


def final_training_return(env: Any, model: Any) -> dict[str, Any]:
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
            PUBLISHED.get(label, ""),
        )
        for label, point in zip(labels, grid.summary["grid_point"], strict=True)
    ]
    header = ["Agent", "Best setting", "Greedy return", "Training return", "Published"]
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
