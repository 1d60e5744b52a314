"""Reading a user's array: which entry belongs to which state, and what the entries are."""

import warnings

import numpy as np
from gymnasium import spaces

from gym_rlsuite.geometry import Placement
from gym_rlsuite.rows import RowIndex, by_labels, is_numbered

KINDS = ("q-values", "probabilities", "actions", "values")


def by_state(given: object, placement: Placement, space: spaces.Space) -> np.ndarray:
    """An entry, or one for each action, by state: from an array by row or a data frame."""
    names = placement.geometry.action_names
    state_names = placement.mdp.state_names if placement.mdp else None
    table, n_rows = by_labels(given, state_names, names), placement.n_rows
    for shape in _shapes_of_rows(placement, space) if table.dtype.kind in "biuf" else ():
        if table.shape in (shape, (*shape, len(names))):
            return table.reshape(n_rows, *table.shape[len(shape) :])[placement.rows]
    found = f"shape {table.shape}" if table.ndim else f"a {type(given).__name__}"
    raise ValueError(
        f"The source must be a model, a Q-table of shape ({n_rows}, {len(names)}), or "
        f"{n_rows} values or actions; not {found}"
    )


def _shapes_of_rows(placement: Placement, space: spaces.Space) -> list[tuple[int, ...]]:
    """Flat; or an axis for each part of the observation; or the board, if the rows count it."""
    flat, geometry = (placement.n_rows,), placement.geometry
    if not isinstance(space, spaces.Discrete):
        return [flat, RowIndex(space).sizes] if is_numbered(space) else [flat]
    y, x = np.divmod(placement.rows, geometry.shape[1])
    counts_cells = np.array_equal([x, y], [placement.x, placement.y])
    return [flat, geometry.shape] if counts_cells and geometry.symbols.size == flat[0] else [flat]


def kind_of(used: np.ndarray, actions: range, kind: str | None, prefers_values: bool) -> str:
    """Which of `KINDS` the entries of the states that have a choice are: `kind`, if it fits."""
    if used.ndim == 2:
        is_policy = len(actions) > 1 and (used >= 0).all() and np.allclose(used.sum(axis=1), 1)
        kinds = ["probabilities", "q-values"] if is_policy else ["q-values"]
    else:
        kinds = ["actions", "values"] if np.isin(used, actions).all() else ["values"]
    if kind is not None:
        if kind not in kinds:
            raise ValueError(f"This array cannot hold {kind}, only {' or '.join(kinds)}")
        return kind
    if kinds[0] == "actions" and used.dtype.kind == "f":
        if prefers_values:
            return "values"
        advice = 'Say so with kind="actions", or pass kind="values"'
        warnings.warn(f"These whole numbers are read as actions. {advice}", stacklevel=5)
    return kinds[0]
