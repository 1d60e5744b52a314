"""Q-learning takes the edge and falls; SARSA keeps away."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlsuite_train import compare
from rlsuite_train.studies.analysis import Results, Sweeps, agreement, mean_of, mean_text
from rlsuite_train.sweeps.page import Section, Table
from rlsuite_train.sweeps.report import learning_charts
from rlsuite_train.sweeps.routes import route_section

TITLE = "Q-learning and SARSA on the cliff"
SOURCE = "github.com/vmayoral/basic_reinforcement_learning, tutorial 2"

WINDOW = 1_000
PUBLISHED = {  # its one run; and its rules over many windows, with the standard deviation
    ("q-learning", "goals"): (57, "54.6 ± 2.6"),
    ("q-learning", "falls"): (15, "19.0 ± 4.4"),
    ("sarsa", "goals"): (49, "51.6 ± 2.6"),
    ("sarsa", "falls"): (4, "1.6 ± 1.3"),
}
_FIRST_UPDATE = "The source's first update of an entry sets it to the raw reward."


def sweeps(quick: bool) -> Sweeps:
    steps = 20_000 if quick else 100_000
    settings = {"gamma": 0.9, "learning_rate": 0.1, "epsilon": 0.1}
    sweep = partial(
        compare,
        "CliffWalking-terminal-v0",
        ["q-learning", "sarsa"],
        settings=settings | {"stats_window_size": steps},  # so that the model keeps every episode
        steps=steps,
        seeds=4 if quick else 200,
        points=25,
        preset=False,
        measure=last_window,
    )
    return {"agents": sweep}


def last_window(env: gym.Env, model: Any) -> dict[str, float]:
    """Goals and falls in the source's last `WINDOW` ticks. Each step or reset is one tick."""
    ticks = np.cumsum([each["l"] + 1 for each in model.ep_info_buffer])
    is_inside = (model.num_timesteps - WINDOW < ticks) & (ticks <= model.num_timesteps)
    is_goal = np.array(model.ep_success_buffer, bool)
    return {"goals": (is_inside & is_goal).sum(), "falls": (is_inside & ~is_goal).sum()}


def analyse(results: Results) -> list[Section]:
    agents, rows = results["agents"], []
    for (label, column), (published, repeated) in PUBLISHED.items():
        counts = agents.scores(label, column)
        spread = counts.std(ddof=1)
        agrees = agreement(
            mean_of(counts), published - 2 * spread, published + 2 * spread, _FIRST_UPDATE
        )
        ours = mean_text(counts), f"{spread:.1f}"
        rows.append((f"{label}, {column}", *ours, str(published), repeated, agrees))
    header = [
        "Count",
        "Ours",
        "Standard deviation",
        "Published run",
        "Its rules, repeated",
        "Agrees",
    ]
    note = "A single published run agrees if it is within two standard deviations of our interval."
    table = Table(f"Goals and falls in the last {WINDOW:,} ticks", header, rows, note)
    return [Section("Goals and falls", (), [table], learning_charts(agents)), route_section(agents)]
