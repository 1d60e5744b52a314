"""The charts of a comparison, each with a description for those who cannot see it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from gym_rlsuite import plot
from gym_rlsuite.plot.style import INK, legend_below, line_style
from rlsuite_train.metrics import TRAINING_RETURN
from rlsuite_train.remarks import discount_text
from rlsuite_train.statistics import LEVEL, Interval, interval
from rlsuite_train.sweeps.findings import Findings
from rlsuite_train.sweeps.page import Chart
from rlsuite_train.sweeps.plan import value_text
from rlsuite_train.sweeps.wording import number_text, percent, shortened

_LETTERS = 50  # across a chart
_MOST_DOTS, _MOST_TICKS = 300, 12
_CUT = "interval, cut to\nthe range of the seeds"
_TRAINING = {"return": "Training return", "length": "Steps an episode", "success": "Success rate"}


class Curves(NamedTuple):
    """Means with their bands."""

    lines: Sequence[plot.Line]
    xlabel: str
    ylabel: str
    optimum: float | None = None
    level: float = LEVEL
    yscale: str | None = None
    ticks: Sequence[str] = ()  # names for the places 0, 1, 2, ...
    band: str = "interval"

    def draw(self, ax: Axes | None) -> Axes:
        ax = plot.lines(
            self.lines,
            ax,
            xlabel=shortened(self.xlabel),
            ylabel=self.ylabel,
            optimum=self.optimum,
            band=f"{percent(self.level)} {self.band}",
            yscale=self.yscale,
        )
        ax.set_ylabel(ax.get_ylabel().replace(" (stretched", "\n(stretched"))
        if self.ticks:
            _name_places(ax, self.ticks)
        return ax

    def chart(self, name: str, caption: str) -> Chart:
        rows = (len(self.lines) + 2) * (max(len(e.label[:56]) for e in self.lines) + 8) / _LETTERS
        return Chart(name, caption, self.description(), self.draw, 3.5 + 0.2 * rows)

    def description(self) -> str:
        def at(line: plot.Line, place: int) -> str:
            x = self.ticks[line.x[place]] if self.ticks else number_text(line.x[place])
            return f"{number_text(line.y[place])} at {x}"

        parts = [f"{each.label} goes from {at(each, 0)} to {at(each, -1)}" for each in self.lines]
        best = "" if self.optimum is None else f" The optimum is {number_text(self.optimum)}."
        return f"{' '.join(self.ylabel.split())} against {self.xlabel}: {'; '.join(parts)}.{best}"

    def has_figures(self) -> bool:
        return any(np.isfinite(line.y).any() for line in self.lines)


def learning_curves(
    found: Findings,
    column: str | None = None,
    training: bool = False,
    whole_grid: bool = False,
    planners: bool | None = None,
) -> Curves:
    """The learners' curves, or the `planners`', which count sweeps instead of steps."""
    sweep, lines = found.sweep, []
    planners = all(arm.is_planner for arm in sweep.arms) if planners is None else planners
    chosen = range(len(sweep.arms)) if whole_grid else found.best.values()
    seeds, unit = range(sweep.seeds) if whole_grid else found.scoring, "steps"
    for place, index in enumerate(chosen):
        if (arm := sweep.arms[index]).is_planner == planners:
            (x, rows), unit = found.curve_of(index, column, training, seeds), arm.unit
            label = arm.name if whole_grid else arm.label
            y = _within_range(rows, found.level)
            lines += [plot.Line(label, x, *y, line_style(place))] * bool(len(x))
    training |= column is None and sweep.metric == TRAINING_RETURN
    optimum, ylabel = None, (column or "return").replace("_", " ")
    if training:
        is_beside = ylabel == found.column == "return" and sweep.gamma == 1
        ylabel = _TRAINING.get(ylabel, f"{ylabel.capitalize()}s so far")
        ylabel += ", undiscounted" * (sweep.gamma < 1 and "return" in ylabel)
        optimum = found.optimum() if is_beside else None
    elif column in (None, found.column):
        optimum, ylabel = found.optimum(), metric_name(found)
    elif column == "regret":
        ylabel = "Regret" + discount_text(sweep.gamma, ",\n")
    elif column == "success":
        ylabel = _TRAINING[column]
    yscale = "log" if column == "residual" else None
    return Curves(lines, unit.capitalize(), ylabel, optimum, found.level, yscale, band=_CUT)


def _within_range(rows: np.ndarray, level: float) -> Interval:
    """The t interval, cut to the seeds' range, beyond which returns may be impossible."""
    mean, low, high = interval(rows, level)
    least, most = rows.min(axis=0, initial=np.inf), rows.max(axis=0, initial=-np.inf)
    return Interval(mean, np.maximum(low, least), np.minimum(high, most))


def metric_name(found: Findings, is_final: bool = False) -> str:
    name = found.sweep.metric.label
    if is_final:
        prefix = "Mean" if found.sweep.metric == TRAINING_RETURN else "Final"
        name = f"{prefix} {name if name[1].isupper() else name.lower()}"
    return name + discount_text(found.sweep.gamma, ",\n")


def sensitivity_curves(found: Findings, key: str) -> Curves:
    """The final figure along one grid key, with the other keys at their best."""
    arms, figures, lines = found.sweep.arms, found.by_arm(), []
    by_text = {value_text(arm.point[key]): arm.point[key] for arm in arms if key in arm.point}
    are_numbers = all(type(value) in (int, float) for value in by_text.values())
    ticks = sorted(by_text, key=by_text.__getitem__) if are_numbers else list(by_text)
    for index, (label, best) in enumerate(found.best.items()):
        if key in (point := arms[best].point):
            row = sorted(
                (ticks.index(value_text(arms[arm].point[key])), arm)
                for arm in found.arms_of(label)
                if arms[arm].point | {key: None} == point | {key: None}
            )
            kept = [figures[arm][~np.isnan(figures[arm])] for _, arm in row]
            y = Interval(*np.transpose([_within_range(each, found.level) for each in kept]))
            lines.append(plot.Line(label, [place for place, _ in row], *y, line_style(index)))
    name = metric_name(found, True)
    return Curves(lines, key, name, found.optimum(), found.level, ticks=ticks, band=_CUT)


def seed_chart(found: Findings, ranked: Sequence[str]) -> Chart:
    """Each seed's final figure as a dot, which shows what a mean hides."""
    lines, spans = [], []
    for place, label in enumerate(ranked):
        figures = np.sort(found.scores(label)[~np.isnan(found.scores(label))])
        if len(figures):
            spans.append(f"{label} from {number_text(figures[0])} to {number_text(figures[-1])}")
        shown = figures[np.linspace(0, len(figures) - 1, min(len(figures), _MOST_DOTS), dtype=int)]
        look = line_style(found.sweep.labels.index(label)) | {"linestyle": "", "markevery": 1}
        x = place + 0.6 * (np.arange(len(shown)) + 0.5) / max(len(shown), 1) - 0.3
        lines.append(plot.Line(label, x, shown, style=look | {"alpha": 0.7, "markersize": 4}))
    means = found.summary.set_index("algo")[found.column][list(ranked)].to_numpy()
    x = np.add.outer(np.arange(len(ranked)), [-0.36, 0.36, np.nan]).ravel()
    bar: dict[str, Any] = {"color": INK, "linestyle": "solid", "linewidth": 1.4, "marker": ""}
    lines.append(
        plot.Line("Mean", x, np.where(np.isinf(means), np.nan, means).repeat(3), style=bar)
    )
    name = metric_name(found, True)
    curves = Curves(lines, "", name, found.optimum(), ticks=ranked)
    caption = "A dot for each seed, in order, since a few bad runs can move a mean."
    if len(found.scoring) > _MOST_DOTS:
        caption += f" {_MOST_DOTS} dots stand for each agent's {len(found.scoring):,} seeds."
    description = f"{' '.join(name.split())} of each seed: {'; '.join(spans)}."
    return Chart(
        "seeds", caption, description, partial(_draw_seeds, curves), 3.9 + 0.07 * len(ranked)
    )


def _draw_seeds(curves: Curves, ax: Axes) -> None:
    curves.draw(ax).grid(axis="x", visible=False)
    legend: Any = ax.get_legend()
    entries = zip(legend.texts, legend.legend_handles, strict=True)
    # The ticks name the agents.
    others = {text.get_text(): each for text, each in entries}
    others = {name: others[name] for name in list(others)[list(others).index("Mean") :]}
    legend_below(ax, others, 22 + _slant_depth(curves.ticks))


def _name_places(ax: Axes, names: Sequence[str]) -> None:
    texts, stride = [shortened(each, 20) for each in names], -(-len(names) // _MOST_TICKS)
    slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    look = slant if (depth := _slant_depth(names)) else {}
    ax.set_xticks(range(len(texts))[::stride], texts[::stride], **look)
    ax.set_xlim(-0.5, len(texts) - 0.5)
    legend: Any = ax.get_legend()
    labels = [text.get_text() for text in legend.texts]
    legend_below(ax, dict(zip(labels, legend.legend_handles, strict=True)), 36 + depth)


def _slant_depth(names: Sequence[str]) -> float:
    """The points that names take up below the axis if they must slant to fit, and otherwise 0."""
    longest = min(max(map(len, names)), 20)
    return 2.6 * longest * (min(len(names), _MOST_TICKS) * (longest + 1) > _LETTERS)
