"""Intervals on means and on differences, which claim no more than the sample can show."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

LEVEL = 0.95
FEWEST_EPISODES = 20  # with fewer, a skewed return's interval misses far more often than it says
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


def interval(values: ArrayLike, level: float = LEVEL) -> Interval:
    """Student's t interval for the mean, over the first axis."""
    values = np.asarray(values, float)
    count = len(values)
    with np.errstate(invalid="ignore"):
        mean = values.sum(axis=0) / count
        if count < 2:
            return Interval(mean, mean * math.nan, mean * math.nan)
        error = values.std(axis=0, ddof=1) / math.sqrt(count)
        half_width = special.stdtrit(count - 1, (1 + level) / 2) * error
        return Interval(mean, mean - half_width, mean + half_width)


def band(values: np.ndarray, level: float = LEVEL) -> Interval:
    """`interval` for a curve, cut at 0 if all of its values lie on one side, and shares at 1."""
    mean, low, high = interval(values, level)
    least, most = np.fmin.reduce(values, None, initial=1), np.fmax.reduce(values, None, initial=-1)
    floor = 0 if least >= 0 else -math.inf
    ceiling = 0 if most <= 0 else 1 if floor == 0 and most <= 1 else math.inf
    return Interval(mean, np.maximum(low, floor), np.minimum(high, ceiling))


def return_interval(returns: np.ndarray, level: float = LEVEL) -> Interval:
    """An interval for the mean of sampled returns. NaN if they are too few, or all alike.

    Student's t is too narrow where an outcome is rare, so this also covers Gaffke's (2005) interval
    within the range seen. For returns of two values, that is Clopper and Pearson's.
    """
    mean, low, high = map(float, interval(returns, level))
    least, most = float(returns.min()), float(returns.max())
    if len(returns) < FEWEST_EPISODES or not most - least > _ROUNDING * abs(mean):
        return Interval(mean, math.nan, math.nan)
    shares = (returns - least) / (most - least)
    low = min(low, most - (most - least) * _upper_bound(1 - shares, level))
    return Interval(mean, low, max(high, least + (most - least) * _upper_bound(shares, level)))


def rate_interval(rate: float, count: int, level: float = LEVEL) -> Interval:
    """Clopper and Pearson's interval for a probability, from its rate in `count` trials."""
    hits, tail = rate * count, (1 - level) / 2
    low = special.betaincinv(hits, count - hits + 1, tail) if rate > 0 else 0
    high = special.betaincinv(hits + 1, count - hits, 1 - tail) if rate < 1 else 1
    return Interval(rate, float(low), float(high))


def _upper_bound(shares: np.ndarray, level: float) -> float:
    """A quantile of the Dirichlet-weighted mean of `shares` and a 1, from a beta of its moments."""
    padded = np.append(shares, 1)
    mean = padded.mean()
    weight = mean * (1 - mean) * (len(padded) + 1) / padded.var() - 1
    return float(special.betaincinv(mean * weight, (1 - mean) * weight, (1 + level) / 2))


def difference(
    first: ArrayLike, second: ArrayLike, pairs: int = 1, level: float = LEVEL
) -> Difference:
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
        test, lead = "sign", wins - losses
        tail = special.bdtr(min(wins, losses), wins + losses, 0.5)
        low = high = math.nan
    p_value = min(2 * float(tail) * pairs, 1.0)
    sign = int(np.sign(lead)) if p_value < 1 - level else 0
    return Difference(mean, low, high, p_value, sign, len(gaps), test)
