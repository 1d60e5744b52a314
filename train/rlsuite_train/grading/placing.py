"""The second step of reading a table: placing its cells on states and actions."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rlsuite_train.grading.formats import Cell
from rlsuite_train.grading.labels import actions_named, role_of
from rlsuite_train.grading.layout import Layout
from rlsuite_train.grading.sheet import ONLY_NAN, Sheet, filled, is_count

_SURE_INDEX = 8  # among fewer rows, a column of actions may count upwards by chance


class Axis(NamedTuple):
    role: str
    numbers: np.ndarray  # the label of each cell of the values


def place(sheet: Sheet, layout: Layout, notes: list[str]) -> np.ndarray:
    """By row and action, the flat position of its cell in the body, or -1 if there is none.

    A policy or a value function has one column.
    """
    if not sheet.body.size:
        raise ValueError(ONLY_NAN)
    header = sheet.header or _assumed_header(sheet.body, layout)
    keys, columns = _keys_and_values(header, sheet.body, layout)
    extra = [at for at in range(len(header)) if at not in keys + columns]
    if skipped := [header[at] for at in extra if role_of(header[at]) != "index"]:
        notes.append(f"Skipped the column {', '.join(f'{each!r:.30}' for each in skipped[:9])}.")
    cells = np.arange(sheet.body.size).reshape(sheet.body.shape)[:, columns]
    if not keys and cells.shape not in layout.shapes:
        raise layout.shape_error(cells.shape)
    axes = [_axis(role_of(header[at]), sheet.body[:, at], sheet.lines, layout) for at in keys]
    if not keys and len(cells) > 1:
        axes = [Axis("", np.arange(len(cells)))]
    axes = [Axis(role, np.repeat(numbers, len(columns))) for role, numbers in axes]
    if len(columns) > 1:
        labels: Any = [header[at] for at in columns]
        are_states = len(columns) > layout.n_actions and {type(x) for x in labels} == {tuple}
        for part in zip(*labels, strict=True) if are_states else [labels]:
            role, numbers = _axis("", part, ["The header"] * len(part), layout)
            axes.append(Axis(role, np.tile(numbers, len(cells))))
    return _table(cells.ravel(), axes, np.repeat(sheet.lines, len(columns)), layout)


def _assumed_header(body: np.ndarray, layout: Layout) -> list[Cell]:
    """Labels for a table that has none: its index columns, and numbers for the rest."""
    height, width = body.shape
    keys = [
        at for at in range(width) if is_count(body[:, at]) and height >= _SURE_INDEX and width > 1
    ]
    if body.shape not in layout.shapes and not keys:
        grid = layout.natural[1:] if layout.natural[:-1] == (height,) else ()
        for n_keys in (width - n for n in (layout.n_rows, *grid, layout.n_actions, 1)):
            if 0 < n_keys <= len(layout.natural) + 1 and _are_keys(body[:, :n_keys]):
                keys = list(range(n_keys))
                break
        else:
            raise layout.shape_error(body.shape)
    numbers = map(float, range(width))
    return ["index" if at in keys else next(numbers) for at in range(width)]


def _are_keys(cells: np.ndarray) -> bool:
    return _are_labels(cells) and len(set(map(tuple, cells))) == len(cells)


def _are_labels(cells: np.ndarray) -> bool:
    return all(not isinstance(cell, float) or cell % 1 == 0 for cell in cells.flat)


def _keys_and_values(
    header: list[Cell], body: np.ndarray, layout: Layout
) -> tuple[list[int], list[int]]:
    """The columns that say which state or action a row is for, and those with its values."""
    named = actions_named(header, layout.action_names)
    roles = ["wide" if label in named else role_of(label) for label in header]
    for at, label in enumerate(header):
        if not roles[at] and not named and (not isinstance(label, str) or _number_in(label)):
            roles[at] = "wide"

    def having(*wanted: str) -> list[int]:
        return [at for at, role in enumerate(roles) if role in wanted]

    wide, actions = having("wide"), having("action")
    values = wide or having("value")[:1] or actions[:1] or having("")[-1:]
    first = min(values + actions * (not wide), default=0)
    keys = having("state", *layout.parts) or [
        at
        for at in having("index", "", *["action"] * bool(wide))
        if (at < first and (roles[at] == "index" or _are_labels(body[:, at])))
        or (len(body) >= _SURE_INDEX and is_count(body[:, at]))
    ]
    while len(keys) not in (0, 1, len(layout.starts)) and roles[keys[0]] == "index":
        if not _are_keys(body[:, keys[:1]]):
            break
        keys.pop(0)  # pandas' own index
    is_long = bool(keys and actions and not wide and not _are_keys(body[:, keys]))
    if actions and not wide:
        keys, values = (keys + actions[:1], values) if is_long else (keys, actions[:1])
        if is_long and values == actions[:1]:
            values = having("")[-1:] or values
    unknown = [header[at] for at in having("") if at not in keys + values]
    is_whole = len(values) >= layout.n_actions or is_long or len(unknown) < layout.n_actions - 1
    if not values or (unknown and (not is_whole or 1 < len(values) < layout.n_actions)):
        raise _unplaced("The header", unknown or header, layout)
    return keys, values


def _number_in(label: str) -> str | None:
    """The 2 of `a2`, `Action 2` or `Q(s,2)`."""
    found = re.fullmatch(r"\D*(\d{1,9})\D*", label)
    return found[1] if found else None


def _axis(role: str, labels: Any, lines: list[str], layout: Layout) -> Axis:
    named = actions_named(labels, layout.action_names)
    numbers = []
    for line, label in zip(lines, labels, strict=True):
        number = named.get(label, _number_in(label) if isinstance(label, str) else label)
        if isinstance(number, tuple | None) or float(number) % 1 or abs(float(number)) > 2**53:
            raise _unplaced(line, [label], layout)
        numbers.append(int(number))
    return Axis("action" if named else role, np.array(numbers))


def _unplaced(line: str, labels: list[Cell], layout: Layout) -> ValueError:
    shown = ", ".join(f"{label!r:.30}" for label in filled(labels)[:9]) or "an empty label"
    actions = ", ".join(f"{at} {name}".strip() for at, name in enumerate(layout.action_names[:12]))
    return ValueError(f"{line}: {shown} names no state and no action. The actions are {actions}")


def _table(cells: np.ndarray, axes: list[Axis], lines: np.ndarray, layout: Layout) -> np.ndarray:
    def label(at: Any) -> str:
        return f"({', '.join(str(axis.numbers[at]) for axis in axes)})"

    def fits(rows: np.ndarray) -> np.ndarray:
        """A table that lacks states must list only possible ones, or it may be for another env."""
        is_whole = np.isin(np.flatnonzero(layout.is_used), rows).all()
        return (rows >= 0) & (is_whole | layout.is_possible[rows])

    readings = list(_readings(axes, layout))
    if not readings:
        raise ValueError(f"{lines[0]}: the label {label(0)} has too few or too many parts")
    rows, actions = max(readings, key=lambda reading: fits(reading[0]).sum())
    if not fits(rows).all():
        at = fits(rows).argmin()
        raise ValueError(
            f"{lines[at]}: {layout.name} has no place for {label(at)}. Is the table for another "
            "env, or are x and y swapped?"
        )
    table = np.full((layout.n_rows, 1 if actions is None else layout.n_actions), -1)
    places = rows, 0 if actions is None else actions
    table[places] = cells
    if (is_lost := table[places] != cells).any():
        raise ValueError(f"{lines[is_lost.argmax()]}: {label(is_lost.argmax())} is listed again")
    if not (has_action := (table >= 0).any(axis=0)).all():
        raise ValueError(f"The table has no value for action {has_action.argmin()}")
    is_listed = (table >= 0).any(axis=1)
    is_cut = is_count(np.unique(rows)) and (layout.is_used & ~is_listed).any()
    if is_cut or not (layout.is_start & is_listed).any():
        raise ValueError(
            f"The table lists only {is_listed.sum():,} states, from row {rows.min()} to row "
            f"{rows.max()}. Is it cut short, or for another env, or are x and y swapped?"
        )
    return table


def _readings(axes: list[Axis], layout: Layout) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Each way to take the axes for states and an action: rows, with -1 for none, and actions."""
    named = [at for at, axis in enumerate(axes) if axis.role == "action"]
    for at in named or (None, len(axes) - 1, 0):
        states = [axis for other, axis in enumerate(axes) if other != at]
        actions = None if at is None else _from_zero(axes[at].numbers, layout.n_actions)
        is_action = True if actions is None else (actions >= 0) & (actions < layout.n_actions)
        sizes = (layout.n_rows,) if len(states) == 1 else layout.natural
        if len(states) != len(sizes):
            continue
        for position, part in enumerate(layout.parts if len(states) > 1 else ()):
            now = next((i for i, axis in enumerate(states) if axis.role == part), position)
            states[position], states[now] = states[now], states[position]
        digits = np.array([_from_zero(s.numbers, n) for s, n in zip(states, sizes, strict=True)]).T
        # As observed, with signed velocities, or by position.
        for shift in (np.negative(layout.starts), list(layout.parts.values()), [0] * len(sizes)):
            if len(shift) == len(sizes):
                moved = digits + shift
                is_inside = ((moved >= 0) & (moved < sizes)).all(axis=1) & is_action
                rows = np.ravel_multi_index(tuple(moved.T), sizes, mode="clip")
                yield np.where(is_inside, rows, -1), actions


def _from_zero(numbers: np.ndarray, size: int) -> np.ndarray:
    """Labels count from 1 only if every one from 1 to `size` is there."""
    return numbers - np.array_equal(np.unique(numbers), np.arange(1, size + 1))
