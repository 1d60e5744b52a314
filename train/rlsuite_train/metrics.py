"""The metrics that an agent may be judged by, and its score on one of them."""

import math
from typing import Any, NamedTuple

import numpy as np

from rlsuite_train.statistics import rate_interval, return_interval


class Metric(NamedTuple):
    column: str  # in the tables
    noun: str  # in a sentence
    label: str  # on an axis
    sign: int = 1  # -1 where lower is better


RETURN = Metric("return", "return", "Greedy return")
GAIN = Metric("gain", "reward per step", "Greedy reward per step")
VALUE_ERROR = Metric("value_error", "RMS error", "RMS error of the values", -1)
TRAINING_RETURN = Metric("training_return", "training return", "Training return")


class Score(NamedTuple):
    mean_return: float  # minus infinity if exact, with no time limit and no ending
    optimal_return: float | None = None
    regret: float | None = None
    success_probability: float | None = None  # None where the env does not say what success is
    returns: np.ndarray | None = None  # of the sampled episodes; None if the score is exact
    gamma: float = 1.0  # the discount of the returns and the regret
    cut_off: int = 0  # sampled episodes that reached `STEP_CAP`
    error: str | None = None  # why there are no figures
    metric: Metric = RETURN  # what the return, the optimum and the regret measure

    def details(self) -> dict[str, Any]:
        """The discount, the intervals and any error, under the names that the files use."""
        found: dict[str, Any] = {"scoring_gamma": self.gamma} if self.gamma < 1 else {}
        if self.returns is None:
            return found | ({"scoring_error": self.error} if self.error else {})
        count, intervals = len(self.returns), {"return": return_interval(self.returns)}
        if self.success_probability is not None:
            intervals["success"] = rate_interval(self.success_probability, count)
        for name, (_, low, high) in intervals.items():
            bounds = (low, high) if math.isfinite(high - low) else (None, None)
            found[f"{name}_low"], found[f"{name}_high"] = bounds
        return (
            found | {"test_episodes": count} | ({"cut_off": self.cut_off} if self.cut_off else {})
        )
