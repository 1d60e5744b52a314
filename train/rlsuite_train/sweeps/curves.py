"""Mean curves over the seeds of one arm."""

from collections.abc import Sequence

import numpy as np

from gym_rlsuite import checks
from rlsuite_train.episodes import BINS
from rlsuite_train.sweeps.plan import Arm, Sweep
from rlsuite_train.sweeps.run import Result, marks

_TRAINING_POINTS = 100


def along(arm: Arm) -> str:
    return "episode" if arm.experiment.episodes else "step"


def scored_values(
    sweep: Sweep, arm: Arm, results: Sequence[Result], column: str
) -> tuple[np.ndarray, np.ndarray]:
    """The places, and a row of figures for each run. One that stopped early keeps its last."""
    own = {sweep.metric.column: "return"} | {
        n: n for n in ("success", "residual", "step", "episode")
    }
    checks.choice("column", column, [*own, *(results[0].tracked or [{}])[0]])
    by, experiment = along(arm), arm.experiment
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
    """The same for the training episodes, of the runs in which any ended."""
    checks.choice("column", column, BINS.names or ())
    by, is_count = along(arm), column in ("step", "episode")
    if not (tables := [result.bins for result in results if len(result.bins)]):
        return np.zeros(0), np.zeros((1, 0))
    places = [bins[by] if is_count else _middles(bins[by]) for bins in tables]
    if len({each.tobytes() for each in places}) == 1:
        return places[0], np.array([bins[column] for bins in tables])
    end = max(bins[by][-1] for bins in tables)
    x = np.unique(np.linspace(0, end, _TRAINING_POINTS + 1)[1:].round().clip(1))
    pairs = zip(places, tables, strict=True)
    if is_count:  # which rises only when an episode ends
        return x, np.array([np.r_[0, b[column]][at.searchsorted(x, "right")] for at, b in pairs])
    return x, np.array([np.interp(x, at, bins[column]) for at, bins in pairs])


def _middles(ends: np.ndarray) -> np.ndarray:
    middles = ends / 2 + 0.5
    middles[1:] += ends[:-1] / 2
    return middles
