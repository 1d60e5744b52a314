"""Agents on several envs: a comparison for each, and what they show together."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gym_rlsuite import checks
from rlsuite_train.sweeps import aggregates
from rlsuite_train.sweeps.findings import Findings
from rlsuite_train.sweeps.normalizing import anchors_of, normalized

Bounds = Mapping[str, tuple[float, float]]

_THRESHOLDS = 101
_ROUNDING = 1e-9  # exact scores that agree this closely are equal


class BenchmarkFindings:
    """The tables of a `Benchmark`."""

    def __init__(
        self,
        comparisons: Mapping[str, Findings],
        bounds: Bounds,
        folder: Path | None,
        level: float,
        repeat: str,
    ) -> None:
        self.comparisons, self.folder, self.level, self.repeat = comparisons, folder, level, repeat
        self.labels = next(iter(comparisons.values())).sweep.labels
        self.anchors = {env: anchors_of(each, bounds.get(env)) for env, each in comparisons.items()}

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each scoring run, at its agent's best grid point on that env.

        A policy that may never finish gets 0, or the env's lowest other score if that is less.
        """
        parts = []
        for (env, found), label in itertools.product(self.comparisons.items(), self.labels):
            first = found.sweep.arms[found.best[label]].experiment.seed
            figures = found.scores(label)
            columns = {"env": env, "algo": label, "seed": np.add(first, found.scoring)}
            score = normalized(figures, *self.anchors[env])
            parts.append(pd.DataFrame(columns | {"raw": figures, "score": score}))
        frame = pd.concat(parts, ignore_index=True)
        is_endless = np.isneginf(frame["score"])
        lowest = frame["score"].mask(is_endless, 0).groupby(frame["env"]).transform("min")
        return frame.assign(score=frame["score"].mask(is_endless, lowest))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each agent's interquartile mean, with its interval."""
        rows = [
            (label, *aggregates.iqm_interval(scores, self.level), sum(map(len, scores)))
            for label, scores in self._by_env.items()
        ]
        return pd.DataFrame(rows, columns=["algo", "iqm", "low", "high", "runs"])

    @cached_property
    def differences(self) -> pd.DataFrame:
        """For each pair, the first's IQM minus the second's. The intervals all hold together."""
        pairs, rows = list(itertools.combinations(self.labels, 2)), []
        for first, second in pairs:
            level = 1 - (1 - self.level) / len(pairs)  # Bonferroni's correction
            gap = aggregates.iqm_difference(self._by_env[first], self._by_env[second], level)
            better = first if gap.low > _ROUNDING else second if gap.high < -_ROUNDING else None
            verdict = f"{better} is better" if better else "Cannot be told apart"
            if np.isnan(gap.low):
                verdict = "No verdict: it takes two seeds on every env"
            rows.append((first, second, *gap, better, verdict))
        columns = ["first", "second", "difference", "low", "high", "better", "verdict"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def profiles(self) -> pd.DataFrame:
        """The share of each agent's runs whose score reaches a `threshold`."""
        ends = np.nanquantile([0, 1, *self.scores["score"]], [0.05, 1])
        thresholds = np.linspace(min(ends[0], 0), ends[1], _THRESHOLDS)
        parts = []
        for label, scores in self._by_env.items():
            share, low, high = aggregates.profile(scores, thresholds - _ROUNDING, self.level)
            columns = {"threshold": thresholds, "share": share, "low": low, "high": high}
            parts.append(pd.DataFrame({"algo": label} | columns))
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def failures(self) -> pd.DataFrame:
        parts = {env: each.failures for env, each in self.comparisons.items()}
        return pd.concat(parts, names=["env"]).reset_index("env").reset_index(drop=True)

    @cached_property
    def _by_env(self) -> dict[str, list[np.ndarray]]:
        groups = self.scores.groupby(["algo", "env"])["score"]
        return {
            label: [groups.get_group((label, env)).dropna().to_numpy() for env in self.comparisons]
            for label in self.labels
        }


def checked_bounds(bounds: Mapping[str, Any] | None, envs: Sequence[str]) -> Bounds:
    if bounds and not envs:
        raise ValueError("bounds puts several envs on one scale, so give a list of envs")
    for env, pair in (bounds or {}).items():
        checks.choice("env in bounds", env, envs)
        if np.shape(pair) != (2,) or len({checks.number("A bound", each) for each in pair}) < 2:
            raise ValueError(f"The bounds of {env} must be two different numbers, not {pair!r}")
    return bounds or {}
