"""The y axis of a chart of returns."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import NullLocator

from gym_rlsuite import checks
from gym_rlsuite.plot.labels import MINUS
from gym_rlsuite.plot.style import FAINT_INK, count_ticks

_MARK_ROW = 0.045  # of a chart's height
_TICKS = 7


def fit(
    ax: Axes,
    curves: Sequence[np.ndarray],
    bands: Sequence[np.ndarray],
    optimum: float | None,
    yscale: str | None,
) -> str:
    """Set the scale and the limits. Returns what the axis's label must add."""
    if checks.choice("yscale", yscale, [None, "linear", "log"]) == "log":
        ax.set_yscale("log", nonpositive="mask")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter("")
        return " (log scale)"
    best = [np.array([optimum], float)]
    if not (every := _finite([*curves, *best])).size:
        return ""
    bottom, top = every.min(), every.max()
    detail = _detail(curves, top)
    if yscale is None and top - bottom > max(1.5 * abs(top), 12 * detail) and detail > 0:
        _stretch(ax, bottom, top, detail)
        return " (stretched near the top)"
    span = top - bottom if top - bottom > 1e-8 * abs(top) else 0
    edges = _finite([every, *bands])
    if span:  # a wide band may run off the chart, but may not flatten the curves
        edges = edges.clip(bottom - span, top + span)
    margin = np.ptp(edges) / 20 if np.ptp(edges) > 1e-8 * abs(top) else abs(top) / 20 or 1
    ax.set_ylim(edges.min() - margin, edges.max() + margin)
    if abs(edges).max() >= 1e4:
        ax.yaxis.set_major_formatter(count_ticks())
    return ""


def _finite(arrays: Sequence[np.ndarray]) -> np.ndarray:
    joined = np.concatenate(arrays)
    return joined[np.isfinite(joined)]


def _detail(curves: Sequence[np.ndarray], top: float) -> float:
    """The smallest difference that must show: from `top` down to where the runner-up ends."""
    ends = [_finite([curve[len(curve) * 3 // 4 :]]) for curve in curves]
    gaps = [top - float(np.median(end)) for end in ends if end.size]
    return max(min((gap for gap in gaps if gap > abs(top) / 100), default=0), abs(top) / 20)


def _stretch(ax: Axes, bottom: float, top: float, detail: float) -> None:
    """Linear within `detail` of the top, and logarithmic far below it."""

    def forward(y: Any) -> Any:
        return np.arcsinh((y - top) / detail)

    def inverse(height: Any) -> Any:
        return top + detail * np.sinh(np.clip(height, -700, 700))

    ax.set_yscale("function", functions=(forward, inverse))
    depth = -forward(bottom)
    ax.set_ylim(inverse(-1.04 * depth), inverse(0.07 * depth))
    gap = depth / (_TICKS - 1)
    heights = -gap * np.arange(_TICKS)
    ticks = [
        _roundest(inverse(max(h - gap / 2.6, -1.04 * depth)), inverse(h + gap / 2.6))
        for h in heights
    ]
    is_clear = -np.diff(forward(np.array(ticks)), prepend=np.inf) > gap / 2
    ticks = list(itertools.compress(ticks, is_clear))
    ax.set_yticks(ticks, [f"{tick + 0:,.10g}".replace("-", MINUS) for tick in ticks])
    ax.yaxis.set_minor_locator(NullLocator())


def _roundest(low: float, high: float) -> float:
    power = 10.0 ** math.ceil(math.log10(max(abs(low), abs(high))))
    steps = (power / 10**digits / part for digits in range(20) for part in (1, 2, 5))
    return next(tick for step in steps if (tick := math.ceil(low / step) * step) <= high)


def mark_endless(ax: Axes, series: Sequence[tuple[np.ndarray, Any]]) -> dict[str, Artist]:
    """A row of triangles under the data for each series' x values. Returns their legend entry."""
    if not (found := [(x, colour) for x, colour in series if len(x)]):
        return {}
    strip, scale = min(_MARK_ROW * (len(found) + 0.5), 0.4), ax.yaxis.get_transform()
    bottom, top = scale.transform(np.array(ax.get_ylim()))
    limits = scale.inverted().transform(
        np.array([bottom - (top - bottom) * strip / (1 - strip), top])
    )
    ticks, lowest = ax.get_yticks(), bottom + 0.03 * (top - bottom)  # clear of the strip's label
    ax.set_yticks([y for y in ticks if lowest <= scale.transform(np.array([y]))[0] <= top])
    ax.set_ylim(*limits)
    # The strip covers the grid and the bands, so that no triangle is read as a number.
    ax.add_patch(Rectangle((0, 0), 1, strip, transform=ax.transAxes, color="#f1f2f6", zorder=2.5))
    look: dict[str, Any] = {"ha": "right", "va": "center", "color": FAINT_INK}
    ax.text(-0.02, strip / 2, f"{MINUS}∞", transform=ax.transAxes, **look)
    for row, (x, colour) in enumerate(found):
        height = np.full(len(x), strip * (1 - (row + 0.75) / (len(found) + 0.5)))
        ax.plot(x, height, "v", color=colour, ms=5, transform=ax.get_xaxis_transform(), zorder=3)
    return {"May never finish": Line2D([], [], color=FAINT_INK, marker="v", ms=5, linestyle="")}
