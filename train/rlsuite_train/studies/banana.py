"""Do double Q and prioritized replay cut the episodes needed, and do they cost time?"""

from functools import partial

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
from rlsuite_train.sweeps.charts import learning_curves
from rlsuite_train.sweeps.page import Section, Table

TITLE = "Double Q, prioritized replay and target updates on Banana"
SOURCE = "github.com/jpruente92/Deep-Q-Learning"

SETTINGS = {
    "policy_kwargs": {"net_arch": [64, 64]},
    "learning_rate": 5e-4,
    "gamma": 0.99,
    "buffer_size": 10_000,
    "batch_size": 64,
    "learning_starts": 64,
    "train_freq": 4,
    "tau": 0.001,
    "target_update_interval": 4,
    "loss": "squared",
    "exploration_initial_eps": 1.0,
    "exploration_decay": 0.995,
    "exploration_final_eps": 0.01,
    "per_alpha": 0.6,
    "per_beta": 0.4,
}
VARIANTS: dict[str, dict[str, float]] = {
    "DQN": {"double_q": False, "prioritized_replay": False},
    "double": {"prioritized_replay": False},
    "PER": {"double_q": False},
    "double + PER": {},
    "double + PER, hard": {"tau": 1.0, "target_update_interval": 1_000},
}
CONTRASTS = {
    "Double Q": ("double", "DQN"),
    "PER": ("PER", "DQN"),
    "Both": ("double + PER", "DQN"),
    "Hard updates": ("double + PER, hard", "double + PER"),
}
PUBLISHED = {"double + PER": 525}
_WHY_NOT = "It is of one run, on Unity's physics rather than our flat stand-in."


def sweeps(quick: bool) -> Sweeps:
    sweep = partial(
        compare,
        "Banana-v0",
        {label: Contender("per-ddqn", own) for label, own in VARIANTS.items()},
        settings=SETTINGS,
        episodes=4 if quick else 900,
        seeds=2 if quick else 12,
        points=1 if quick else 6,
        preset=False,
    )
    return {"variants": sweep}


def analyse(results: Results) -> list[Section]:
    variants = results["variants"]
    # A run that never solves the task took longer than any that did.
    solved = {
        label: np.nan_to_num(variants.scores(label, "solved_after"), nan=np.inf)
        for label in VARIANTS
    }
    seconds = {label: variants.scores(label, "cpu_seconds") for label in VARIANTS}
    effects = [
        (
            change,
            *difference_cells(solved[first], solved[second], len(CONTRASTS)),
            *difference_cells(seconds[first], seconds[second], len(CONTRASTS)),
        )
        for change, (first, second) in CONTRASTS.items()
    ]
    tables = [
        Table(
            "Episodes before the first 100 that average 13",
            [
                "Agent",
                "Solved",
                "Solved after",
                "Final greedy return",
                "Seconds",
                "Published",
                "Agrees",
            ],
            [_row(variants, label) for label in VARIANTS],
            "Seconds are processor time for all the episodes, so equal work for each agent.",
        ),
        Table(
            "What each switch changes",
            ["Switch", "Change in episodes", "Verdict", "Change in seconds", "Verdict"],
            effects,
        ),
    ]
    by_episode = learning_curves(variants, training=True)
    timed = [
        line._replace(x=line.x / line.x[-1] * np.nanmean(seconds[line.label]))
        for line in by_episode.lines
    ]
    charts = [
        by_episode.chart("by-episode", "The task is solved at 13."),
        by_episode._replace(lines=timed, xlabel="Processor seconds").chart(
            "by-time", "The same, with each agent's mean time spread evenly over its episodes."
        ),
    ]
    return [Section("Episodes and time", (), tables, charts)]


def _row(variants: Comparison, label: str) -> list[str]:
    solved_after = variants.scores(label, "solved_after")
    published = PUBLISHED.get(label)
    return [
        label,
        f"{np.isfinite(solved_after).sum()} of {len(solved_after)}",
        mean_text(solved_after),
        mean_text(variants.scores(label)),
        mean_text(variants.scores(label, "cpu_seconds")),
        str(published or ""),
        agreement(mean_of(solved_after), published, published, _WHY_NOT) if published else "",
    ]
