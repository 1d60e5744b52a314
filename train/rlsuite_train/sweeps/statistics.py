"""Intervals on means and on differences, which claim no more than the seeds can show."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

LEVEL = 0.95
_ROUNDING = 1e-9  # exact returns that agree this closely are equal


class Interval(NamedTuple):
    """The bounds are NaN with fewer than two values, or with an infinite one."""

    mean: Any
    low: Any
    high: Any


class Difference(NamedTuple):
    mean: float
    low: float
    high: float
    p_value: float  # corrected for the number of pairs; NaN if there was nothing to test
    sign: int  # 1 if the first is shown to be higher, -1 if the second is, otherwise 0
    seeds: int
    test: str  # "t", "sign", "equal" or "none"


def interval(values: Any, level: float = LEVEL) -> Interval:
    """Student's t interval for the mean, over the first axis."""
    values = np.asarray(values, float)
    count = len(values)
    with np.errstate(invalid="ignore"):
        mean = values.sum(axis=0) / count
        if count < 2:
            return Interval(mean, mean * math.nan, mean * math.nan)
        error = values.std(axis=0, ddof=1) / math.sqrt(count)
        reach = special.stdtrit(count - 1, (1 + level) / 2) * error
        return Interval(mean, mean - reach, mean + reach)


def difference(first: Any, second: Any, pairs: int = 1, level: float = LEVEL) -> Difference:
    """The mean of `first` minus `second`, paired by position. NaN marks a run that is missing.

    Bonferroni's correction makes `level` hold for `pairs` such differences together. Where the
    differences are infinite or all alike, t means nothing, and the sign test takes its place.
    """
    first, second = np.asarray(first, float), np.asarray(second, float)
    both = ~(np.isnan(first) | np.isnan(second))
    first, second = first[both], second[both]
    differ = ~np.isclose(first, second, rtol=_ROUNDING, atol=0)
    gaps = np.subtract(first, second, out=np.zeros(len(first)), where=differ)
    mean, low, high = map(float, interval(gaps, 1 - (1 - level) / pairs))
    if len(gaps) < 2:
        return Difference(mean, low, high, math.nan, 0, len(gaps), "none")
    if not differ.any():
        return Difference(0.0, 0.0, 0.0, 1.0, 0, len(gaps), "equal")
    if np.isfinite(gaps).all() and not np.allclose(gaps, gaps[0], rtol=_ROUNDING, atol=0):
        t = mean / gaps.std(ddof=1) * math.sqrt(len(gaps))
        test, tail, lead = "t", special.stdtr(len(gaps) - 1, -abs(t)), mean
    else:
        wins, losses = int((gaps > 0).sum()), int((gaps < 0).sum())
        test, tail, lead = (
            "sign",
            special.bdtr(min(wins, losses), wins + losses, 0.5),
            wins - losses,
        )
        low = high = math.nan
    p_value = min(2 * float(tail) * pairs, 1.0)
    sign = int(np.sign(lead)) if p_value < 1 - level else 0
    return Difference(mean, low, high, p_value, sign, len(gaps), test)
