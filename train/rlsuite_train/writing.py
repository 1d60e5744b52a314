"""Writing CSV and JSON files that other programs read safely."""

import csv
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rlsuite_agents.files.archive import atomic_text_file


def inert(cell: object) -> object:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with atomic_text_file(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(inert, header))
        writer.writerows(map(inert, row) for row in rows)


def without_infinities(value: object) -> Any:
    """With None for each infinity and NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: without_infinities(each) for key, each in value.items()}
    if isinstance(value, list):
        return [without_infinities(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
