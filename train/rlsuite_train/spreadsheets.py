"""Keeps users' text from running as a formula when a CSV file is opened in a spreadsheet."""

from typing import Any


def inert(cell: Any) -> Any:
    """A leading apostrophe marks the cell as text."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell
