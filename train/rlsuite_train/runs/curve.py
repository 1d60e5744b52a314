"""One run's learning curve, beside the optimum."""

from pathlib import Path
from typing import Any

import numpy as np

from gym_rlsuite import plot
from gym_rlsuite.plot.style import COLOURS, FAINT_INK, figure, offscreen
from rlsuite_train.metrics import RETURN, TRAINING_RETURN, Metric
from rlsuite_train.remarks import discount_text
from rlsuite_train.runs.progress import (
    EPISODES,
    GAMMA,
    HIGH,
    LOW,
    RESIDUAL,
    SAMPLED,
    STEP,
    TRAINING,
    Row,
    key_of,
)
from rlsuite_train.statistics import LEVEL


def draw_curve(
    rows: list[Row], summary: dict[str, Any], metric: Metric, solved: float | None, path: Path
) -> None:
    def column(key: str) -> np.ndarray:
        return np.array([row.get(key) for row in rows], float)

    gamma, optimum = summary["scoring_gamma"], summary[f"optimal_{metric.column}"]
    rows = [row for row in rows if row.get(GAMMA, 1) == gamma]  # an earlier release had none
    is_planner, by_episodes = RESIDUAL in rows[-1], summary["planned_episodes"]
    x, lines = column(EPISODES if by_episodes else STEP), []
    if key := key_of(metric):
        label = "Greedy policy" if metric.sign > 0 else "Against the true values"
        label += ", exact" if summary["exact"] else ", sampled"
        lines.append(plot.Line(label, x, column(key), column(LOW), column(HIGH)))
        if (is_alike := (column(SAMPLED) > 0) & np.isnan(column(LOW))).any():
            hollow = {"color": COLOURS[0], "mfc": "white", "marker": "o", "linestyle": ""}
            alike = "No interval: episodes alike", x[is_alike], column(key)[is_alike]
            lines.append(plot.Line(*alike, style=hollow | {"markevery": 1, "zorder": 4}))
    if metric in (RETURN, TRAINING_RETURN) and gamma == 1 and not is_planner:  # never discounted
        lines.append(plot.Line("Training, last 100 episodes", x, column(TRAINING)))
    if metric == RETURN and gamma == 1 and optimum is None and solved is not None:
        level = {"color": FAINT_INK, "linestyle": "dashed", "linewidth": 1.1, "marker": ""}
        lines.append(plot.Line(f"Solved, {solved:g}", [0, x[-1]], [solved] * 2, style=level))
    xlabel = "Sweeps" if is_planner else "Episodes" if by_episodes else "Steps"
    ylabel = ("Return" if metric == RETURN else metric.label) + discount_text(gamma)
    with offscreen(), figure(7.2, 7.2 if is_planner else 4.6) as fig:
        ax, *below = fig.subplots(1 + is_planner, squeeze=False)[:, 0]
        band = f"{LEVEL:.0%} interval"
        plot.lines(lines, ax, xlabel=xlabel, ylabel=ylabel, optimum=optimum, band=band)
        ax.set_title(f"{summary['algo']} on {summary['env']}")
        ax.set_title(f"seed {summary['seed']}", loc="right", fontsize=10, color=FAINT_INK)
        if is_planner:
            residuals = plot.Line("The largest change in a sweep", x, column(RESIDUAL))
            scale = "log" if (residuals.y > 0).any() else "linear"
            plot.lines(
                [residuals], below[0], xlabel=xlabel, ylabel="Bellman residual", yscale=scale
            )
        fig.savefig(path, pil_kwargs={"compress_level": 3})
