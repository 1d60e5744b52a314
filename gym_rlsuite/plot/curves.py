"""`plot.curve`, and `plot.lines`, which draws every chart of returns."""

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike
from scipy import stats

from gym_rlsuite import checks, exact
from gym_rlsuite.plot import scales
from gym_rlsuite.plot.labels import MINUS
from gym_rlsuite.plot.style import (
    FAINT_INK,
    OPTIMUM_LINE,
    count_ticks,
    legend_below,
    line_style,
    new_figure,
    styled,
)

_POINTS, _MARKERS = 80, 8
_COUNTS = ("Steps", "Episodes", "Sweeps")
_COLUMNS = {"return": "Return", "length": "Steps per episode", "success": "Success rate"}


class Line(NamedTuple):
    """A curve, with or without a band. `style` holds Matplotlib's keywords."""

    label: str
    x: Any
    y: Any
    low: Any = None
    high: Any = None
    style: Mapping[str, Any] | None = None


def mean_line(
    label: str, x: ArrayLike, samples: ArrayLike, style: Mapping[str, Any] | None = None
) -> Line:
    """The mean of `samples`, a row for each run, with its 95% interval cut to their range."""
    return Line(label, x, *_mean_and_band(np.asarray(samples, float)), style)


def curve(
    source: object,
    ax: Axes | None = None,
    *,
    x: str = "step",
    y: str = "return",
    window: int | None = None,
) -> Axes:
    """A learning curve: of a comparison, a model, or a list or dict (by label) of models.

    A model's curve is of its training episodes, exploring and all, beside the exact optimum.

    :param x: "step" or "episode".
    :param y: "return", "length" or "success".
    :param window: the rows of `model.history` to average for a point. By default there are at most
        about 80 points.
    """
    if hasattr(source, "draw_curve"):
        if (x, y, window) != ("step", "return", None):
            raise ValueError("x, y and window are for models: a comparison has recorded its curves")
        return source.draw_curve(ax)
    checks.choice("x", x, ["step", "episode"])
    checks.choice("y", y, _COLUMNS)
    models = _by_label(source)
    drawn = [_line_of(label, model, x, y, window) for label, model in models.items()]
    optima = {_optimum_of(model) for model in models.values()} if y == "return" else set()
    return lines(
        drawn,
        ax,
        xlabel=f"{x.capitalize()}s",
        ylabel=f"{_COLUMNS[y]} in training",
        optimum=optima.pop() if len(optima) == 1 else None,
        band="95% interval of the local mean",
    )


@styled()
def lines(
    curves: Iterable[Line],
    ax: Axes | None = None,
    *,
    xlabel: str = "Steps",
    ylabel: str = "Return",
    optimum: float | None = None,
    band: str = "95% interval",
    yscale: str | None = None,
) -> Axes:
    """Named curves with their bands, and a legend that names each thing drawn.

    A return of minus infinity is a triangle under the data. No band passes `optimum` unless its
    curve does.

    :param yscale: "linear" or "log". By default it is linear, unless early returns would flatten
        the late ones: it is then stretched near the best return, and its label says so.
    """
    curves = [line._replace(x=np.asarray(line.x), y=np.asarray(line.y, float)) for line in curves]
    ax = ax or new_figure(7.4, 4.4 + 0.1 * len(curves)).add_subplot()
    handles: dict[str, Artist] = {}
    bands, is_cut = [], False
    for index, line in enumerate(curves):
        # Markers take turns, so that those of equal curves do not cover each other.
        gap = max(
            len(line.x) // _MARKERS, min(len(curves), len(line.x) // 2) * (len(line.x) > 12), 1
        )
        turn: dict[str, Any] = {"markevery": (index * gap // len(curves), gap), "markersize": 4.5}
        if len(curves) == 1 and len(line.x) > 25:
            turn = {"marker": ""}
        look = line_style(index) | turn | dict(line.style or {})
        (handles[line.label],) = ax.plot(line.x, line.y, label=line.label, **look)
        if line.low is not None:
            low, high = np.asarray(line.low, float), np.asarray(line.high, float)
            if optimum is not None and _passes(high, optimum) and not _passes(line.y, optimum):
                high, is_cut = np.minimum(high, optimum), True
            _draw_band(ax, line.x, low, high, look["color"])
            bands += [low, high]
    if optimum is not None:
        label = f"Optimum, {optimum:,.4g}".replace("-", MINUS)
        handles[label] = ax.axhline(optimum, label=label, zorder=1.9, **OPTIMUM_LINE)
    if any(np.isfinite(each).any() for each in bands):
        handles[band + ",\nup to the optimum" * is_cut] = Patch(
            color=FAINT_INK, alpha=0.25, linewidth=0
        )
    if yscale is None and "return" not in ylabel.lower():
        yscale = "linear"
    remark = scales.fit(ax, [line.y for line in curves], bands, optimum, yscale)
    endless = [(line.x[np.isneginf(line.y)], handles[line.label].get_color()) for line in curves]  # type: ignore[attr-defined]
    handles |= scales.mark_endless(ax, endless)
    if xlabel in _COUNTS:
        ax.set_xlim(0, 1.02 * max((line.x.max(initial=1) for line in curves), default=1))
        ax.locator_params("x", nbins=6, integer=True)
        ax.xaxis.set_major_formatter(count_ticks())
    ax.set(xlabel=xlabel, ylabel=ylabel + remark)
    legend_below(ax, handles)
    return ax


def _passes(values: np.ndarray, optimum: float) -> bool:
    return bool((values > optimum + 1e-9).any())


def _draw_band(
    ax: Axes, x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: ColorType
) -> None:
    look: dict[str, Any] = {"color": colour, "alpha": 0.16}
    ax.fill_between(x, low, high, linewidth=0, **look)
    is_known = np.isfinite(low) & np.isfinite(high)
    is_alone = is_known & ~np.r_[False, is_known[:-1]] & ~np.r_[is_known[1:], False]
    if is_alone.any():
        ax.vlines(x[is_alone], low[is_alone], high[is_alone], linewidth=6, **look)


def _by_label(source: object) -> dict[str, Any]:
    if isinstance(source, Mapping):
        return {str(label): model for label, model in source.items()}
    models = source if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    names = [type(model).__name__ if hasattr(model, "history") else "Training" for model in models]
    return {
        f"{name} {names[: at + 1].count(name)}" if names.count(name) > 1 else name: model
        for at, (name, model) in enumerate(zip(names, models, strict=True))
    }


def _line_of(label: str, model: Any, x: str, y: str, window: int | None) -> Line:
    history = getattr(model, "history", model)
    if y not in getattr(history, "columns", ()):
        raise ValueError(
            f"A curve needs a comparison, a model with a history, or a data frame with the columns "
            f"step and {y}; not a {type(model).__name__}"
        )
    values = history[y].to_numpy(float)
    if np.isnan(values).all():
        cause = "has finished no training episode" if not len(values) else f"has recorded no {y}"
        raise ValueError(f"{label} {cause}, so it has no curve")
    along = history["step"].to_numpy() if x == "step" else _episode_numbers(history)
    usual = max(len(values) // _POINTS, math.isqrt(len(values)) * (len(values) > 30), 1)
    size = usual if window is None else checks.integer("window", window, 1)
    if size == 1:
        return Line(label, along, values)
    parts = np.array_split(np.arange(len(values)), max(len(values) // size, 1))
    means, low, high = np.array([_mean_and_band(values[part]) for part in parts]).T
    return Line(label, [along[part].mean() for part in parts], means, low, high)


def _episode_numbers(history: Any) -> np.ndarray:
    return history.index.to_numpy() + (history.index.name != "episode")


def _mean_and_band(samples: np.ndarray) -> tuple[Any, Any, Any]:
    count, mean = len(samples), samples.mean(axis=0)
    if count < 2:
        return mean, mean * np.nan, mean * np.nan
    with np.errstate(invalid="ignore"):  # a mean of minus infinity has no band
        error = stats.t.ppf(0.975, count - 1) * samples.std(axis=0, ddof=1) / count**0.5
    least, most = samples.min(axis=0), samples.max(axis=0)
    return mean, np.maximum(mean - error, least), np.minimum(mean + error, most)


def _optimum_of(model: Any) -> float | None:
    if (env := getattr(model, "env", None)) is not None:
        with contextlib.suppress(ValueError):
            return best if np.isfinite(best := exact.optimal_return(env)) else None
    return None
