"""How often does prioritized double DQN escape a random maze, and how soon?"""

from functools import partial

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from gym_rlsuite import exact, plot
from rlsuite_train import Comparison, Contender, compare
from rlsuite_train.statistics import rate_interval
from rlsuite_train.studies.analysis import Results, Sweeps
from rlsuite_train.sweeps.charts import Curves
from rlsuite_train.sweeps.page import Section, Table
from rlsuite_train.sweeps.plan import RUN_SEED
from rlsuite_train.sweeps.routes import route_charts

TITLE = "Escaping a random maze with prioritized double DQN"
SOURCE = "github.com/CesareMagnetti/DQNescapeMaze"

TEST_STEPS = 100
AS_PUBLISHED = Contender(
    "per-ddqn",
    {
        "policy_kwargs": {"net_arch": [100, 100]},
        "loss": "huber",
        "learning_rate": 2e-4,
        "batch_size": 128,
        "learning_starts": 128,
        "buffer_size": 5_000,
        "train_freq": 1,
        "target_update_interval": 1_000,
        "exploration_decay": 0.95,
        "per_alpha": 1.0,
    },
    preset=False,
    wrappers={"ShrinkingTimeLimit": {"start": 1_500, "end": 150, "factor": 0.975}},
    callbacks={
        "GreedyTestCallback": {
            "max_steps": TEST_STEPS,
            "max_exploration": 0.3,
            "learning_rate_factor": 0.8,
        }
    },
)


def sweeps(quick: bool) -> Sweeps:
    sweep = partial(
        compare,
        "Maze-v0",
        {"the study's settings": AS_PUBLISHED, "our preset": "per-ddqn"},
        env_args={"maze_seed": RUN_SEED},
        first_seed=7_000,  # far from the mazes that the preset was tuned on
        steps=400 if quick else 100_000,
        seeds=2 if quick else 20,
        points=1 if quick else 20,
        measure=escapes,
    )
    return {"mazes": sweep}


def escapes(env: gym.Env, model: BaseAlgorithm) -> dict[str, float]:
    return {"escapes": exact.evaluate(env, model, time_limit=TEST_STEPS).success_probability}


def analyse(results: Results) -> list[Section]:
    mazes = results["mazes"]
    table = Table(
        f"Mazes in which the greedy policy reaches the goal within {TEST_STEPS} steps",
        ["Agent", "Escaped", "Share", "Median steps", "Median seconds", "Published"],
        [_row(mazes, label) for label in mazes.sweep.labels],
        "Each run has a maze of its own. The medians are of the training in those that escaped.",
    )
    caption = "Training stops once a greedy test succeeds."
    chart = _escaped(mazes).chart("escaped", caption)
    return [
        Section("Escapes", (), [table], [chart]),
        Section("The last maze", charts=route_charts(mazes)),
    ]


def _row(mazes: Comparison, label: str) -> list[str]:
    escaped = mazes.scores(label, "escapes") > 0.5
    _, low, high = rate_interval(escaped.mean(), len(escaped))
    medians = [
        format(np.median(mazes.scores(label, column)[escaped]), form) if escaped.any() else "n/a"
        for column, form in (("step", ",.0f"), ("cpu_seconds", ".1f"))
    ]
    share = f"{escaped.mean():.0%} ({low:.0%} to {high:.0%})"
    published = (
        "It gives no share, so there is none to agree with"
        if label == mazes.sweep.labels[0]
        else ""
    )
    return [label, f"{escaped.sum()} of {len(escaped)}", share, *medians, published]


def _escaped(mazes: Comparison) -> Curves:
    lines, budget = [], mazes.sweep.arms[0].experiment.steps
    for label in mazes.sweep.labels:
        steps = np.sort(mazes.scores(label, "step")[mazes.scores(label, "escapes") > 0.5])
        counts = [*range(len(steps) + 1), len(steps)]
        lines.append(
            plot.Line(label, [0, *steps, budget], counts, style={"drawstyle": "steps-post"})
        )
    return Curves(lines, "Steps", f"Mazes escaped, of {mazes.sweep.seeds}")
