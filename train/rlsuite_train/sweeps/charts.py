"""The charts of a comparison. Each function draws on the figure that it is given last."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from gym_rlsuite.plot.style import COLOURS, FAINT_INK, INK, OPTIMUM_LINE, count_ticks
from rlsuite_train.remarks import discount_text
from rlsuite_train.runs.curve import fit_scale
from rlsuite_train.statistics import Interval, interval
from rlsuite_train.sweeps.comparison import Comparison
from rlsuite_train.sweeps.page import number_text
from rlsuite_train.sweeps.plan import value_text
from rlsuite_train.sweeps.run import marks

_DASHES = ("solid", "dashed", "dotted", "dashdot")
_TRAINING_POINTS = 100
_MARK_ROW = 0.045  # of a chart's height
_LEGEND_LETTERS = 56  # across a chart


class Line(NamedTuple):
    x: Any
    y: Interval
    style: dict[str, Any]


def style_of(index: int, dashes: int = 0) -> dict[str, Any]:
    turn, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[(turn + dashes) % len(_DASHES)]}


def short(text: str, letters: int = 40) -> str:
    return text if len(text) <= letters else f"{text[: letters - 9]}…{text[-8:]}"


def return_name(comparison: Comparison, kind: str) -> str:
    return f"{kind} return" + discount_text(comparison.sweep.gamma, ",\n")


def optimum_of(comparison: Comparison) -> float | None:
    """The mean over the scoring seeds, where each has an env of its own."""
    if "optimal_return" not in comparison.finals:
        return None
    known = np.fmax.reduce(comparison.by_arm("optimal_return"))[comparison.scoring]
    return float(known[np.isfinite(known)].mean()) if np.isfinite(known).any() else None


def draw_lines(
    lines: Mapping[str, Line], names: tuple[str, str], optimum: float | None, sheet: Figure
) -> Axes:
    """Means with their bands. `names` are those of the two axes."""
    axes, handles = sheet.subplots(), {}
    for label, (x, (mean, low, high), style) in lines.items():
        dots: dict[str, Any] = {"marker": "o", "markersize": 3} if len(x) <= 25 else {}
        (handles[label],) = axes.plot(x, mean, **dots | style)
        high = high if optimum is None else np.minimum(high, optimum)
        axes.fill_between(x, low, high, color=style["color"], alpha=0.16, linewidth=0)
    if optimum is not None:
        handles[f"Optimum, {number_text(optimum)}"] = axes.axhline(optimum, **OPTIMUM_LINE)
    means = np.concatenate([[optimum], *(line.y.mean for line in lines.values())]).astype(float)
    if "return" in names[1].lower():
        fit_scale(axes, means)
    elif "residual" in names[1]:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    endless = [(line.x, line.y.mean, line.style["color"]) for line in lines.values()]
    handles |= _mark_endless(axes, endless, stacked=True)
    if axes.get_yscale() == "linear" and max(map(abs, axes.get_ylim())) >= 1e4:
        axes.yaxis.set_major_formatter(count_ticks())
    if names[0] in ("Steps", "Episodes", "Sweeps"):
        axes.set_xlim(0, 1.03 * max((line.x[-1] for line in lines.values()), default=1))
        axes.locator_params("x", nbins=6, integer=True)
        axes.xaxis.set_major_formatter(count_ticks())
    scale = "" if axes.get_yscale() == "linear" else " (log scale)"
    axes.set(xlabel=short(names[0]), ylabel=names[1] + scale)
    add_legend(handles, sheet)
    return axes


def _mark_endless(
    axes: Axes, series: Sequence[tuple[Any, Any, str]], *, stacked: bool
) -> dict[str, Any]:
    """A triangle below the data for each return of minus infinity. Gives its legend entry.

    Each series has its x values, its returns and its colour. With `stacked` it gets its own row.
    """
    found = [(np.asarray(x)[np.isneginf(y)], colour) for x, y, colour in series]
    if not (found := [(x, colour) for x, colour in found if len(x)]):
        return {}
    rows = len(found) if stacked else 1
    strip = min(_MARK_ROW * (rows + 0.5), 0.4)
    scale = axes.yaxis.get_transform()
    bottom, top = scale.transform(np.array(axes.get_ylim()))
    axes.set_ylim(*scale.inverted().transform([bottom - (top - bottom) * strip / (1 - strip), top]))
    # The strip covers the grid and the bands, so that no triangle is read as a number.
    axes.add_patch(
        Rectangle((0, 0), 1, strip, transform=axes.transAxes, color="#f1f2f6", zorder=2.5)
    )
    axes.set_yticks([y for y in axes.get_yticks() if bottom <= scale.transform([y])[0] <= top])
    place: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "zorder": 3}
    axes.text(
        -0.02,
        strip / 2,
        "\N{MINUS SIGN}∞",
        transform=axes.transAxes,
        ha="right",
        va="center",
        color=FAINT_INK,
    )
    for row, (x, colour) in enumerate(found):
        height = strip * (1 - (row * stacked + 0.75) / (rows + 0.5))
        axes.plot(x, np.full(len(x), height), "v", color=colour, markersize=5, **place)
    return {
        "May never finish": Line2D([], [], color=FAINT_INK, marker="v", markersize=5, linestyle="")
    }


def add_legend(handles: Mapping[str, Any], sheet: Figure) -> None:
    labels = [short(label, 50) for label in handles]
    columns = max(_LEGEND_LETTERS // (max(map(len, labels), default=0) + 6), 1)
    rows = -(-len(labels) // columns)
    sheet.set_figheight(sheet.get_figheight() + 0.2 * max(rows - 2, 0))
    place: dict[str, Any] = {"loc": "outside lower center", "ncols": columns, "fontsize": 9}
    sheet.legend(list(handles.values()), labels, columnspacing=1.2, handlelength=2.6, **place)


def unit_of(comparison: Comparison, label: str) -> str:
    if comparison.sweep.arms[comparison.best[label]].is_planner:
        return "Sweeps"
    return "Episodes" if comparison.sweep.recording.episodes else "Steps"


def greedy_line(comparison: Comparison, label: str, column: str = "return") -> Line | None:
    """A run that stopped early goes on at its last figure."""
    sweep, results = comparison.sweep, comparison.results(label)
    if not results:
        return None
    arm, counts_episodes = (
        sweep.arms[comparison.best[label]],
        unit_of(comparison, label) == "Episodes",
    )
    along = "episode" if counts_episodes else "step"
    total = (counts_episodes and sweep.recording.episodes) or arm.experiment.steps
    end = max(result.curve[along][-1] for result in results)
    x = [*(at for at in marks(total, sweep.recording.points, arm.is_planner)[:-1] if at < end), end]
    values = [_at(x, result.curve[along], result.curve[column]) for result in results]
    return Line(x, interval(values, comparison.level), _style(comparison, label))


def training_line(comparison: Comparison, label: str, column: str = "return") -> Line | None:
    along = "episode" if comparison.sweep.recording.episodes else "step"
    tables = [result.bins for result in comparison.results(label) if len(result.bins)]
    if not tables:
        return None
    end = max(bins[along][-1] for bins in tables)
    x = np.unique(np.linspace(0, end, _TRAINING_POINTS + 1)[1:].round().clip(1))
    values = [np.interp(x, _middles(bins[along]), bins[column]) for bins in tables]
    return Line(x, interval(values, comparison.level), _style(comparison, label))


def lines_of(comparison: Comparison, labels: Sequence[str], make: Any) -> dict[str, Line]:
    return {label: line for label in labels if (line := make(comparison, label))}


def sensitivity_lines(comparison: Comparison, key: str) -> tuple[dict[str, Line], list[Any]]:
    """The final return along one grid key, the other keys at their best; and that key's values."""
    arms = comparison.sweep.arms
    by_text = {value_text(arm.point[key]): arm.point[key] for arm in arms if key in arm.point}
    values, lines = list(by_text.values()), {}
    if all(type(value) in (int, float) for value in values):
        values.sort()
    places = {value_text(value): place for place, value in enumerate(values)}
    for label, best in comparison.best.items():
        if key in (point := arms[best].point):
            row = sorted(
                (places[value_text(arms[arm].point[key])], arm)
                for arm in comparison.arms_of(label)
                if arms[arm].point | {key: None} == point | {key: None}
            )
            returns = comparison.by_arm()[[arm for _, arm in row]]
            found = [interval(each[~np.isnan(each)], comparison.level) for each in returns]
            y = Interval(*np.transpose(found))
            lines[label] = Line([place for place, _ in row], y, _style(comparison, label))
    return lines, values


def draw_sensitivity(comparison: Comparison, key: str, sheet: Figure) -> None:
    lines, values = sensitivity_lines(comparison, key)
    axes = draw_lines(
        lines, (key, return_name(comparison, "Final greedy")), optimum_of(comparison), sheet
    )
    texts = [short(value_text(value), 18) for value in values]
    stride = -(-len(values) // 10)
    is_crowded = len(texts[::stride]) * (max(map(len, texts)) + 1) > _LEGEND_LETTERS
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
    axes.set_xticks(range(len(values))[::stride], texts[::stride], **slant)
    axes.set_xlim(-0.3, len(values) - 0.7)


def draw_seeds(comparison: Comparison, sheet: Figure) -> None:
    """Each seed's final return as a dot, which shows what a mean hides."""
    axes, labels, optimum = sheet.subplots(), comparison.sweep.labels, optimum_of(comparison)
    dots = []
    for place, label in enumerate(labels):
        returns = comparison.scores(label)
        spread = 0.5 * (np.arange(len(returns)) + 0.5) / len(returns) - 0.25
        colour = _style(comparison, label)["color"]
        axes.plot(place + spread, returns, "o", color=colour, markersize=4, alpha=0.55, mew=0)
        dots.append((place + spread, returns, colour))
        mean = comparison.summary["return"][place]
        axes.plot([place - 0.33, place + 0.33], [mean, mean], color=INK, linewidth=1.5)
    if optimum is not None:
        axes.axhline(optimum, **OPTIMUM_LINE)
    fit_scale(axes, np.concatenate([[optimum], *map(comparison.scores, labels)]).astype(float))
    if handles := _mark_endless(axes, dots, stacked=False):
        add_legend(handles, sheet)
    axes.set_ylabel(axes.get_ylabel().replace("Return", return_name(comparison, "Final greedy")))
    width = _LEGEND_LETTERS // len(labels) - 2
    if width >= 9:
        axes.set_xticks(range(len(labels)), [textwrap.fill(short(each), width) for each in labels])
    else:
        axes.set_xticks(range(len(labels)), [short(e, 24) for e in labels], rotation=35, ha="right")
    axes.set_xlim(-0.5, len(labels) - 0.5)
    axes.grid(axis="x", visible=False)


def _style(comparison: Comparison, label: str) -> dict[str, Any]:
    return style_of(comparison.sweep.labels.index(label))


def _at(x: Any, known_at: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The first figure from each x on, or the last one."""
    return known[np.minimum(np.searchsorted(known_at, x), len(known) - 1)]


def _middles(ends: np.ndarray) -> np.ndarray:
    return ends - (np.diff(ends, prepend=0) - 1) / 2
