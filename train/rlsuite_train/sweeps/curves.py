"""Mean curves over the seeds of one arm."""

from collections.abc import Sequence

import numpy as np

from gym_rlsuite import checks
from rlsuite_train.episodes import BINS
from rlsuite_train.sweeps.plan import Arm, Sweep
from rlsuite_train.sweeps.run import Result, marks

_TRAINING_POINTS = 60


def x_column(arm: Arm) -> str:
    return "episode" if arm.experiment.episodes else "step"


def scored_values(
    sweep: Sweep, arm: Arm, results: Sequence[Result], column: str
) -> tuple[np.ndarray, np.ndarray]:
    """The x values, and a row of y values for each run. One that stopped early keeps its last."""
    own = {sweep.metric.column: "return"} | {
        n: n for n in ("success", "residual", "step", "episode")
    }
    tracks, best = (results[0].tracked or [{}])[0], f"optimal_{sweep.metric.column}"
    has_optimum = all(best in result.final for result in results)
    checks.choice("column", column, [*own, *["regret"] * has_optimum, *tracks])
    if column == "regret" and column not in tracks:
        x, returns = scored_values(sweep, arm, results, sweep.metric.column)
        return x, np.array([[result.final[best]] for result in results]) - returns
    by, experiment = x_column(arm), arm.experiment
    end = max(result.curve[by][-1] for result in results)
    planned = marks(experiment.episodes or experiment.steps, sweep.recording.points, arm.is_planner)
    x = np.array([*(at for at in planned[:-1] if at < end), end])
    rows = []
    for result in results:
        tracked = (each.get(column, np.nan) for each in result.tracked)
        known = result.curve[own[column]] if column in own else np.fromiter(tracked, float)
        rows.append(known[np.minimum(result.curve[by].searchsorted(x), len(known) - 1)])
    return x, np.array(rows)


def training_values(
    arm: Arm, results: Sequence[Result], column: str
) -> tuple[np.ndarray, np.ndarray]:
    """As `scored_values`, for the training episodes. Runs in which none ended are left out."""
    checks.choice("column", column, BINS.names or ())
    by, is_count = x_column(arm), column in ("step", "episode")
    if not (tables := [result.bins for result in results if len(result.bins)]):
        return np.zeros(0), np.zeros((1, 0))
    places = [bins[by] if is_count else _middles(bins[by]) for bins in tables]
    if len({each.tobytes() for each in places}) == 1:
        return places[0], np.array([bins[column] for bins in tables])
    end = max(bins[by][-1] for bins in tables)
    x = np.unique(np.linspace(0, end, _TRAINING_POINTS + 1).round())
    if is_count:  # which rises only when an episode ends
        return x, np.array([np.r_[0, b[column]][b[by].searchsorted(x, "right")] for b in tables])
    return _middles(x[1:]), np.array([_means_between(x, bins, by, column) for bins in tables])


def _means_between(edges: np.ndarray, bins: np.ndarray, by: str, column: str) -> np.ndarray:
    """The mean over the episodes between each two edges. After the last episode, its value."""
    ends, counts = np.append(0, bins[by]), np.append(0, bins["episode"])
    totals = np.append(0, np.cumsum(bins[column] * np.diff(counts)))
    sums, sizes = (np.diff(np.interp(edges, ends, each)) for each in (totals, counts))
    return np.divide(sums, sizes, out=np.full(len(sums), bins[column][-1]), where=sizes > 0)


def _middles(ends: np.ndarray) -> np.ndarray:
    middles = ends / 2 + 0.5
    middles[1:] += ends[:-1] / 2
    return middles
