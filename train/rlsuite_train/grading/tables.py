"""A Q-table or a policy that someone's own code saved, as a policy for an env."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gym_rlsuite import exact
from gym_rlsuite.rows import RowIndex
from rlsuite_train.grading.board import names_of_actions, observation_parts, symbols_of
from rlsuite_train.grading.csv_table import in_action_order, read_csv
from rlsuite_train.grading.visited import listed_rows

Kind = Literal["q-values", "probabilities"]

SUFFIXES = (".npy", ".csv", ".tsv", ".txt")
LARGEST_FILE = 2**30
_BYTES_PER_CELL, _SPARE_BYTES = 40, 2**20
_ROUNDING = 0.005  # of a probability that was saved with two decimals


class Layout(NamedTuple):
    """What an env asks of a table."""

    name: str  # of the env, with its arguments
    row_index: RowIndex | None  # None for Maze-v0, whose rows are listed
    natural: tuple[int, ...]  # the rows as an axis for each part of the observation
    axes: str
    parts: dict[str, int]  # see `observation_parts`
    action_names: Sequence[str]
    is_used: np.ndarray  # by row: whether the agent ever has to act there
    is_possible: np.ndarray  # by row: whether the env's model has that state
    allowed: np.ndarray | None  # by row and action

    @property
    def n_rows(self) -> int:
        return math.prod(self.natural)

    @property
    def n_actions(self) -> int:
        return len(self.action_names)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        by_action = [(self.n_rows, self.n_actions), (*self.natural, self.n_actions)]
        return [*by_action, self.natural, (self.n_rows,), (self.n_rows, 1), (1, self.n_rows)]


class Table(NamedTuple):
    policy: np.ndarray  # by row: an action counted from 0, or probabilities
    reading: str
    note: str = ""


def layout_of(env: gym.Env, name: str = "This env") -> Layout:
    space, actions = env.observation_space, env.action_space
    mdp = exact.model_of(env).mdp if exact.has_model(env) else None
    is_discrete = isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.Tuple)
    if not (isinstance(actions, spaces.Discrete) and (is_discrete or mdp)):
        raise ValueError("This env is continuous, so no table describes a policy: grade a model")
    index = RowIndex(space) if is_discrete else None
    natural = index.sizes if index else (mdp.n_rows,)  # type: ignore[union-attr]
    parts = observation_parts(env)
    entries = ", ".join(f"{part} + {added}" if added else part for part, added in parts.items())
    axes = f"({entries})" if parts else "an observation"
    if isinstance(space, spaces.Discrete) and (symbols := symbols_of(env)) is not None:
        natural, axes = symbols.shape, "(row, column)"
    is_used, allowed = np.full(math.prod(natural), mdp is None), None
    is_possible = is_used.copy()
    if mdp is not None:
        is_possible[mdp.rows] = True
        reached = mdp.next_state[~mdp.terminated & (mdp.next_state != exact.RESTART)]
        is_used[mdp.rows[reached]] = is_used[mdp.rows[mdp.start > 0]] = True
        if mdp.action_mask is not None:
            allowed = np.ones((mdp.n_rows, mdp.n_actions), bool)
            allowed[mdp.rows] = mdp.action_mask
    return Layout(
        name, index, natural, axes, parts, names_of_actions(env), is_used, is_possible, allowed
    )


def read_table(path: Path, layout: Layout, kind: Kind | None = None) -> Table:
    """`kind` says what a table with a column per action holds. Its row sums mostly do."""
    cells = (layout.n_rows + 1) * (layout.n_actions + len(layout.natural) + 1)
    limit = min(cells * _BYTES_PER_CELL + _SPARE_BYTES, LARGEST_FILE)
    if (size := path.stat().st_size) > limit:
        raise ValueError(
            f"The file has {size:,} bytes, over the limit of {limit:,}. {_hint(layout)}"
        )
    if path.suffix.lower() == ".npy":
        return _from_array(_read_npy(path), layout, kind)
    sheet = read_csv(path, layout.shapes, len(layout.row_index.sizes) if layout.row_index else 1)
    (heading, table), note = sheet, ""
    if table.shape not in layout.shapes and (listed := listed_rows(sheet, layout)):
        rows, values = listed
        table, is_listed = np.zeros((layout.n_rows, values.shape[1])), np.zeros(layout.n_rows, bool)
        table[rows], is_listed[rows] = values, True
        if missing := (layout.is_used & ~is_listed).sum():
            note = f"It lacks {missing:,} of {layout.is_used.sum():,} states, taken as untrained."
        layout = layout._replace(is_used=layout.is_used & is_listed)
    table = in_action_order(table, heading, layout.action_names)
    return _from_array(table, layout, kind, heading)._replace(note=note)


def _from_array(
    table: np.ndarray, layout: Layout, kind: Kind | None, heading: Sequence[str] = ()
) -> Table:
    if table.shape not in layout.shapes:
        under = f" under the header {', '.join(heading)!r:.100}" * bool(heading)
        raise ValueError(f"The table{under} has shape {table.shape}. {_hint(layout)}")
    table = np.array(table, float).reshape(layout.n_rows, -1)
    _require(~np.isnan(table).any(axis=1), layout, table, "has a NaN or an empty cell")
    table[~layout.is_used] = 0
    if table.shape[1] == 1:
        return _from_actions(table, layout)
    if (kind or _kind_of(table, layout)) == "probabilities":
        _require(_are_probabilities(table), layout, table, "is not probabilities that sum to 1")
        table[~layout.is_used] = 1
        return Table(table / table.sum(axis=1, keepdims=True), "probabilities")
    if layout.allowed is None:
        return Table(table.argmax(axis=1), "Q-values, of which the first best is played")
    best = np.where(layout.allowed, table, -np.inf).argmax(axis=1)
    return Table(best, "Q-values, of which the first best allowed one is played")


def _read_npy(path: Path) -> np.ndarray:
    try:
        table = np.lib.format.open_memmap(path, "r")  # reads no more than the header
    except Exception as error:  # a damaged header fails in many ways
        if "Python objects" in str(error):
            raise ValueError(
                "The file holds pickled Python objects, such as a dict, which could run code. "
                "Save a plain array of numbers"
            ) from None
        raise ValueError(f"The file is damaged, or is no .npy file: {error!s:.100}") from None
    if table.dtype.kind not in "biuf":
        raise ValueError(f"The array must hold numbers, not {table.dtype!s:.60}")
    return table


def _hint(layout: Layout) -> str:
    rows, actions = layout.n_rows, layout.n_actions
    order = "Row i is the observation i."
    if len(layout.natural) > 1:
        order = (
            f"The row of {layout.axes} is np.ravel_multi_index of it in {layout.natural}, so the "
            f"last part changes fastest. An array of shape {(*layout.natural, actions)} works too."
        )
    elif layout.row_index is None:
        order = "Row i is the observation env.unwrapped.mdp.observations[i]."
    return (
        f"{layout.name} needs ({rows}, {actions}) for Q-values or probabilities, or ({rows},) for "
        f"actions. {order}"
    )


def _from_actions(table: np.ndarray, layout: Layout) -> Table:
    is_action = np.isin(table[:, 0], range(layout.n_actions))
    _require(is_action, layout, table, f"is not an action from 0 to {layout.n_actions - 1}")
    return Table(table[:, 0].astype(np.int64), "actions")


def _kind_of(table: np.ndarray, layout: Layout) -> Kind:
    used = table[layout.is_used]
    fits = _are_probabilities(used)
    if fits.all():
        return "probabilities"
    is_written = used.any(axis=1)
    is_one_hot = (used[fits].max(axis=1, initial=0) == 1).all()  # both readings play alike
    if is_one_hot or fits.sum() < is_written.sum() / 2:
        return "q-values"
    row = np.flatnonzero(layout.is_used)[fits.argmin()]
    raise ValueError(
        f"Most rows sum to 1, as probabilities do, but row {row} does not. Mend it, or say "
        "--kind q-values"
    )


def _are_probabilities(table: np.ndarray) -> np.ndarray:
    slack = min(_ROUNDING * table.shape[1], 0.05) + 1e-9
    return (table >= 0).all(axis=1) & (abs(abs(table).sum(axis=1) - 1) <= slack)


def _require(holds: np.ndarray, layout: Layout, table: np.ndarray, fault: str) -> None:
    if len(rows := np.flatnonzero(layout.is_used & ~holds)):
        shown = " ".join(f"{value:g}" for value in table[rows[0], :12])
        raise ValueError(f"Row {rows[0]} (counted from 0) {fault}: {shown}")


class TablePlayer:
    """Plays a table's policy in a vector env, for the envs that have no exact model."""

    def __init__(self, policy: np.ndarray, env: gym.Env) -> None:
        self.policy, self.index = policy, RowIndex(env.observation_space)
        self.first_action = env.action_space.start  # type: ignore[attr-defined]
        self.generator = np.random.default_rng(0)

    def predict(self, observations: Any, deterministic: bool) -> tuple[np.ndarray, None]:
        batch = np.column_stack(observations) if isinstance(observations, tuple) else observations
        answers = self.policy[self.index.rows(batch)]
        if answers.ndim == 2:
            answers = self.generator.multinomial(1, answers).argmax(axis=1)
        return answers + self.first_action, None
