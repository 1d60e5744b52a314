"""The first step of reading a table: from a file to an array or a labelled frame. No code runs."""

import ast
import csv
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import openpyxl
import pandas as pd

from rlsuite_train.grading.labels import actions_named, check_remark, lists_every_state, role_of
from rlsuite_train.grading.layout import Layout
from rlsuite_train.grading.sheet import as_text, frame_of, labelled

Contents: TypeAlias = np.ndarray | pd.DataFrame

SUFFIXES = (".npy", ".npz", ".csv", ".tsv", ".txt", ".json", ".xlsx")
PICKLE_ADVICE = (
    "Pickled Python objects could run code, so they are not loaded. Save an array with "
    'np.save("q.npy", q), or a dict with print(dict(q), file=open("q.txt", "w"))'
)
_TABLE_NAMES = (
    r"q([\W_]?(table|values?|sa))?|action.?values",
    r"policy|pi|actions?",
    r"(best|greedy|optimal|learned|final).?(policy|pi|actions?)",
    r"v|values",
    r".*",
)
_PRINT_TO_PYTHON = (
    (r",\s*(dtype|device)=[^)]*|<(function|class) [^{]*", ""),
    (r"\b[a-z]\w*\((?=[\[{])", "("),  # array(, tensor(, defaultdict(
    (r"(?<![\w'-])-?(nan|inf)\b", r"'\g<0>'"),
    (r"(?<=[\d.'\]}])\s+(?=[-\d'\[{])", ","),  # NumPy prints no commas
)
_GLUE = "\N{NO-BREAK SPACE}"  # a space that separates no cells


def read_contents(path: Path, layout: Layout, limit: int, notes: list[str]) -> Contents:
    """Read a file of at most `limit` bytes. What is skipped is added to `notes`."""
    try:
        data = _load(path, layout, limit, notes)
        return data if isinstance(data, Contents) else _from_python(data, layout, notes)
    except Exception as error:  # the libraries fail on a damaged file in many ways
        if "Python objects" in str(error) or "allow_pickle" in str(error):
            raise ValueError(PICKLE_ADVICE) from None
        raise ValueError(f"Cannot read it as a {path.suffix} file: {error!s:.300}") from None


def _load(path: Path, layout: Layout, limit: int, notes: list[str]) -> Any:
    suffix, size = path.suffix.lower(), path.stat().st_size
    if suffix in (".npz", ".xlsx"):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > limit:
        raise ValueError(f"The file holds {size:,} bytes, over this env's limit of {limit:,}")
    if suffix == ".npy":
        array = np.lib.format.open_memmap(path, "r")  # reads no more than the header
        if array.offset + array.nbytes < size:
            raise ValueError("more follows its first array. Save only the one to be graded")
        return array
    if suffix == ".npz":
        with np.load(path, allow_pickle=False) as arrays:
            return {name: array for name, array in arrays.items() if array.ndim}
    if suffix == ".xlsx":
        sheets = openpyxl.load_workbook(path, data_only=True).worksheets
        if any(sheet.max_row * sheet.max_column > limit for sheet in sheets):
            raise ValueError(f"A sheet spans more than this env's limit of {limit:,} cells")
        rows = _chosen({sheet.title: list(sheet.values) for sheet in sheets}, layout, notes)
        return frame_of(as_text(rows, "Row", layout), layout)
    return _from_text(path.read_text("utf-8-sig", errors="replace"), layout)


def _from_text(text: str, layout: Layout) -> Any:
    """A frame for delimited text, or the lists and dicts of JSON or of a printed object."""
    if "\0" in text:
        raise ValueError("It is not UTF-8 text. Save it as CSV UTF-8")
    if ".." in text and re.search(r"(?<![^\s,\[])\.\.\.?(?![^\s,\]])", text):
        raise ValueError("The print is cut short by '...'. Save the table with np.save or to_csv")
    text = re.sub(r"np\.(?:\w+\(([^()]*)\)|(True|False)_)", r"\1\2", text)  # np.int64(3) is 3
    start = min(text.index(mark) if mark in text else len(text) for mark in "[{")
    end = max(map(text.rfind, "]}")) + 1
    is_one_object = re.match(r"\{|\[\s*\w*[\[({]", text[start:]) or text.count("[") == 1
    if not is_one_object or end - start < len(text) / 4:  # brackets in cells, or in a title
        return frame_of(as_text(_split(text, layout), "Line", layout), layout)
    check_remark(text[:start] + text[end:], layout)
    text = text[start:end]
    try:
        return json.loads(text)
    except ValueError:
        for pattern, replacement in _PRINT_TO_PYTHON:
            text = re.sub(pattern, replacement, text)
    try:
        return ast.literal_eval(f"({text})")
    except (SyntaxError, ValueError):
        raise ValueError("It is not one whole list, array or dict, with nothing else") from None


def _split(text: str, layout: Layout) -> Iterator[list[str]]:
    """The cells of each line of a CSV file, or of a printed table."""
    text = re.sub(r"[(\[][^][()]*[)\]]", lambda group: re.sub(r"[\s,]+", _GLUE, group[0]), text)
    text = re.sub(r"(?m)(?<=[\d)]) [-=]> (?=(?i:action )?\w+$|\[)", ": ", text)
    text = re.sub(r"(?m): (?i:action) (?=\d+$)", ": ", text)
    text = re.sub(r" (?:(?<=\b(?i:state) )|(?<=\bAction ))(?=\d+\b|\()", _GLUE, text)
    lines = [line.strip(" ") for line in text.split("\n")]
    written = [line for line in lines if line] or [""]
    sample = written[len(written) * 2 // 3]  # below any title, above any footer
    separator = next((mark for mark in "\t;|," if mark in sample), " ")
    for at, line in enumerate(lines):
        if re.fullmatch(r"```.*|[ |:+]*[-=]{3}[-=|:+ ]*|.*dtype: \w+", line):  # a print's frame
            lines[at] = ""
        elif separator == " " and len(line) == layout.natural[-1] and _is_drawn(line):
            lines[at] = " ".join(line)
        elif ": " in line:
            lines[at] = re.sub(r"(?<=[\d)]): ", separator, line)  # as in "State 3: left"
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _is_drawn(line: str) -> bool:
    """Whether a line is arrows, initials and marks with no spaces between them."""
    is_word = line.replace("v", "^").isalpha() and not re.fullmatch("[UDLRSFGHCTX]+", line)
    return not (is_word or re.search(r"[\s\d]", line))


def _from_python(data: Any, layout: Layout, notes: list[str]) -> Contents:
    """The table in nested lists and dicts, including every `orient` of pandas' `to_json`."""
    match data:
        case np.ndarray():
            return data
        case {"data": values, "index": index}:
            return _indexed(pd.DataFrame(values, map(str, index), data.get("columns")), layout)
        case {"data": records, "schema": _}:
            return _indexed(pd.DataFrame(records), layout)
        case dict():
            return _from_dict(data, layout, notes)
        case [dict(), *_]:
            return _indexed(pd.DataFrame(data), layout)
    if np.array(data, object).ndim > 2:
        return np.array(data, object)
    rows = [row if isinstance(row, list | tuple) else [row] for row in data]
    return frame_of(as_text(rows, "Row", layout), layout)


def _from_dict(data: dict[Any, Any], layout: Layout, notes: list[str]) -> Contents:
    """A dict holds states or actions, the columns of a table, or a table among other things."""
    first = next(iter(data.values()), None)
    are_tables = isinstance(first, np.ndarray) and first.size == layout.n_rows * layout.n_actions
    if (
        data
        and not are_tables
        and all(re.match(r"(?i)(s|state|a|action|q)?[\W_]*\d|\(", str(key)) for key in data)
    ):
        if isinstance(first, dict) and any(role_of(str(key)) for key in first):
            return _indexed(pd.DataFrame.from_dict(data, "index"), layout)
        if isinstance(first, dict) and first.keys() == data.keys() and "0" in data:
            raise ValueError(
                "The same numbers label its rows and its columns, so it could be either way "
                "round. Use one key for each state and names for the actions, or np.save"
            )
        paths = list(_paths(data))
        header = ["state"] * (len(paths[0]) - 1) + ["0"]
        return labelled(header, as_text(paths, "Entry", layout), layout)
    parts = {str(k): each for k, each in data.items() if isinstance(each, list | dict | np.ndarray)}
    has_states = any(role_of(name) in ("state", *layout.parts) for name in parts)
    if not has_states and len(actions_named(parts, layout)) < 2:
        return _from_python(_chosen(parts, layout, notes), layout, notes)
    lists = {name: each.tolist() for name, each in parts.items() if isinstance(each, np.ndarray)}
    return _indexed(pd.DataFrame(parts | lists), layout)


def _paths(data: object) -> Iterator[list[Any]]:
    """The keys on each way through nested dicts, and the value at its end."""
    if isinstance(data, dict):
        for key, value in data.items():
            label = re.sub(r"^(\d+),", r"\1_", str(key))  # "4,2" is no decimal number here
            yield from ([label, *rest] for rest in _paths(value))
    else:
        yield [data]


def _indexed(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    rows = as_text(frame.itertuples(name=None), "Row", layout)
    (header,) = as_text([["", *frame.columns]], "", layout).values()
    return labelled(header, rows, layout)


def _chosen(parts: dict[str, Any], layout: Layout, notes: list[str]) -> Any:
    """Among several arrays, sheets or entries: by its name, else its shape, else the longest."""
    if not parts:
        raise ValueError("It holds no table")
    names = [name for name in parts if not _lists_actions(parts[name], layout)] or list(parts)
    matches = ([name for name in names if re.fullmatch(each, name, re.I)] for each in _TABLE_NAMES)
    names = next(filter(None, matches))
    fitting = [name for name in names if getattr(parts[name], "shape", None) in layout.shapes[:4]]
    best, *rivals = sorted(fitting or names, key=lambda name: -len(parts[name]))
    if rivals and len(parts[best]) == len(parts[rivals[0]]):
        raise ValueError(f"Either {best!r} or {rivals[0]!r} may be the table: name it q")
    for name in parts.keys() - {best}:
        check_remark(f"{parts[name]!s:.500}", layout)
        if role_of(name) != "action" and _is_another_order(parts[name], layout):
            raise ValueError(
                f"{name!r:.40} may give the order of the states or actions in {best!r:.40}. "
                "Call it states, or save the table in the env's order"
            )
    if len(parts) > 1:
        notes.append(f"Of its {len(parts)} parts, {best!r:.40} is graded.")
    return parts[best]


def _lists_actions(part: Any, layout: Layout) -> bool:
    """Whether it has a number, a name or a move for each action, and so says nothing of states."""
    is_short = len(part) == layout.n_actions != layout.n_rows
    return is_short and len(str(part)) < 20 * layout.n_actions and layout.natural[0] != len(part)


def _is_another_order(part: Any, layout: Layout) -> bool:
    """Whether it numbers all the states, or all the actions, but not in rising order."""
    if len(part) not in (layout.n_rows, layout.n_actions):
        return False
    try:
        numbers = np.array(part, float).reshape(len(part), -1)
    except (TypeError, ValueError):
        return False
    return lists_every_state(numbers) and numbers.tolist() != sorted(numbers.tolist())
