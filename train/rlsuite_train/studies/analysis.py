"""What the studies' analyses share."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gym_rlsuite import plot
from rlsuite_train import Comparison
from rlsuite_train.statistics import Interval, difference, interval
from rlsuite_train.sweeps.wording import interval_text

Sweeps = dict[str, Callable[..., Comparison]]
Results = Mapping[str, Comparison]


def mean_of(values: np.ndarray) -> Interval:
    """The mean and its interval, leaving out the runs that have no value."""
    return interval(values[~np.isnan(values)])


def mean_text(values: np.ndarray) -> str:
    return interval_text(mean_of(values))


def difference_cells(first: np.ndarray, second: np.ndarray, pairs: int = 1) -> tuple[str, str]:
    found = difference(first, second, pairs)
    verdict = {1: "higher", -1: "lower", 0: "cannot be told apart"}[found.sign]
    return interval_text(Interval(*found[:3])), verdict


def agreement(ours: Interval, low: float, high: float, why_not: str) -> str:
    """Whether our interval meets the range in which the published figure may lie."""
    half_width = (ours.high - ours.low) / 2
    if math.isnan(half_width) or (ours.low <= high and low <= ours.high):
        return "Yes" if half_width <= max(abs(low), abs(high)) else "Too few runs to say"
    return f"No, ours is {'higher' if ours.low > high else 'lower'}. {why_not}"


def line_over(
    comparison: Comparison, label: str, key: str, column: str, style: dict[str, Any], **fixed: Any
) -> plot.Line:
    """A column of `finals` against one grid key, over all seeds, with other keys `fixed`."""
    arms = comparison.sweep.arms
    chosen = [arm for arm in comparison.arms_of(label) if fixed.items() <= arms[arm].point.items()]
    x = [arms[arm].point[key] for arm in chosen]
    return plot.Line(label, x, *interval(comparison.by_arm(column)[chosen].T), style)
