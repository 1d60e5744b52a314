"""A Q-table, a policy or a value function that someone's own code saved."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gym_rlsuite import exact
from gym_rlsuite.rows import from_grid
from rlsuite_train.grading.formats import read_contents
from rlsuite_train.grading.labels import (
    actions_named,
    lists_every_state,
    number_in,
    role_of,
    with_accelerations_joined,
    with_moves_numbered,
)
from rlsuite_train.grading.layout import Layout
from rlsuite_train.grading.placing import place
from rlsuite_train.grading.sheet import ONLY_NAN

Kind = Literal["q-values", "probabilities", "actions", "values"]

LARGEST_FILE = 2**30
_BYTES_PER_CELL, _SPARE_BYTES = 100, 2**20
_ROWS_TO_GLANCE_AT = 1000
_ROUNDING = 0.005  # of a probability that was saved with two decimals


class Table(NamedTuple):
    kind: Kind
    numbers: np.ndarray  # by row: one column, or one for each action
    first_action: int  # what the env calls the action that is 0 in `numbers`
    note: str = ""

    def policy(self, allowed: np.ndarray | None = None) -> np.ndarray:
        """By row, the env's action or probabilities. `allowed` masks the Q-values."""
        numbers = np.nan_to_num(self.numbers)
        if self.kind == "actions":
            return (
                np.where(numbers[:, 0] > 0, numbers[:, 0], 0).astype(np.int64) + self.first_action
            )
        if self.kind == "probabilities":
            numbers[~_are_probabilities(numbers)] = 1
            return numbers / numbers.sum(axis=1, keepdims=True)
        numbers = numbers if allowed is None else np.where(allowed, numbers, -np.inf)
        return numbers.argmax(axis=1) + self.first_action


def read_table(path: Path, layout: Layout, kind: Kind | None = None) -> Table:
    """Read a table for an env. Without `kind`, its shape and numbers show what it holds."""
    notes: list[str] = []
    size = layout.n_rows * (layout.n_actions + len(layout.natural) + 1)
    limit = min(size * _BYTES_PER_CELL + _SPARE_BYTES, LARGEST_FILE)
    contents = read_contents(path, layout, limit, notes)
    if isinstance(contents, np.ndarray):
        goes_by_position = contents.shape in layout.shapes
        if layout.listed and contents.shape not in layout.shapes:
            listed = np.array(sorted(layout.listed, key=layout.listed.__getitem__))
            by_row = from_grid(contents, layout.env.observation_space, listed)
            contents = contents if by_row is None else by_row
        cells, lines, places = contents.ravel(), None, _places_in(contents, layout)
        has_named_columns = False
    else:
        goes_by_position = not set(layout.keys) <= set(contents.columns)
        contents = with_accelerations_joined(contents, layout)
        cells, places = contents.to_numpy().ravel(), place(contents, layout, notes)
        lines = np.repeat(contents.index, contents.shape[1])
        heading = contents.columns[places.max() % contents.shape[1]]
        if places.shape[1] == 1 and role_of(heading) == "value":
            kind = kind or "values"
        has_named_columns = not all(str(each).isdecimal() for each in contents.columns if each)
    if not has_named_columns and kind not in ("q-values", "probabilities"):
        places = _without_states(places, cells, layout, kind)
    if len(layout.keys) > 1 and goes_by_position:  # Gymnasium has sorted the keys
        notes.append(layout.row_order)
    is_used = layout.is_used & (places >= 0).any(axis=1)
    if missing := (layout.is_used & ~is_used).sum():
        notes.append(
            f"It lacks {missing:,} of {layout.is_used.sum():,} states, taken as untrained."
        )
    named: dict[str, int] = {}
    try:
        floats = cells.astype(float)
    except (TypeError, ValueError):
        texts = [with_moves_numbered(str(cell), layout) for cell in cells]
        if places.shape[1] == 1:
            named = actions_named((texts[at] for at in places[is_used, 0]), layout)
        known = named | {f"a{action}": action for action in range(layout.n_actions)}
        floats = np.array([known.get(text, number_in(text)) for text in texts], float)
    numbers = np.where(places >= 0, floats[places], 0).astype(float)
    if all(str(cell).lower() in ("", "nan") for cell in cells[places[is_used]].flat):
        raise ValueError(ONLY_NAN)

    def require(holds: np.ndarray, fault: str) -> None:
        for row, column in np.argwhere(is_used[:, None] & ~holds.reshape(layout.n_rows, -1))[:1]:
            at = places[row, column]
            where = f"Row {row} (counted from 0)" if lines is None else lines[at]
            shown = " ".join(f"{cell!s:.30}" for cell in cells[places[row, :12]])
            raise ValueError(f"{where} {fault}: {shown}")

    require(~np.isnan(numbers), "has a NaN, an empty cell or text that is no number or action")
    kind = (
        "actions" if named else kind or _kind_of(numbers[is_used], np.flatnonzero(is_used), layout)
    )
    if (kind in ("actions", "values")) != (numbers.shape[1] == 1):
        raise ValueError(
            f"The table has {numbers.shape[1]} column(s) a state, so it holds no {kind}"
        )
    if kind == "probabilities":
        require(_are_probabilities(numbers), "is not probabilities that sum to 1")
    if kind == "actions":
        if not named and (first := _first_action(numbers[is_used], layout)):
            numbers -= first
            notes.append(f"Its actions count from {first}.")
        is_action = np.isin(numbers, range(layout.n_actions))
        fault = f"is not an action from 0 to {layout.n_actions - 1}"
        require(is_action, fault + " (for state values, say --kind values)" * (not named))
        numbers[~is_action] = 0
    if kind == "q-values" and (places[is_used] < 0).any():
        notes.append(_note_on_gaps(numbers, places >= 0, layout))
    return Table(kind, numbers, layout.first_action, " ".join(notes))


def _without_states(
    places: np.ndarray, cells: np.ndarray, layout: Layout, kind: Kind | None
) -> np.ndarray:
    """A table with the shape of Q-values may instead list each state beside its action or value."""
    if places.shape[1] == 1 or (places < 0).any():
        return places
    for n_parts in sorted({1, len(layout.natural)} & {*range(places.shape[1])}):
        sample = cells[places[:_ROWS_TO_GLANCE_AT, :n_parts]].ravel()
        if not all((number_in(str(cell)) or 0.0).is_integer() for cell in sample):
            continue
        texts = cells[places].astype(str)
        numbers = np.array(list(map(number_in, texts.flat)), float).reshape(texts.shape)
        states = numbers[:, :n_parts]
        starts_right = np.isin(states.min(axis=0), [0, 1, *layout.starts]).all()
        if not (starts_right and lists_every_state(states)) or _are_probabilities(numbers).all():
            continue
        actions = numbers[layout.is_used[np.lexsort(states.T[::-1]).argsort()], -1]
        are_actions = np.isin(actions - layout.first_action, range(layout.n_actions + 1)).all()
        are_written_apart = np.char.isdecimal(texts[:, :n_parts]).all() and any(
            "." in text for text in texts[:, -1]
        )
        if places.shape[1] == n_parts + 1 and (kind or are_actions or are_written_apart):
            return places[np.lexsort(states.T[::-1]), -1:]
        raise ValueError(
            f"Its first {'column counts' if n_parts == 1 else 'columns count'} through the states, "
            "so it may hold labels or Q-values. Name the columns in words, or say --kind"
        )
    return places


def _first_action(actions: np.ndarray, layout: Layout) -> int:
    """The env's own if they fit that. Else 0, or 1 if they run from 1 to the number of actions."""
    if np.isin(actions - layout.first_action, range(layout.n_actions)).all():
        return layout.first_action
    return int((actions.min(), actions.max()) == (1, layout.n_actions))


def _note_on_gaps(q_values: np.ndarray, is_listed: np.ndarray, layout: Layout) -> str:
    """A note on missing Q-values. We count them as 0, but their owner may have skipped them."""
    table = Table("q-values", q_values, layout.first_action)
    policies = table.policy(), table.policy(is_listed)
    n_gaps = (~is_listed[layout.is_used & is_listed.any(axis=1)]).sum()
    note = f"It lacks {n_gaps:,} values of the states that it lists, taken as 0."
    if n_changed := (policies[0] != policies[1])[layout.is_used].sum():
        note += f" That decides the action in {n_changed:,} states."
    if n_changed and exact.has_model(layout.env):
        other = exact.policy_return(layout.env, policies[1])
        note += f" Choosing among the listed actions only, it would score {other:,.6f}."
    return note


def _places_in(array: np.ndarray, layout: Layout) -> np.ndarray:
    """As `place`, for an array, which has no labels."""
    if array.dtype.kind not in "biufUO":
        raise ValueError(f"The array must hold numbers, not {array.dtype!s:.60}")
    if array.shape not in layout.shapes:
        raise layout.shape_error(array.shape)
    places = np.arange(array.size)
    if array.size > layout.n_rows and array.shape not in layout.shapes[:2]:  # actions come first
        return places.reshape(layout.n_actions, -1).T
    return places.reshape(layout.n_rows, -1)


def _kind_of(used: np.ndarray, rows: np.ndarray, layout: Layout) -> Kind:
    if used.shape[1] == 1:
        low, high = sorted((0, layout.first_action))
        is_whole = (used == used.round()).all()
        is_action = (used >= low) & (used <= high + layout.n_actions)
        return "actions" if is_whole and is_action.mean() > 0.5 else "values"
    fits = _are_probabilities(used)
    if fits.all():
        return "probabilities"
    is_one_hot = (used[fits].max(axis=1, initial=0) == 1).all()  # both readings play alike
    if is_one_hot or fits.sum() < used.any(axis=1).sum() / 2:
        return "q-values"
    raise ValueError(
        f"Most rows sum to 1, as probabilities do, but row {rows[fits.argmin()]} does not. Mend "
        "it, or say --kind q-values"
    )


def _are_probabilities(table: np.ndarray) -> np.ndarray:
    slack = min(_ROUNDING * table.shape[1], 0.05) + 1e-9
    return (table >= 0).all(axis=1) & (abs(table.clip(0, 2).sum(axis=1) - 1) <= slack)
