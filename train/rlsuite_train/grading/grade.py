"""A submission's grade, and the states that cost it the most."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from gym_rlsuite import exact
from rlsuite_train.grading.board import Board
from rlsuite_train.grading.submissions import Submission
from rlsuite_train.grading.tables import TablePlayer
from rlsuite_train.scoring import Score, score

CONFIDENCE = 0.95


class Mistake(NamedTuple):
    row: int
    state: int
    blame: float
    visits: float
    action: int
    best_action: int


def score_of(submission: Submission, episodes: int) -> Score:
    policy, env = submission.policy, submission.assignment.env
    if isinstance(policy, np.ndarray) and not exact.has_model(env):
        policy = TablePlayer(policy, env)
    return score(env, policy, episodes)


def interval_of(returns: np.ndarray) -> tuple[float, float]:
    """Student's, for the mean."""
    reach = stats.t.ppf((1 + CONFIDENCE) / 2, len(returns) - 1) * stats.sem(returns)
    return float(returns.mean() - reach), float(returns.mean() + reach)


def figures_of(result: Score) -> dict[str, Any]:
    """Under their names in JSON and in the grade table."""
    figures = {
        "return": result.mean_return,
        "optimal_return": result.optimal_return,
        "regret": result.regret,
        "success_probability": result.success_probability,
    }
    if result.returns is None:
        return figures
    return figures | dict(
        zip(("return_low", "return_high"), interval_of(result.returns), strict=True)
    )


def mistakes_in(diagnosis: exact.Diagnosis, mdp: exact.FiniteMDP, count: int) -> list[Mistake]:
    by_row = diagnosis.blame, diagnosis.visits, diagnosis.action, diagnosis.best_action
    return [
        Mistake(row, int((mdp.rows == row).argmax()), *(each.item(row) for each in by_row))
        for row in diagnosis.worst_rows(count).tolist()
    ]


def mistake_as_json(mistake: Mistake, board: Board) -> dict[str, Any]:
    return mistake._asdict() | {"state": board.state_name(mistake.state)}


def strict(value: Any) -> Any:
    """With null for infinities, which JSON lacks."""
    if isinstance(value, dict):
        return {key: strict(each) for key, each in value.items()}
    if isinstance(value, list):
        return [strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
