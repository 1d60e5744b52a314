"""A folder of submissions as one table."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlsuite_agents.files.archive import atomic_file
from rlsuite_train.grading.grade import FIGURES, grade_of
from rlsuite_train.grading.submissions import Assignment, open_submission
from rlsuite_train.grading.tables import Kind
from rlsuite_train.runs.folder import is_run
from rlsuite_train.spreadsheets import inert

_CLUTTER = ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")


def submissions_in(folder: Path) -> Iterator[Path]:
    """Every file and run at any depth, and each folder that holds none. No link is followed."""
    for path in sorted(folder.iterdir()):
        if not (path.name.startswith(".") or path.name in _CLUTTER):
            try:
                is_plain = path.is_dir() and not (path.is_symlink() or is_run(path))
                yield from (is_plain and list(submissions_in(path))) or [path]
            except PermissionError:
                yield path


def grade_row(
    path: Path, folder: Path, assignment: Assignment, kind: Kind | None, episodes: int
) -> dict[str, Any]:
    row: dict[str, Any] = {"file": path.relative_to(folder).as_posix(), **dict.fromkeys(FIGURES)}
    try:
        row["file"] += "/" * path.is_dir()  # so that a spreadsheet takes no folder 3-1 for a date
        if path.is_symlink() or (is_run(path) and any(map(Path.is_symlink, path.iterdir()))):
            raise ValueError("A link could lead to any file, so it is not followed")
        submission = open_submission(path, assignment, assignment.env_args, kind)
        return row | grade_of(submission, episodes) | {"error": ""}
    except Exception as error:  # whatever is wrong with one file, the others get their grades
        return row | {"read_as": "", "note": "", "error": str(error)[:500] or repr(error)}


def write_grades(rows: list[dict[str, Any]], path: Path) -> None:
    text = io.StringIO()
    fullest = max(rows, key=len)
    writer = csv.DictWriter(text, list(fullest), quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    with atomic_file(path) as file:
        file.write(text.getvalue().encode("utf-8-sig"))  # without the mark Excel garbles names


def printable(text: str) -> str:
    """With control characters spelt out, so that a file's name cannot steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _cell(value: Any) -> Any:
    return inert(printable(value)) if isinstance(value, str) else value
