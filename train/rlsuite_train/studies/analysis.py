"""What the studies' analyses share."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from rlsuite_train import Comparison
from rlsuite_train.statistics import Interval, difference, interval
from rlsuite_train.sweeps.charts import Line, draw_lines
from rlsuite_train.sweeps.page import Chart, interval_text

Sweeps = dict[str, Callable[..., Comparison]]
Results = Mapping[str, Comparison]


def constant_epsilon(epsilon: float) -> dict[str, float]:
    return {"exploration_initial_eps": epsilon, "exploration_final_eps": epsilon}


def mean_text(values: np.ndarray) -> str:
    """The mean and its interval, over the runs that have such a figure."""
    return interval_text(interval(values[~np.isnan(values)]))


def difference_cells(first: np.ndarray, second: np.ndarray, pairs: int = 1) -> tuple[str, str]:
    found = difference(first, second, pairs)
    verdict = {1: "higher", -1: "lower", 0: "cannot be told apart"}[found.sign]
    return interval_text(Interval(*found[:3])), verdict


def line_over(
    comparison: Comparison, label: str, key: str, column: str, style: dict[str, Any], **fixed: Any
) -> Line:
    """A column of `finals` against one grid key, over all seeds, with other keys `fixed`."""
    arms = comparison.sweep.arms
    chosen = [arm for arm in comparison.arms_of(label) if fixed.items() <= arms[arm].point.items()]
    x = [arms[arm].point[key] for arm in chosen]
    return Line(x, interval(comparison.by_arm(column)[chosen].T), style)


def line_chart(
    name: str,
    caption: str,
    lines: Mapping[str, Line],
    names: tuple[str, str],
    optimum: float | None = None,
) -> Chart:
    return Chart(name, caption, partial(draw_lines, lines, names, optimum))
