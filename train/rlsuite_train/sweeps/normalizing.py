"""Putting the returns of different envs on one scale: 0 for a random policy, 1 for the best."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlsuite_train.episodes import solved_score
from rlsuite_train.metrics import GAIN, RETURN
from rlsuite_train.scoring import FINAL_BUDGET, SCORING_SEED
from rlsuite_train.sweeps.findings import Findings


class Anchor(NamedTuple):
    value: Any  # by scoring seed, where each has an env of its own
    name: str


def anchors_of(found: Findings, given: tuple[float, float] | None) -> tuple[Anchor, Anchor]:
    """The returns that count as scores of 0 and 1."""
    if given:
        return Anchor(given[0], "given"), Anchor(given[1], "given")
    sweep, figures = found.sweep, np.concatenate(list(map(found.scores, found.best)))
    finite = figures[np.isfinite(figures)] if np.isfinite(figures).any() else np.zeros(1)
    worst, best = (finite.min(), finite.max())[:: sweep.metric.sign]
    low, high = Anchor(worst, "the worst run"), Anchor(best, "the best run")
    if sweep.metric not in (RETURN, GAIN):
        return low, high
    arm = sweep.arms[0]
    scorer = arm.experiment_for(0).scorer
    random = [
        arm.experiment_for(repeat)
        .scorer.score(_Random(scorer.env), FINAL_BUDGET, SCORING_SEED, sweep.gamma, sweep.metric)
        .mean_return
        for repeat in (found.scoring if arm.has_env_per_seed else [0])
    ]
    solved = solved_score(scorer.env) if sweep.gamma == 1 else None
    if np.isfinite(optima := found.optima()).all():
        high = Anchor(optima, "the optimum")
    elif solved is not None and solved > (max(random) if np.isfinite(random).all() else worst):
        high = Anchor(solved, "the env's reward_threshold")  # which a wrapper may have outdated
    if np.isfinite(random).all() and np.all(np.less(random, high.value)):
        low = Anchor(np.array(random), "a random policy")
    return low, high


def normalized(figures: np.ndarray, low: Anchor, high: Anchor) -> np.ndarray:
    """The returns as scores. Where both anchors are equal, a run that reaches them scores 1."""
    span = np.subtract(high.value, low.value)
    return (figures - low.value) / np.where(span, span, 1) + (span == 0)


class _Random:
    """The policy that is uniform over the allowed actions."""

    def __init__(self, env: gym.Env) -> None:
        self._space, self._rng = env.action_space, np.random.default_rng(0)
        self._batch = gym.vector.utils.batch_space(self._space, FINAL_BUDGET.episodes)
        self._batch.seed(0)

    def action_probabilities(
        self, observations: Any, deterministic: bool, action_masks: Any = None
    ) -> np.ndarray:
        while isinstance(observations, dict | tuple):  # a batch for each part
            observations = next(
                iter(observations.values() if isinstance(observations, dict) else observations)
            )
        weights = np.ones((len(observations), self._space.n))  # type: ignore[attr-defined]
        weights *= 1 if action_masks is None else action_masks
        weights[~weights.any(axis=1)] = 1
        return weights / weights.sum(axis=1, keepdims=True)

    def predict(self, observations: Any, deterministic: bool, action_masks: Any = None) -> Any:
        if action_masks is None:
            return self._batch.sample(), None
        draws = self._rng.random(np.shape(action_masks)) * action_masks
        return draws.argmax(axis=1) + self._space.start, None  # type: ignore[attr-defined]
