"""A submission's grade, and the states that cost it the most."""

from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite import exact
from gym_rlsuite.geometry import Placement, place
from rlsuite_train.grading.submissions import Submission
from rlsuite_train.grading.table_grade import TablePlayer, policy_notes, value_grade
from rlsuite_train.scoring import FINAL_BUDGET, SCORING_SEED, Budget

FIGURES = ("return", "optimal_return", "regret", "success_probability")
_LISTED_STATES = 10


class Mistake(NamedTuple):
    row: int
    state: int
    blame: float
    visits: float
    action: int
    best_action: int


class Blame(NamedTuple):
    diagnosis: exact.Diagnosis
    mistakes: list[Mistake]  # the costliest first
    placement: Placement

    def as_json(self) -> dict[str, Any]:
        name = self.placement.name
        worst = [each._asdict() | {"state": name(each.state)} for each in self.mistakes]
        return {"time_limit_regret": self.diagnosis.time_limit_regret, "worst_states": worst}


def grade_of(submission: Submission) -> dict[str, Any]:
    """The grade, under the names that `--json` and the grade table use."""
    policy, reading, assignment, note, table = submission
    env, episodes = assignment.env, assignment.options.episodes
    if table is not None and table.kind == "values":
        errors = value_grade(table, assignment.optimal_values, assignment.layout)
        return dict.fromkeys(FIGURES) | {"read_as": reading} | errors
    gamma = assignment.gamma_for(policy)
    if isinstance(policy, np.ndarray) and not exact.has_model(env):
        policy = TablePlayer(policy, env)
    budget = Budget(episodes, 0) if episodes else FINAL_BUDGET
    found = assignment.scorer.score(policy, budget, SCORING_SEED, gamma)
    grade = dict(zip(FIGURES, found, strict=False)) | found.details()
    if found.returns is None and table is not None:
        notes = policy_notes(table, env, assignment.layout, found)
        note = " ".join([note, *notes]).strip()
    return grade | {"read_as": reading, "note": note}


def blame_of(submission: Submission, gamma: float) -> Blame | None:
    """The states that cause the regret. None without an exact model, or for a value function."""
    if submission.policy is None or not exact.has_model(env := submission.assignment.env):
        return None
    mdp, found = exact.model_of(env).mdp, exact.diagnose(env, submission.policy, gamma=gamma)
    by_row = found.blame, found.visits, found.action, found.best_action
    mistakes = [
        Mistake(row, int((mdp.rows == row).argmax()), *(each.item(row) for each in by_row))
        for row in found.worst_rows(_LISTED_STATES).tolist()
    ]
    return Blame(found, mistakes, place(env, mdp))
