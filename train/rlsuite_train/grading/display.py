"""Grades as they read in a terminal."""

from typing import Any

from gym_rlsuite import exact
from rlsuite_train.grading.board import Board
from rlsuite_train.grading.grade import CONFIDENCE, Mistake
from rlsuite_train.grading.gradebook import printable
from rlsuite_train.terminal import console, print_table

_LABELS = {
    "return": "Return",
    "optimal_return": "Optimum",
    "regret": "Regret",
    "success_probability": "Probability of success",
}


def print_figures(figures: dict[str, Any], episodes: int) -> None:
    how = "exact"
    if "return_low" in figures:
        low, high = figures["return_low"], figures["return_high"]
        how = f"{CONFIDENCE:.0%} interval {low:,.4f} to {high:,.4f}, from {episodes:,} episodes"
    print_table(
        (label, f"{figures[key]:,.6f}", how * (key == "return"))
        for key, label in _LABELS.items()
        if figures[key] is not None
    )


def print_mistakes(
    mistakes: list[Mistake], board: Board, diagnosis: exact.Diagnosis, names: list[str]
) -> None:
    def cells(rank: int, mistake: Mistake) -> list[str]:
        actions = [f"{a} {names[a]}" for a in (mistake.action, mistake.best_action)]
        figures = [f"{mistake.blame:,.4g}", f"{mistake.visits:,.4g}"]
        return [str(rank), board.state_name(mistake.state), str(mistake.row), *figures, *actions]

    if mistakes:
        blamed = int((diagnosis.blame > 0).sum())
        console.print(f"\nThe costliest states, of {blamed:,} to blame", style="bold")
        header = ["", "State", "Row", "Blame", "Visits", "Taken", "Best"]
        print_table((cells(*each) for each in enumerate(mistakes, 1)), header)
    else:
        console.print("\nNo state is to blame: every action that it takes is a best one.")
    if abs(rest := diagnosis.time_limit_regret) >= 5e-7:
        console.print(f"Regret less all blame is {rest:,.6f}, which is the time limit's doing.")


def print_grades(rows: list[dict[str, Any]]) -> None:
    graded = [row for row in rows if not row["error"]]
    keys = [key for key in _LABELS if any(row[key] is not None for row in graded)]
    if graded:
        lines = (
            [printable(row["file"]), *("" if row[k] is None else f"{row[k]:,.4f}" for k in keys)]
            for row in graded
        )
        print_table(lines, ["File", *map(_LABELS.__getitem__, keys)])
    for heading, key in (("Notes", "note"), ("Not graded", "error")):
        if remarks := [printable(f"  {row['file']}: {row[key]}") for row in rows if row[key]]:
            console.print(f"\n{heading}", style="bold")
            console.print("\n".join(remarks))
