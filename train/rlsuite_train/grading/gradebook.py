"""A folder of submissions as one table."""

import csv
import hashlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlsuite_agents.files.archive import atomic_file
from rlsuite_train.grading.formats import SUFFIXES
from rlsuite_train.grading.grade import FIGURES, grade_of
from rlsuite_train.grading.submissions import Assignment, is_model, open_submission, why_not_graded
from rlsuite_train.runs.folder import is_run
from rlsuite_train.writing import inert

NOT_GRADED = "Not graded"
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


def attachments_among(paths: list[Path], folder: Path) -> dict[Path, bool]:
    """Code, reports and the like, and for each whether its student has a file to grade too.

    That file lies in or below its folder, or in one above it. At the top, the name decides.
    """

    def home(path: Path) -> Path:
        return folder / path.stem.partition("_")[0] if path.parent == folder else path.parent

    others = {path for path in paths if _is_attachment(path)}
    homes = {home(path) for path in paths if path not in others}
    around = homes.union(*(each.parents for each in homes))
    return {path: home(path) in around or not homes.isdisjoint(path.parents) for path in others}


def _is_attachment(path: Path) -> bool:
    # Unlike `Path.is_file`, `isfile` raises nothing in a folder that may not be read.
    is_file = os.path.isfile(path)  # noqa: PTH113
    return is_file and path.suffix.lower() not in SUFFIXES and not is_model(path)


def attachment_row(path: Path, folder: Path, has_company: bool) -> dict[str, Any]:
    if has_company:
        return _blank_row(path, folder) | {"note": NOT_GRADED}
    return _blank_row(path, folder) | {
        "error": f"Nothing to grade came with it. {why_not_graded(path)}"
    }


def _blank_row(path: Path, folder: Path) -> dict[str, Any]:
    texts = dict.fromkeys(("read_as", "note", "error"), "")
    return {"file": path.relative_to(folder).as_posix(), **dict.fromkeys(FIGURES), **texts}


def grade_row(path: Path, folder: Path, assignment: Assignment) -> dict[str, Any]:
    row = _blank_row(path, folder)
    try:
        row["file"] += "/" * path.is_dir()  # so that a spreadsheet takes no folder 3-1 for a date
        if path.is_symlink() or (is_run(path) and any(map(Path.is_symlink, path.iterdir()))):
            raise ValueError("A link could lead to any file, so it is not followed")
        return row | grade_of(open_submission(path, assignment, assignment.options))
    except Exception as error:  # whatever is wrong with one file, the others get their grades
        return row | {"error": str(error)[:800] or repr(error)}


def write_grades(rows: list[dict[str, Any]], path: Path) -> None:
    text = io.StringIO()
    columns = dict.fromkeys(key for row in rows for key in row)
    writer = csv.DictWriter(text, list(columns), quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    contents = text.getvalue().encode("utf-8-sig")  # without the mark Excel garbles names
    check_replaceable(path)
    for target, data in ((path, contents), (_checksum_file(path), _checksum(contents))):
        with atomic_file(target) as file:
            file.write(data)


def check_replaceable(path: Path) -> None:
    """Only a grade table that is still as `write_grades` left it may be written over."""
    record = _checksum_file(path)
    if path.exists() and not (
        record.exists() and record.read_bytes() == _checksum(path.read_bytes())
    ):
        raise ValueError(
            f"{path} was edited, or is not from this command, so it is not replaced. Move it, or "
            "name another file with --out"
        )


def _checksum_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _checksum(contents: bytes) -> bytes:
    return hashlib.sha256(contents).hexdigest().encode()


def printable(text: str) -> str:
    """With control characters spelt out, so that a file's name cannot steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _cell(value: object) -> object:
    return inert(printable(value)) if isinstance(value, str) else value
