"""Numbers and lists, as a report writes them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlsuite_train.statistics import Interval


def number_text(value: float, decimals: int | None = None) -> str:
    """The number to four significant digits, unless `decimals` are given."""
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else f"{value}inity"
    return f"{value:z,.{decimals_for([[value] * 3]) if decimals is None else decimals}f}"


def decimals_for(intervals: ArrayLike) -> int:
    """How many decimals a column of (mean, low, high) warrants, by the intervals' widths."""
    means, lows, highs = np.reshape(intervals, (-1, 3)).astype(float).T
    with np.errstate(invalid="ignore"):
        half_widths = (highs - lows) / 2
        half_widths = half_widths[np.isfinite(half_widths) & (half_widths > 1e-9 * abs(means))]
    if len(half_widths):
        typical = _decimals(np.sort(half_widths)[(len(half_widths) - 1) // 2], 2)
        return min(max(typical, _decimals(half_widths.min(), 1)), typical + 2)
    means = abs(means[np.isfinite(means)])
    return 0 if np.allclose(means, means.round(), 1e-9, 0) else _decimals(means.max(), 4)


def interval_columns(intervals: Any) -> tuple[list[str], list[str]]:
    """The means and their bounds, all with the same decimals."""
    decimals, means, bounds = decimals_for(intervals), [], []
    for mean, low, high in intervals:
        means.append(number_text(mean, decimals))
        if not math.isfinite(half_width := (high - low) / 2):
            bounds.append("n/a")
        elif half_width <= 1e-9 * abs(mean):
            bounds.append("no spread")
        else:
            bounds.append(f"{number_text(low, decimals)} to {number_text(high, decimals)}")
    return means, bounds


def interval_text(found: Interval) -> str:
    (mean,), (bounds,) = interval_columns([found])
    return mean if bounds == "n/a" else f"{mean} ({bounds})"


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], word: str = "and") -> str:
    mark = "; " if any("," in name for name in names) else ", "
    return f" {word} ".join(filter(None, [mark.join(names[:-1]), names[-1]]))


def _decimals(value: float, digits: int) -> int:
    return min(max(digits - 1 - math.floor(math.log10(value)), 0), 8)


def shortened(text: str, letters: int = 40) -> str:
    return text if len(text) <= letters else f"{text[: letters - 9]}…{text[-8:]}"
