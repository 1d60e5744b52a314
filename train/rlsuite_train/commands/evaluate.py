"""`rlsuite evaluate`."""

import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlsuite_train.options import EnvArgs, Wrappers, count_option, parse_pairs

if TYPE_CHECKING:
    from rlsuite_train.grading.submissions import Assignment, Submission


def evaluate(
    path: Annotated[
        Path,
        typer.Argument(metavar="PATH", help="A run, a model file, a table, or a folder of these."),
    ],
    env: Annotated[
        str | None, typer.Option(metavar="ID", help="Grade on this env, whatever the file says.")
    ] = None,
    env_args: EnvArgs = None,
    wrappers: Wrappers = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    kind: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="What a table holds: q-values, probabilities, actions or values."
        ),
    ] = None,
    masked: Annotated[
        bool, typer.Option("--masked", help="Play Q-values within the env's action mask.")
    ] = False,
    gamma: Annotated[
        float | None,
        typer.Option(metavar="X", help="The discount; by default none, if the env can end."),
    ] = None,
    episodes: Annotated[
        int | None, count_option("To sample, where there is no exact model.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The regret map, or a folder's grade table.")
    ] = None,
) -> None:
    """Grade an agent against the optimum, and show where it loses."""
    if not path.exists():
        raise ValueError(f"There is no file or folder at {path}")
    from gym_rlsuite import checks
    from rlsuite_train.environments import with_wrappers
    from rlsuite_train.grading.grade import strict
    from rlsuite_train.grading.submissions import Assignment
    from rlsuite_train.runs.folder import is_run

    if kind is not None:
        checks.choice("--kind", kind, ["q-values", "probabilities", "actions", "values"])
    if episodes is not None:
        checks.integer("--episodes", episodes, 2)
    if gamma is not None:
        checks.number("--gamma", gamma, 0, 1)
    arguments = with_wrappers(parse_pairs(env_args, "--env-arg"), wrappers)
    # With --json, all that is meant for people goes to standard error.
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        assignment = Assignment(env, arguments, gamma) if env else None
        if path.is_dir() and not is_run(path):
            grades = _grade_folder(path, assignment, kind, masked, episodes, out)
        else:
            submission = _open(path, assignment, arguments, kind, masked)
            submission.assignment.gamma = gamma  # also where the file chose the env
            grades = _grade_one(path, submission, episodes, out, as_json)
    if as_json:
        print(json.dumps(strict(grades), allow_nan=False))


def _open(
    path: Path, assignment: "Assignment | None", env_args: dict, kind: Any, masked: bool
) -> "Submission":
    from rlsuite_train.grading.submissions import open_submission

    try:
        return open_submission(path, assignment, env_args, kind, masked)
    except ValueError as error:
        raise ValueError(error if str(path) in str(error) else f"{path}: {error}") from None


def _grade_one(
    path: Path, submission: "Submission", episodes: int | None, out: Path | None, as_json: bool
) -> dict[str, Any]:
    from gym_rlsuite import checks
    from rlsuite_train.grading import display
    from rlsuite_train.grading.grade import blame_of, grade_of
    from rlsuite_train.terminal import console

    if out is not None:
        checks.choice("picture format", out.suffix.lower(), [".png", ".svg", ".pdf"])
    assignment = submission.assignment
    grade, blame = grade_of(submission, episodes), None
    gamma = grade.get("scoring_gamma", 1.0)
    try:
        blame = blame_of(submission, gamma)
    except ValueError as error:  # such as values that only the time limit keeps finite
        grade["note"] = f"{grade['note']} The states to blame are unknown. {error}.".strip()
    if not as_json:
        console.print(f"{path} on {assignment}", style="bold")
        display.print_grade(grade)
        if blame:
            display.print_blame(blame)
        out = out or Path(f"{path.resolve().stem}_regret.png")
    if blame and out:
        from gym_rlsuite import plot
        from gym_rlsuite.plot.style import offscreen

        title = f"{path.resolve().name} on {assignment.env_id}"
        out.parent.mkdir(parents=True, exist_ok=True)
        with offscreen():
            plot.regret(assignment.env, blame.diagnosis, title=title).figure.savefig(out)  # type: ignore[union-attr]
        console.print(f"\nSaved {out}")
    where = {
        "env": assignment.env_id,
        "env_args": assignment.env_args,
        "exact": "return_low" not in grade,
    }
    return where | grade | (blame.as_json() if blame else {})


def _grade_folder(
    folder: Path,
    assignment: "Assignment | None",
    kind: Any,
    masked: bool,
    episodes: int | None,
    out: Path | None,
) -> dict[str, Any]:
    from gym_rlsuite import checks
    from rlsuite_train.grading import display, gradebook
    from rlsuite_train.scoring import never_ends
    from rlsuite_train.terminal import console, progress_bar

    if assignment is None:
        raise ValueError(f"{folder} is no run. To grade the submissions in it, give --env ID")
    if assignment.gamma is None and never_ends(assignment.env):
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
            else gradebook.grade_row(each, folder, assignment, kind, masked, episodes)
            for each in bar.track(paths, description="Grading")
        ]
    gradebook.write_grades(rows, out)
    console.print(f"{folder} on {assignment}", style="bold")
    display.print_grades(rows)
    console.print(f"\nSaved {out}")
    return {"env": assignment.env_id, "env_args": assignment.env_args, "submissions": rows}
