"""Summing up several envs, after Agarwal et al. (2021), "Deep Reinforcement Learning at the Edge
of the Statistical Precipice". Each function takes an array of normalized scores for each env."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from rlsuite_train.statistics import LEVEL, Interval

Scores = Sequence[np.ndarray]

_RESAMPLES = 4_000


def interquartile_mean(*scores: np.ndarray, axis: int = -1) -> Any:
    """The mean of the middle half of all runs. Each env weighs the same, even after failures."""
    most = max(counts := [each.shape[axis] for each in scores])
    weights = np.repeat(np.divide(most, counts), counts)
    pooled = np.moveaxis(np.concatenate(scores, axis), axis, -1)
    order, total = pooled.argsort(), most * len(scores)
    ends = weights[order].cumsum(axis=-1).clip(total // 4, total - total // 4)
    kept = np.diff(ends, prepend=total // 4)
    return np.average(np.take_along_axis(pooled, order, -1), -1, kept)


def iqm_interval(scores: Scores, level: float = LEVEL) -> Interval:
    return _bootstrap(scores, interquartile_mean, level)


def iqm_difference(first: Scores, second: Scores, level: float = LEVEL) -> Interval:
    def gap(*both: np.ndarray, axis: int) -> Any:
        ours, theirs = both[: len(first)], both[len(first) :]
        return interquartile_mean(*ours, axis=axis) - interquartile_mean(*theirs, axis=axis)

    return _bootstrap([*first, *second], gap, level)


def profile(scores: Scores, thresholds: np.ndarray, level: float = LEVEL) -> Interval:
    """The share of runs that score over each threshold. Each env weighs the same."""

    def shares(*scores: np.ndarray, axis: int) -> Any:
        over = [np.less.outer(thresholds, each).mean(axis) for each in scores]
        return np.mean(over, axis=0)

    return _bootstrap(scores, shares, level, _RESAMPLES // 4)


def _bootstrap(
    scores: Scores, statistic: Callable[..., Any], level: float, resamples: int = _RESAMPLES
) -> Interval:
    """Stratified: runs are drawn again within each env. There is no interval from one run."""
    from scipy import stats

    fewest = min(map(len, scores))
    value = statistic(*scores, axis=-1) if fewest else math.nan
    if fewest < 2:
        return Interval(value, value * math.nan, value * math.nan)
    # Plain percentiles are too narrow for few runs, by about the ratio of these two spreads.
    t_quantile = special.stdtrit(sum(len(each) - 1 for each in scores), (1 + level) / 2)
    widened = 2 * special.ndtr(t_quantile * math.sqrt(fewest / (fewest - 1))) - 1
    found = stats.bootstrap(
        scores,
        statistic,
        n_resamples=resamples,
        batch=max(100_000 // sum(map(len, scores)), 1),
        confidence_level=min(widened, 1 - 1e-9),
        method="percentile",
        rng=0,
    )
    return Interval(value, *found.confidence_interval)
