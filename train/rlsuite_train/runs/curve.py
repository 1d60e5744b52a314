"""One run's learning curve, beside the optimum."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter

from gym_rlsuite.plot.style import COLOURS, FAINT_INK, OPTIMUM_LINE, count_ticks, figure
from rlsuite_train.remarks import discount_text
from rlsuite_train.runs.progress import (
    GAMMA,
    GREEDY,
    HIGH,
    LOW,
    RESIDUAL,
    SAMPLED,
    STEP,
    TRAINING,
    Row,
)
from rlsuite_train.statistics import LEVEL


def draw_curve(
    rows: list[Row], summary: dict[str, Any], solved_score: float | None, path: Path
) -> None:
    def column(key: str) -> np.ndarray:
        values = np.array([row.get(key) for row in rows], float)
        return np.where(np.isfinite(values), values, np.nan)

    gamma = summary["scoring_gamma"]
    rows = [row for row in rows if row.get(GAMMA, 1) == gamma]  # an earlier release had none
    steps, greedy, training = column(STEP), column(GREEDY), column(TRAINING)
    optimum, is_planner = summary["optimal_return"], RESIDUAL in rows[-1]
    with figure(7.2, 5.4 if is_planner else 4.2) as sheet:
        panels = sheet.subplots(1 + is_planner, sharex=True, squeeze=False)[:, 0]
        axes = panels[0]
        label = "Greedy policy, " + ("exact" if summary["exact"] else "sampled")
        axes.plot(steps, greedy, marker="o", markersize=3, label=label, zorder=3)
        if not summary["exact"]:
            sampled = np.where(column(SAMPLED) > 0, greedy, np.nan)
            _draw_band(axes, steps, sampled, column(LOW), column(HIGH))
        if endless := [row[STEP] for row in rows if row[GREEDY] == -np.inf]:
            floor = {"transform": axes.get_xaxis_transform(), "color": COLOURS[0]}
            axes.plot(endless, [0.02] * len(endless), "v", label="May never end", **floor)
        if not is_planner and gamma == 1:  # training returns are never discounted
            label = "Training, last 100 episodes"
            axes.plot(steps, training, color=COLOURS[4], linewidth=1.4, label=label)
        if optimum is not None:
            axes.axhline(optimum, label=f"Optimum, {optimum:,.4g}", **OPTIMUM_LINE)
        elif solved_score is not None and gamma == 1:
            axes.axhline(solved_score, label=f"Solved, {solved_score:g}", **OPTIMUM_LINE)
        fit_scale(axes, np.r_[greedy, training, np.nan if optimum is None else optimum])
        axes.set_ylabel(axes.get_ylabel() + discount_text(gamma))
        axes.set_title(f"{summary['algo']} on {summary['env']}")
        axes.set_title(f"seed {summary['seed']}", loc="right", fontsize=10, color=FAINT_INK)
        entries = len(axes.get_legend_handles_labels()[1])
        sheet.legend(loc="outside lower center", ncols=2 if entries == 4 else 3)
        if is_planner:
            _draw_residuals(panels[1], steps, column(RESIDUAL))
        panels[-1].set(xlabel="Sweeps" if is_planner else "Steps", xlim=(0, steps[-1] * 1.02))
        panels[-1].locator_params(axis="x", integer=True)
        panels[-1].xaxis.set_major_formatter(count_ticks())
        sheet.savefig(path, pil_kwargs={"compress_level": 3})


def _draw_band(
    axes: Axes, steps: np.ndarray, means: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    look: dict[str, Any] = {"color": COLOURS[0], "alpha": 0.18}
    if (is_known := np.isfinite(low)).any():
        axes.fill_between(steps, low, high, label=f"{LEVEL:.0%} interval", linewidth=0, **look)
        is_alone = is_known & ~np.r_[False, is_known[:-1]] & ~np.r_[is_known[1:], False]
        axes.vlines(steps[is_alone], low[is_alone], high[is_alone], linewidth=6, **look)
    if (is_alike := np.isfinite(means) & ~is_known).any():
        hollow: dict[str, Any] = {"color": COLOURS[0], "mfc": "white", "ms": 5, "zorder": 4}
        axes.plot(
            steps[is_alike], means[is_alike], "o", label="No interval: episodes alike", **hollow
        )


def _draw_residuals(axes: Axes, sweeps: np.ndarray, residuals: np.ndarray) -> None:
    axes.set_ylabel("Bellman residual")
    if (powers := np.log10(residuals[residuals > 0])).size:
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.set_ylim(10 ** np.floor(powers.min()), 10 ** np.floor(powers.max() + 1))
    axes.plot(sweeps, residuals, color=COLOURS[1], marker="o", markersize=3)


def fit_scale(axes: Axes, returns: np.ndarray) -> None:
    """Early returns of -1,000 would flatten the difference between -15 and -14."""
    returns = returns[np.isfinite(returns)]
    axes.set_ylabel("Return")
    if returns.size and np.ptp(returns) < 1e-8 * abs(level := returns[0]):  # rounding alone
        axes.set_ylim(level - abs(level) / 20, level + abs(level) / 20)
    elif returns.size and returns.max() < 0 and returns.min() < min(8 * returns.max(), -2):
        axes.set_yscale("symlog", linthresh=-returns.max() / 2)
        powers = np.arange(np.floor(np.log10(-returns.max())), np.log10(-returns.min()) + 1)
        axes.yaxis.set_major_locator(
            FixedLocator(np.outer(10**powers, [-1, -2, -5]).ravel().tolist())
        )
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.set(ylabel="Return (log scale)", ylim=(returns.min() * 1.25, returns.max() / 1.45))
