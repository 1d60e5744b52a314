"""The second step of reading a table: placing a frame's cells on states and actions."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from rlsuite_train.grading.labels import actions_named, integer_in, is_count, number_in, role_of
from rlsuite_train.grading.layout import Layout

_COORDINATES = ("x", "y", "vx", "vy")


def place(frame: pd.DataFrame, layout: Layout, notes: list[str]) -> np.ndarray:
    """By row and action, the flat position of its cell in `frame`, or -1 if there is none.

    Each cell is labelled by its row's keys and then its column's heading, so that wide, long and
    transposed tables are all alike. A policy or a value function has one column.
    """
    frame = _with_actions_numbered(frame, layout)
    keys, values = _keys_and_values(frame, layout, notes)
    is_named = set(layout.keys) <= set(frame.columns)
    if not is_named and len([at for at in keys if role_of(frame.columns[at]) != "action"]) > 1:
        raise ValueError(f"A Dict's parts have no order: give them in columns named {layout.keys}")
    cells = np.arange(frame.size).reshape(frame.shape)[:, values]
    if not keys and cells.shape not in layout.shapes:
        raise layout.shape_error(cells.shape)
    by_row = [frame.iloc[:, at] for at in keys]
    # An outer label may be written only once, as in a merged cell.
    by_row[:-1] = (key.mask(key == "").ffill().fillna("") for key in by_row[:-1])
    if not keys and len(frame) > 1:
        by_row = [pd.Series(map(str, range(len(frame))), frame.index, name="")]
    axes = [_numbered(key, layout).repeat(len(values)) for key in by_row]
    if len(values) > 1:
        headings = pd.Series(frame.columns[values], ["The header"] * len(values), name="")
        axes.append(_numbered(headings, layout).iloc[np.indices(cells.shape)[1].ravel()])
    return _table(cells.ravel(), axes, layout)


def _with_actions_numbered(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """With `a0`, `a1` for last columns such as `order_0`, `order_1` that hold Q-values.

    Under any other names that the env does not know, Q-values are refused: their order is unknown,
    and two of them could pass for a state and its value.
    """
    n_actions = layout.n_actions
    header, last = list(frame.columns[:-n_actions]), list(frame.columns[-n_actions:])
    unknown = [each for each in last if not role_of(each) and integer_in(each) is None]
    are_names = len(unknown) == n_actions or (unknown and {*map(len, last)} == {1})  # A, B, C
    if not are_names or actions_named(last, layout) or len(frame) > layout.n_rows:
        return frame
    if len(last) < max(n_actions, 2) or not _are_q_values(frame.iloc[:, -n_actions:], layout):
        return frame
    stems = {re.sub(r"\d+", "", each) for each in last}
    counts = ["".join(re.findall(r"\d+", each)) for each in last]
    if len(stems) == 1 and is_count(counts) and "-" not in stems.pop():
        return frame.set_axis(header + [f"a{each}" for each in counts], axis=1)
    raise _unplaced("The header", last, layout)


def _are_q_values(cells: pd.DataFrame, layout: Layout) -> bool:
    """Whether all are numbers, with no column written as labels are, nor the last one actions."""
    numbers = cells.map(number_in).astype(float)
    has_labels = cells.map(str.isdecimal).all().any() or numbers.isna().all().any()
    actions = numbers.iloc[:, -1].dropna() - layout.first_action
    return not (has_labels or actions.isin(range(layout.n_actions + 1)).all())


def _keys_and_values(
    frame: pd.DataFrame, layout: Layout, notes: list[str]
) -> tuple[list[int], list[int]]:
    """The columns that say which state or action a row is for, and those with its values."""
    header = list(frame.columns)
    roles = list(map(role_of, header))
    named = actions_named(header, layout)
    for at, heading in enumerate(header):
        is_numbered = not roles[at] and integer_in(heading) is not None
        if heading in layout.keys:
            roles[at] = "state"
        elif is_numbered or (heading in named and len(named) > layout.n_actions / 2):
            roles[at] = "wide"
        elif heading.lower() == "key" and {"x", "y"} <= set(roles):  # that of a door
            roles[at] = ""

    def having(*wanted: str) -> list[int]:
        return [at for at, role in enumerate(roles) if role in wanted]

    actions = having("action") if len(having("wide")) < 2 else []
    values = having("wide") or having("value") or actions or having("", "index")[-1:]
    others = {at: roles[at] for at in having("index", "", *_COORDINATES) if at not in values}
    after_keys = values if len(frame) > layout.n_rows else values + actions  # long: in any order
    keys = having("state") or _state_keys(frame, others, min(after_keys, default=0), layout)
    if layout.keys and set(layout.keys) <= set(header):
        keys = list(map(header.index, layout.keys))
    if len(keys) > 1 and not (having("state") or layout.parts or layout.keys):
        notes += _notes_on_parts([header[at] for at in keys], layout)
    if actions and keys and frame.iloc[:, keys].duplicated().any():  # a row for each action
        keys = keys + actions[:1]
        values = [at for at in having("wide", "value") or having("")[-1:] if at not in keys]
    elif actions:
        values = actions
    if len(values) > 1 and values != having("wide"):
        raise ValueError(f"Any of {[header[at] for at in values]} may be the table: keep one")
    unknown = [header[at] for at in having("") if at not in keys + values]
    # An unknown column is extra only if it cannot be an action under another name.
    is_extra = len(values) >= layout.n_actions or (len(values) == 1 and roles[values[0]])
    if not values or (unknown and not is_extra) or len(values) <= len(unknown) - 2:
        raise _unplaced("The header", [header[at] for at in having("")] or header, layout)
    labels = [at for at in having("") if at not in values and _are_labels(frame, at, layout)]
    if labels and not keys and not frame.iloc[:, labels].duplicated().any():
        raise ValueError(f"If {[header[at] for at in labels]} name the states, put them first")
    is_long = having("state") and not actions and len(values) == 1
    if labels and is_long and frame.iloc[:, keys].duplicated().any():
        raise ValueError(
            f"The states repeat. If {header[labels[0]]!r:.30} is the action, name it action"
        )
    if layout.n_actions == 2 and [roles[at] for at in keys + values] == ["", ""]:
        notes.append(f"Took {header[keys[0]]!r:.30} as the states, and not as an action's values.")
    skipped = [each for at, each in enumerate(header) if at not in keys + values + having("index")]
    if skipped:
        notes.append(f"Skipped the column {', '.join(f'{each!r:.30}' for each in skipped[:9])}.")
    return keys, values


def _state_keys(
    frame: pd.DataFrame, roles: dict[int, str], first: int, layout: Layout
) -> list[int]:
    """The states' columns: x, y and the like; or those before `first`; or one that counts rows."""
    if layout.parts and layout.parts.keys() <= set(roles.values()):
        return [at for part in layout.parts for at in roles if roles[at] == part]
    keys = [
        at
        for at in roles
        if roles[at] in _COORDINATES
        or (at < first and (roles[at] or _are_labels(frame, at, layout)))
    ]
    while len(keys) > 1 and roles[keys[0]] == "index" and frame.iloc[:, keys[0]].is_unique:
        del keys[0]  # pandas' own index
    if any(
        roles[at] not in ("", "index", part) for at, part in zip(keys, layout.parts, strict=False)
    ):
        raise _unplaced("The header", list(frame.columns[keys]), layout)
    return keys or [at for at in roles if is_count(frame.iloc[:, at])][:1]


def _notes_on_parts(headings: list[str], layout: Layout) -> list[str]:
    """The env does not name its observation's parts, so only the columns' order can tell."""
    if layout.n_parts == 1 and sum(role_of(each) in _COORDINATES for each in headings) > 1:
        raise ValueError(
            f"{layout.name} has no geometry that says which state {headings} name. Give the "
            "observation in a column named state"
        )
    ends = headings[0], headings[-1]
    is_square = set(layout.natural) == {layout.n_actions} and len(headings) == layout.n_parts + 1
    if is_square and not any(map(role_of, ends)):
        raise ValueError(f"Either of {ends!s:.80} may be the action: name that column action")
    named = ", ".join(f"{each!r:.30}" for each in headings[:9])
    is_named = layout.n_parts == len(headings) and all(role_of(h) != "index" for h in headings)
    return [f"Took {named} as the observation's parts, in that order."] * is_named


def _are_labels(frame: pd.DataFrame, at: int, layout: Layout) -> bool:
    cells = frame.iloc[:, at].unique()
    return bool(actions_named(cells, layout)) or None not in map(integer_in, cells)


def _numbered(labels: pd.Series, layout: Layout) -> pd.Series:
    """The labels as numbers, under the name "action" or "state" where that is clear."""
    distinct = labels.unique().tolist()
    named = actions_named(distinct, layout)
    numbers = {label: named.get(label, integer_in(label)) for label in distinct}
    for label, number in numbers.items():
        if number is None:
            raise _unplaced(str((labels == label).idxmax()), [label], layout)
    prefix = role_of(labels.iloc[0].rstrip("0123456789"))  # of s3 or Action 2
    is_action = named or "action" in (prefix, role_of(str(labels.name)))
    return labels.map(numbers).astype(np.int64).rename("action" if is_action else prefix)


def _unplaced(line: str, labels: list[str], layout: Layout) -> ValueError:
    shown = ", ".join(f"{label!r:.30}" for label in labels[:9])
    names = enumerate(layout.action_names[:12], layout.first_action)
    actions = ", ".join(f"{at} {name}".strip() for at, name in names)
    fault = f"{line}: {shown} names no state and no action. The actions are {actions}"
    advice = ". The env has no names for them: use the numbers, or give it a geometry"
    return ValueError(fault if any(layout.action_names) else fault + advice)


def _table(cells: np.ndarray, axes: list[pd.Series], layout: Layout) -> np.ndarray:
    """`cells` by state and action. Each of `axes` has one number from each cell's labels."""

    def label(at: np.intp | int) -> str:
        return f"{axes[0].index[at]}: ({', '.join(str(axis.iloc[at]) for axis in axes)})"

    def fits(rows: np.ndarray) -> np.ndarray:
        """A table that lacks states must list only possible ones, or it may be for another env."""
        is_whole = np.isin(np.flatnonzero(layout.is_used), rows).all()
        return (rows >= 0) & (is_whole | layout.is_possible[rows])

    if not (readings := list(_readings(axes, layout))):
        raise ValueError(f"{label(0)} has too few or too many parts for a state and an action")
    rows, actions = max(readings, key=lambda r: (fits(r[0]).sum(), layout.is_start[r[0]].any()))
    if not fits(rows).all():
        raise ValueError(
            f"{label(fits(rows).argmin())} has no place, so {layout.name} does not fit. Is the "
            "table for another env, or are x and y swapped?"
        )
    table = np.full((layout.n_rows, 1 if actions is None else layout.n_actions), -1)
    places = rows, 0 if actions is None else actions
    table[places] = cells
    if (is_lost := table[places] != cells).any():
        raise ValueError(
            f"{label(is_lost.argmax())} is listed again, or the table is transposed. Without "
            f"labels it needs the shape {layout.shapes[0]} or ({layout.n_rows},)"
        )
    if not (has_action := (table >= 0).any(axis=0)).all():
        raise ValueError(f"The table has no value for action {has_action.argmin()}")
    is_listed = table.max(axis=1) >= 0
    is_cut = is_listed[1 : rows.max()].all() and layout.is_used[rows.max() + 1 :].any()
    if is_cut or not (layout.is_start & is_listed).any():
        raise ValueError(
            f"The table lists only {is_listed.sum():,} states, from row {rows.min()} to row "
            f"{rows.max()}. Is it cut short, or for another env, or are x and y swapped?"
            + layout.grid_advice
        )
    return table


def _readings(
    axes: list[pd.Series], layout: Layout
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Each way to take the axes for a state and an action: rows, with -1 for none, and actions."""
    named = [at for at, axis in enumerate(axes) if axis.name == "action"]
    ends = [at for at in (len(axes) - 1, 0) if axes[at].name != "state"]
    for at in named or (None, *ends):
        states = [axis for other, axis in enumerate(axes) if other != at]
        actions = None if at is None else _actions(axes[at], layout)
        is_action = True if actions is None else (actions >= 0) & (actions < layout.n_actions)
        for rows in _rows(states, layout):
            yield np.where(is_action, rows, -1), actions


def _actions(labels: pd.Series, layout: Layout) -> np.ndarray:
    own = labels.to_numpy() - layout.first_action
    are_own = ((own >= 0) & (own < layout.n_actions)).all()
    return own if are_own else _from_zero(labels, layout.n_actions)


def _rows(states: list[pd.Series], layout: Layout) -> Iterator[np.ndarray]:
    """The states' rows, or -1: taken as observed, then with signed velocities, then by position."""
    if not states:
        return
    labels = np.column_stack(states)
    if layout.listed and len(states) == layout.n_parts:
        yield np.array([layout.listed.get(tuple(each), -1) for each in labels.tolist()])
    sizes = (layout.n_rows,) if len(states) == 1 else layout.natural
    if len(sizes) != len(states):
        return
    positions = np.column_stack(list(map(_from_zero, states, sizes)))
    readings = [labels - layout.starts] if len(layout.starts) == len(sizes) else []
    if len(layout.parts) == len(sizes):
        readings.append(positions + np.array(list(layout.parts.values())))
    for digits in (*readings, positions):
        is_inside = ((digits >= 0) & (digits < sizes)).all(axis=1)
        yield np.where(is_inside, np.ravel_multi_index(tuple(digits.T), sizes, mode="clip"), -1)


def _from_zero(numbers: pd.Series, size: int) -> np.ndarray:
    """Labels count from 1 only if every one from 1 to `size` is there."""
    return numbers.to_numpy() - np.array_equal(np.unique(numbers), np.arange(1, size + 1))
