"""The work of `rlsuite evaluate`: grading one file or a folder, and showing the result."""

from pathlib import Path
from typing import Any

from gym_rlsuite import checks, plot
from gym_rlsuite.plot.style import offscreen
from rlsuite_train.grading import display, gradebook
from rlsuite_train.grading.grade import blame_of, grade_of
from rlsuite_train.grading.submissions import Assignment, GradingOptions, open_submission
from rlsuite_train.remarks import scoring_remarks
from rlsuite_train.terminal import console, progress_bar


def grade_file(
    path: Path,
    assignment: Assignment | None,
    options: GradingOptions,
    out: Path | None,
    as_json: bool,
) -> dict[str, Any]:
    """Print the grade and draw the regret map. Returns what `--json` prints."""
    if out is not None:
        checks.choice("picture format", out.suffix.lower(), [".png", ".svg", ".pdf"])
    try:
        submission = open_submission(path, assignment, options)
    except ValueError as error:
        raise ValueError(error if str(path) in str(error) else f"{path}: {error}") from None
    assignment, grade, blame = submission.assignment, grade_of(submission), None
    try:
        blame = blame_of(submission, grade.get("scoring_gamma", 1.0))
    except ValueError as error:  # such as values that only the time limit keeps finite
        grade["note"] = f"{grade['note']} The states to blame are unknown. {error}.".strip()
        if (task := assignment.scorer.task) and task.time_limit and grade.get("regret"):
            grade["note"] += " The optimum may act on the time that is left, which a table cannot."
    if not as_json:
        console.print(f"{path} on {assignment}", style="bold")
        display.print_grade(grade)
        _print_remarks(assignment)
        if blame:
            display.print_blame(blame)
        out = out or Path(f"{path.resolve().stem}_regret.png")
    if blame and out:
        title = f"{path.resolve().name} on {assignment.env_id}"
        out.parent.mkdir(parents=True, exist_ok=True)
        with offscreen():
            plot.regret(assignment.env, blame.diagnosis, title=title).figure.savefig(out)  # type: ignore[union-attr]
        console.print(f"\nSaved {out}")
    env = {"env": assignment.env_id, "env_args": assignment.env_args}
    return env | {"exact": "return_low" not in grade} | grade | (blame.as_json() if blame else {})


def grade_folder(folder: Path, assignment: Assignment | None, out: Path | None) -> dict[str, Any]:
    """Print and write the grade table. Returns what `--json` prints."""
    if assignment is None:
        raise ValueError(f"{folder} is no run. To grade the submissions in it, give --env ID")
    if assignment.options.gamma is None and assignment.scorer.never_ends:
        raise ValueError(
            f"{assignment.env_id} never ends, so give one discount for all, such as --gamma 0.9"
        )
    out = out or Path(f"{folder.resolve().name}_grades.csv")
    checks.choice("grade table format", out.suffix.lower(), [".csv"])
    gradebook.check_replaceable(out)
    paths = [each for each in gradebook.submissions_in(folder) if each.resolve() != out.resolve()]
    if not paths:
        raise ValueError(f"{folder} holds no submissions")
    attachments = gradebook.attachments_among(paths, folder)
    with progress_bar() as bar:
        rows = [
            gradebook.attachment_row(each, folder, attachments[each])
            if each in attachments
            else gradebook.grade_row(each, folder, assignment)
            for each in bar.track(paths, description="Grading")
        ]
    gradebook.write_grades(rows, out)
    console.print(f"{folder} on {assignment}", style="bold")
    display.print_grades(rows)
    _print_remarks(assignment)
    console.print(f"\nSaved {out}")
    return {"env": assignment.env_id, "env_args": assignment.env_args, "submissions": rows}


def _print_remarks(assignment: Assignment) -> None:
    for remark in scoring_remarks(assignment.scorer):
        console.print(f"\n{remark}", soft_wrap=False)
