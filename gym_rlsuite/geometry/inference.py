"""A geometry for an env that states none, from its observations and its transitions."""

import dataclasses
from numbers import Integral
from typing import Any, cast

import numpy as np
from gymnasium import spaces

from gym_rlsuite.geometry.description import DIRECTIONS, START, Axis, Direction, Geometry, Shape
from gym_rlsuite.mdp import FiniteMDP

_MOST_PARTS = 8  # any more, and the observation is a picture or a code rather than a position
_MOST_CELLS = 4_000_000
_ACROSS = ("x", "col", "column")
_SYNONYMS = {"north": "up", "east": "right", "south": "down", "west": "left"}


def infer(
    space: spaces.Space, observations: np.ndarray, mdp: FiniteMDP | None, shape: Shape | None = None
) -> Geometry:
    """A geometry for the states with these observations. Of two parts, the first is the row."""
    table = observations.reshape(len(observations), -1)
    names = _part_names(space, "observation")
    count = table.shape[1]
    if count > 3 and np.isin(table, (0, 1)).all() and (table.sum(axis=1) == 1).all():
        table = table.argmax(axis=1)[:, None]  # one-hot
        if shape is None and len(space.shape or ()) == 2:
            shape = cast(Shape, space.shape)
        elif shape is None and mdp:
            shape = _likely_shape(mdp, table[:, 0], count)
    elif shape is None and mdp and isinstance(space, spaces.Discrete) and not mdp.state_names:
        shape = _likely_shape(mdp, mdp.rows, mdp.n_rows)
    if isinstance(space, spaces.Discrete) and shape is not None:
        table = table - space.start
    if shape is not None:
        geometry = _of_shape(table, shape)
    elif mdp is not None and mdp.state_names:
        geometry = _of_names(mdp)
    else:
        geometry = _of_parts(table, names, mdp)
    return geometry if mdp is None else _with_moves(_with_marks(geometry, mdp), mdp)


def _part_names(space: spaces.Space, name: str) -> list[str]:
    if isinstance(space, spaces.Dict):
        return [each for key, part in space.items() for each in _part_names(part, str(key))]
    size = len(space) if isinstance(space, spaces.Tuple) else int(np.prod(space.shape or ()))
    return [f"{name}[{index}]" for index in range(size)] if size > 1 else [name]


def _likely_shape(mdp: FiniteMDP, numbers: np.ndarray, count: int) -> Shape | None:
    """Rows and columns, if the states' numbers count them and most steps go to a neighbour."""
    state, _, following, _ = transitions(mdp)
    rows = numbers[np.array([state, following])]
    shifts = abs(rows[1] - rows[0])
    if not (shifts == 1).any() or not (shifts > 1).any():
        return None
    counts = np.bincount(shifts) * (count % np.maximum(np.arange(shifts.max() + 1), 1) == 0)
    width = 2 + int(counts[2:].argmax())
    y, x = np.divmod(rows, width)
    is_near = (abs(x[1] - x[0]) <= 1) & (abs(y[1] - y[0]) <= 1)
    wraps = (shifts == 1) & (y[0] != y[1])
    is_grid = is_near[shifts > 0].mean() > 0.8 and counts[width] > 0.15 * np.count_nonzero(shifts)
    return (count // width, width) if is_grid and not wraps.any() else None


def _of_shape(table: np.ndarray, shape: Shape) -> Geometry:
    if np.shape(shape) != (2,) or not all(isinstance(n, Integral) and int(n) > 0 for n in shape):
        raise ValueError(f"shape must be (rows, columns), not {shape!r}")
    is_pair = table.shape[1] == 2
    y, x = table.T if is_pair else np.divmod(table[:, 0], shape[1])
    is_inside = (shape > np.array([y, x]).T).all() and table.min() >= 0 and not (table % 1).any()
    if table.shape[1] > 2 or not is_inside:
        raise ValueError(
            f"shape={tuple(shape)} needs observations that are (row, column) or a cell's number, "
            f"but these run from {table.min(axis=0).squeeze()} to {table.max(axis=0).squeeze()}"
        )
    return Geometry.board(np.full(shape, "."), cells=np.column_stack([x, y]).astype(int))


def _of_names(mdp: FiniteMDP) -> Geometry:
    names: Any = mdp.state_names
    is_pair = np.array([_is_pair(name) for name in names])
    if is_pair.mean() <= 0.5:
        return Geometry.chain("State", list(map(str, names)), cells=np.arange(len(names)))
    first = names[is_pair.argmax()]
    table = np.array([name if pair else first for name, pair in zip(names, is_pair, strict=True)])
    geometry = _of_parts(table, ["state[0]", "state[1]"], mdp)
    return dataclasses.replace(geometry, cells=np.where(is_pair[:, None], _cells(geometry), -1))


def _is_pair(name: object) -> bool:
    return isinstance(name, tuple) and len(name) == 2 and all(isinstance(n, Integral) for n in name)


def _of_parts(table: np.ndarray, names: list[str], mdp: FiniteMDP | None) -> Geometry:
    """The two parts that change most often are the axes, and the others make the panels."""
    by_state = Geometry.chain("State", range(len(table)), cells=np.arange(len(table)))
    varying = np.flatnonzero((table != table[0]).any(axis=0))
    if len(varying) > _MOST_PARTS:
        return by_state
    if len(varying) < 2:
        part = varying[0] if len(varying) else 0
        axis, cells = _axis("State" if table.shape[1] == 1 else names[part], table[:, part])
        return Geometry.chain(*axis, cells=cells)
    if len(names) != table.shape[1]:
        names = [f"observation[{index}]" for index in range(table.shape[1])]
    if mdp is not None and len(varying) > 2:
        state, _, following, _ = transitions(mdp)
        changes = (table[:, varying][state] != table[:, varying][following]).sum(axis=0)
        varying = varying[np.argsort(-changes, kind="stable")]
    axes = sorted(varying[:2], key=lambda part: (names[part].lower() in _ACROSS, part))
    (y, ys), (x, xs) = (_axis(names[part], table[:, part]) for part in axes)
    if len(y.ticks) * len(x.ticks) > _MOST_CELLS:
        return by_state
    others = sorted(varying[2:])
    settings, panel = np.unique(table[:, others], axis=0, return_inverse=True)
    titles = [
        " ".join(f"{names[part]}={value:g}" for part, value in zip(others, each, strict=True))
        for each in settings.tolist()
    ]
    cells = np.column_stack([xs, ys])
    return Geometry.plane(y, x, y_up=False, cells=cells, panels=titles, panel=panel.ravel())


def _axis(name: str, values: np.ndarray) -> tuple[Axis, np.ndarray]:
    """An axis for `values`, and their places on it. Gaps between whole numbers stay, as walls."""
    distinct, places = np.unique(values, return_inverse=True)
    low, high = int(distinct[0]), int(distinct[-1])
    if not (distinct % 1).any() and high - low < 3 * len(distinct):
        return Axis(name, range(low, high + 1)), values.astype(int) - low
    return Axis(name, [float(f"{each:.6g}") for each in distinct]), places


def _cells(geometry: Geometry) -> np.ndarray:
    cells = np.asarray(geometry.cells)
    return cells if cells.ndim == 2 else np.column_stack([cells, 0 * cells])


def transitions(mdp: FiniteMDP) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The state, action, next state and probability of each step that can be taken."""
    pair = np.repeat(np.arange(len(mdp.offsets) - 1), np.diff(mdp.offsets))
    state, action = np.divmod(pair, mdp.n_actions)
    counts = (mdp.next_state >= 0) & ~(mdp.terminated & (mdp.next_state == state))
    if mdp.action_mask is not None:
        counts &= mdp.action_mask.ravel()[pair]
    return state[counts], action[counts], mdp.next_state[counts], mdp.probability[counts]


def _with_marks(geometry: Geometry, mdp: FiniteMDP) -> Geometry:
    """Marks the start cells, if they are few, and the terminal cells."""
    cells, symbols = _cells(geometry), geometry.symbols.copy()

    def holds(states: np.ndarray) -> np.ndarray:
        """By cell, whether any of `states` lies in it."""
        found, (x, y) = np.zeros(symbols.shape, bool), cells[states[states >= 0]].T
        found[y[x >= 0], x[x >= 0]] = True
        return found

    is_start = holds(np.flatnonzero(mdp.start))
    ends = holds(mdp.next_state[mdp.terminated]) & ~holds(mdp.next_state[~mdp.terminated])
    ends &= ~is_start
    origin = np.repeat(np.arange(mdp.n_states), np.diff(mdp.offsets[:: mdp.n_actions]))
    arrives = mdp.terminated & (mdp.next_state != origin)
    wins, losses = (holds(mdp.next_state[arrives & (mdp.success == won)]) for won in (True, False))
    symbols[ends] = "T"
    if (ends & wins).any():
        symbols[ends & ~losses], symbols[ends & ~wins] = "G", "H"
    symbols[is_start & (is_start.mean() < 0.26 and len(geometry.panels) == 1)] = START
    return dataclasses.replace(geometry, symbols=symbols, labels=dict.fromkeys("TGH", "end"))


def _with_moves(geometry: Geometry, mdp: FiniteMDP) -> Geometry:
    """Names the actions, and gives each the arrow in which it moves the agent in this picture."""
    names = [str(name) for name in mdp.action_names or ()]
    moves = infer_moves(_cells(geometry), mdp)
    meant = [DIRECTIONS.get(_SYNONYMS.get(name.lower(), name.lower())) for name in names]
    pairs = [(move, aim) for move, aim in zip(moves, meant, strict=False) if move and aim]
    if geometry.y is not None and pairs:  # turn the picture so that "up" is up
        if all((move[0] == 0) == (aim[1] == 0) for move, aim in pairs):
            turned: dict[str, Any] = {
                "symbols": geometry.symbols.T,
                "cells": _cells(geometry)[:, ::-1],
            }
            geometry = dataclasses.replace(geometry, x=geometry.y, y=geometry.x, **turned)
            moves = [move and (move[1], move[0]) for move in moves]
        if any(
            move and aim and move[1] * aim[1] < 0 for move, aim in zip(moves, meant, strict=True)
        ):
            geometry = dataclasses.replace(geometry, y_up=True)
            moves = [move and (move[0], -move[1]) for move in moves]
    elif names and not pairs:  # such names say more than arrows would
        moves = [None] * len(names)
    return dataclasses.replace(
        geometry,
        actions=names or range(mdp.first_action, mdp.first_action + mdp.n_actions),
        moves=moves,
    )


def infer_moves(cells: np.ndarray, mdp: FiniteMDP) -> list[Direction | None]:
    """By action, the direction in which it mostly changes a state's cell (x, y).

    None for an action that does not move, and for all unless each has a direction of its own.
    """
    state, action, following, weight = transitions(mdp)
    shift = cells[following] - cells[state]
    weight = weight * (abs(shift).max(axis=1) <= 3)  # any farther is a jump or a restart
    shares = np.zeros((mdp.n_actions, 3, 3))
    np.add.at(shares, (action, *(np.sign(shift).T + 1)), weight)
    shares /= np.maximum(np.bincount(action, weight, mdp.n_actions), 1e-300)[:, None, None]
    means = np.column_stack([shares.sum(axis=2) @ [-1, 0, 1], shares.sum(axis=1) @ [-1, 0, 1]])
    moving = np.flatnonzero(shares.sum(axis=(1, 2)) - shares[:, 1, 1] > 0.15)
    if len(moving) >= 4:
        means -= means[moving].mean(axis=0)  # the wind
    ways = np.rint(means / np.maximum(abs(means).max(axis=1, keepdims=True), 1e-9)).astype(int)
    found = {each: (int(ways[each, 0]), int(ways[each, 1])) for each in moving.tolist()}
    is_clear = all(
        any(way) and shares[a, way[0] + 1, way[1] + 1] > 0.15 for a, way in found.items()
    )
    if not is_clear or len(set(found.values())) < max(len(found), 2):
        found = {}
    return [found.get(each) for each in range(mdp.n_actions)]
