"""Grades as they read in a terminal."""

import math
from typing import Any

from rlsuite_train.grading.grade import FIGURES, Blame, Mistake
from rlsuite_train.grading.gradebook import NOT_GRADED, printable
from rlsuite_train.remarks import discount_text, return_remark, success_remark
from rlsuite_train.statistics import LEVEL
from rlsuite_train.terminal import console, print_table

_LABELS = dict(zip(FIGURES, ["Return", "Optimum", "Regret", "Probability of success"], strict=True))
_LABELS |= {"value_rms_error": "RMS error", "value_max_error": "Largest error"}


def print_grade(grade: dict[str, Any]) -> None:
    remarks = {"return": return_remark(grade), "success_probability": success_remark(grade)}
    console.print(f"Read as {grade['read_as']}. {grade['note']}".strip())
    print_table(
        (label, f"{grade[key]:,.6f}", remarks.get(key, ""))
        for key, label in _LABELS.items()
        if grade.get(key) is not None
    )


def print_blame(blame: Blame) -> None:
    first = blame.placement.mdp.first_action if blame.placement.mdp else 0
    names = {
        action: str(action) if name == str(action) else f"{action} {name}"
        for action, name in enumerate(blame.placement.geometry.action_names, first)
    }

    def cells(rank: int, mistake: Mistake) -> list[str]:
        state = [blame.placement.name(mistake.state), str(mistake.row)]
        actions = [names[each] for each in (mistake.action, mistake.best_action)]
        return [str(rank), *state, f"{mistake.blame:,.4g}", f"{mistake.visits:,.4g}", *actions]

    if blame.mistakes:
        blamed = (blame.diagnosis.blame > 0).sum()
        console.print(f"\nThe costliest states, of {blamed:,} to blame", style="bold")
        header = ["", "State", "Row", "Blame", "Visits", "Taken", "Best"]
        print_table((cells(*each) for each in enumerate(blame.mistakes, 1)), header)
    else:
        console.print("\nNo state is to blame: every action that it takes is a best one.")
    if abs(rest := blame.diagnosis.time_limit_regret) >= 1e-4:
        cause = "the time limit's doing" if math.isfinite(rest) else "the cost of never finishing"
        console.print(f"Regret less all blame is {rest:,.6f}, which is {cause}.")


def _cell(row: dict[str, Any], key: str) -> str:
    if row.get(key) is None:
        return ""
    name, text = key.removesuffix("_probability"), f"{row[key]:,.4f}"
    if f"{name}_low" not in row:
        return text
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return f"{text} (no interval)" if low is None else f"{text} ({low:,.4f} to {high:,.4f})"


def print_grades(rows: list[dict[str, Any]]) -> None:
    attachments = [printable(row["file"]) for row in rows if row["note"] == NOT_GRADED]
    rows = [row for row in rows if row["note"] != NOT_GRADED]
    graded = [row for row in rows if not row["error"]]
    keys = [key for key in _LABELS if any(row.get(key) is not None for row in graded)]
    if graded:
        lines = ([printable(row["file"]), *(_cell(row, key) for key in keys)] for row in graded)
        print_table(lines, ["File", *map(_LABELS.__getitem__, keys)])
        if any("test_episodes" in row for row in graded):
            console.print(f"\nIn brackets is the {LEVEL:.0%} interval.")
        if discount := discount_text(min(row.get("scoring_gamma", 1) for row in graded), " "):
            console.print(f"\nReturns and regrets are{discount}.")
    if attachments:
        console.print(f"\n{NOT_GRADED}", style="bold")
        console.print(f"  {', '.join(attachments)}")
    for heading, key in (("Notes", "note"), ("Errors", "error")):
        if remarks := [printable(f"  {row['file']}: {row[key]}") for row in rows if row[key]]:
            console.print(f"\n{heading}", style="bold")
            console.print("\n".join(remarks))
