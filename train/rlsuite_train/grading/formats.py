"""The first step of reading a table: a file's cells, whatever its format. No code in it is run."""

import ast
import csv
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pandas as pd

Cell = float | str | tuple  # an empty cell is NaN
Rows = dict[str, list[Cell]]  # by what to call each in an error, such as "Line 2"

SUFFIXES = (".npy", ".npz", ".csv", ".tsv", ".txt", ".json", ".xlsx")
PICKLE_ADVICE = (
    "Pickled Python objects could run code, so they are not loaded. Save an array with "
    'np.save("q.npy", q), or a dict with print(dict(q), file=open("q.txt", "w"))'
)
_TO_PYTHON = {  # from what NumPy, torch and a defaultdict print
    r",\s*(dtype|device)=[^)]*|<(function|class) [^{]*": "",
    r"[\w.]+\(": "(",
    r"(?<![\w'-])-?(nan|inf)\b": r"'\g<0>'",
    r"(?<=[\d.'\]}])\s+(?=[-\d'\[{])": ",",
}


def read_cells(path: Path, limit: int, notes: list[str]) -> np.ndarray | Rows:
    """`limit` is in bytes. What is skipped is added to `notes`."""
    suffix, size = path.suffix.lower(), path.stat().st_size
    try:
        if suffix in (".npz", ".xlsx"):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if size > limit:
            raise ValueError(f"The file holds {size:,} bytes, over this env's limit of {limit:,}")
        if suffix == ".npy":
            return np.lib.format.open_memmap(path, "r")  # reads no more than the header
        if suffix == ".npz":
            with np.load(path, allow_pickle=False) as arrays:
                return _chosen({name: np.atleast_1d(arrays[name]) for name in arrays}, notes)
        if suffix == ".xlsx":
            sheets = openpyxl.load_workbook(path, data_only=True).worksheets
            if any(sheet.max_row * sheet.max_column > limit for sheet in sheets):
                raise ValueError(f"A sheet spans more than this env's limit of {limit:,} cells")
            return _rows("Row", _chosen({each.title: list(each.values) for each in sheets}, notes))
        return _from_text(path.read_text("utf-8-sig", errors="replace"), notes)
    except Exception as error:  # the libraries fail on a damaged file in many ways
        if "Python objects" in str(error) or "allow_pickle" in str(error):
            raise ValueError(PICKLE_ADVICE) from None
        raise ValueError(f"Cannot read it as a {suffix} file: {error!s:.200}") from None


def parse_cell(cell: Any) -> Cell:
    if isinstance(cell, list | tuple):
        return tuple(map(parse_cell, cell))
    text = "" if cell is None else str(cell).strip().strip(":'").replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[(\[].*[)\]]|-?\d+(_-?\d+)+", text):
        return parse_cell(re.findall(r"[^][()\s,_]+", text))
    try:
        return float({"": "nan", "True": "1", "False": "0"}.get(text, text).replace(",", "."))
    except ValueError:
        return text


def _rows(word: str, rows: Iterable[Iterable[Any]], first: int = 1) -> Rows:
    return {
        f"{word} {number}": list(map(parse_cell, row)) for number, row in enumerate(rows, first)
    }


def _chosen(parts: dict[str, Any], notes: list[str]) -> Any:
    """Among several arrays, sheets or entries: the one named as a table is, or the longest."""
    patterns = (r"q([\W_]?(table|values?))?", r"policy|pi", r"v|values", r".*")
    matches = ([name for name in parts if re.fullmatch(each, name, re.I)] for each in patterns)
    best, *rivals = sorted(next(filter(None, matches)), key=lambda name: -len(parts[name]))
    if rivals and len(parts[best]) == len(parts[rivals[0]]):
        raise ValueError(f"Either {best!r} or {rivals[0]!r} may be the table: name it q")
    if len(parts) > 1:
        notes.append(f"Of its {len(parts)} parts, {best!r:.40} is graded.")
    return parts[best]


def _from_text(text: str, notes: list[str]) -> np.ndarray | Rows:
    if "\0" in text:
        raise ValueError("It is not UTF-8 text. Save it as CSV UTF-8")
    if re.search(r"(?<![^\s,\[])\.\.\.(?![^\s,\]])", text):
        raise ValueError("The print is cut short by '...'. Save the table with np.save or to_csv")
    text = re.sub(r"np\.(?:\w+\(([^()]*)\)|(True|False)_)", r"\1\2", text)
    text = re.sub(r"(?m)^(```.*|[ |:+]*[-=]{3}[-=|:+ ]*)$", "", text)  # fences and rules
    start = re.search(r"[\[{]", text)
    is_nested = "{" in text or re.search(r"\[\s*[\[(]", text) or text.count("[") == 1
    if not (start and is_nested and re.search(r"[\]}]|dtype=", text.rstrip().rpartition("\n")[2])):
        return _from_csv(text)
    title, text = text[: start.start()], text[start.start() : max(map(text.rfind, "]}")) + 1]
    try:
        data = json.loads(text)
    except ValueError:
        for pattern, replacement in _TO_PYTHON.items():
            text = re.sub(pattern, replacement, text)
        data = ast.literal_eval(text)
    cells = _from_nested(data, notes)
    return (
        {"The title": [title.strip()], **cells}
        if title.strip() and isinstance(cells, dict)
        else cells
    )


def _from_csv(text: str) -> Rows:
    # Inside brackets, commas and spaces separate no cells.
    text = re.sub(r"[(\[][^][()]*[)\]]", lambda found: re.sub(r"[\s,]+", "_", found[0]), text)
    lines = re.sub(r"(?i)\b(?:state|s)[ _]?(\d+)\b", r"\1", text).split("\n")
    filled = [line for line in lines if line.strip() and not line.startswith("# ")] or [""]
    sample = filled[len(filled) * 2 // 3]  # below any title, above any footer
    separator = next((mark for mark in "\t;|," if mark in sample), " ")
    first = next((at for at, line in enumerate(lines) if re.match(r"[^\w#]*\d", line)), 0)
    lines[:first] = (line.removeprefix("# ") for line in lines[:first])  # np.savetxt's header
    lines = ["" if line.startswith("# ") else line.strip(" ") for line in lines]
    rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    commas = [cell for row in rows for cell in row if re.fullmatch(r"-?\d+,\d+", cell)]
    if commas and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise ValueError(f"The comma in {commas[0]} may mark decimals or thousands. Use a point")
    return _rows("Line", rows)


def _from_nested(data: Any, notes: list[str]) -> np.ndarray | Rows:
    """Lists and dicts, in every `orient` of pandas too."""
    match data:
        case {"data": values, "index": index}:
            return _from_frame(pd.DataFrame(values, map(str, index), data.get("columns")))
        case {"data": records, "schema": _}:
            return _from_nested(records, notes)
        case {"0": {"state": _}}:
            return _from_nested(list(data.values()), notes)
        case [dict(), *_]:
            return _from_frame(pd.DataFrame(data))
        case [*_] if np.array(data, object).ndim > 2:
            return np.array(parse_cell(data), object)
        case [*items]:
            return _rows(
                "Row", (each if isinstance(each, list | tuple) else [each] for each in items)
            )
    if not any(isinstance(key, str) and isinstance(_key(key), str) for key in data):
        entries = list(_entries(data))
        return _rows("Entry", [["key"] * (len(entries[0]) - 1) + ["entry"], *entries], 0)
    parts = {str(key): each for key, each in data.items() if isinstance(each, list | dict)}
    columns = {name: pd.Series(each, dtype=object) for name, each in parts.items()}
    if len(parts) == len(data) > 1 and all(np.ndim(each.iloc[0]) == 0 for each in columns.values()):
        return _from_frame(pd.DataFrame(columns))
    return _from_nested(_chosen(parts, notes), notes)


def _from_frame(frame: pd.DataFrame) -> Rows:
    has_index = not isinstance(frame.index, pd.RangeIndex)
    header = ["index"] * has_index + list(frame.columns)
    return _rows("Row", [header, *frame.itertuples(index=has_index, name=None)], 0)


def _entries(data: Any) -> Iterator[list[Any]]:
    """Each path through nested dicts, with the value at its end."""
    if not isinstance(data, dict):
        yield [data]
        return
    for key, value in data.items():
        yield from (
            [*(key if isinstance(key, tuple) else [_key(key)]), *rest] for rest in _entries(value)
        )


def _key(key: Any) -> Cell:
    return parse_cell(re.sub(r"(?i)^s(tate)?[ _]?(?=\d)", "", str(key)).replace(",", "_"))
