"""An env's states, each in its cell."""

import dataclasses
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gym_rlsuite.geometry.description import WALL, Direction, Geometry, Shape
from gym_rlsuite.geometry.gymnasium_envs import plane_over
from gym_rlsuite.geometry.inference import infer, infer_moves
from gym_rlsuite.geometry.wrapped import checked_geometry, matching_states
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.rows import RowIndex, is_numbered

_MOST_OBSERVATIONS = 10_000_000
_NEEDS_CELLS = "A picture needs discrete observations, or two bounded continuous ones, not {}"


class NoGeometry(ValueError):
    """The env's states have no place in a picture."""


class Placement:
    """The cell of each state, in the arrays `x`, `y` and `panel`. `rows` has its row in a Q-table.

    The states are those of `mdp`. Without one they are all the observations, or for a continuous
    space the centres of the cells.

    :param entries: each state's index in the geometry's own arrays.
    """

    def __init__(
        self,
        geometry: Geometry,
        observations: np.ndarray,
        mdp: FiniteMDP | None,
        entries: np.ndarray,
    ) -> None:
        self.geometry, self.observations, self.mdp = geometry, observations, mdp
        self.rows = np.arange(len(observations)) if mdp is None else mdp.rows
        self.n_rows = len(observations) if mdp is None else mdp.n_rows
        self._entries = entries
        self.x, self.y, self.panel = self._cells()
        height, width = geometry.shape
        self.is_placed = (self.x >= 0) & (self.x < width) & (self.y >= 0) & (self.y < height)

    @cached_property
    def acts(self) -> np.ndarray:
        """Whether an episode can come to this state with a step still to take."""
        if self.mdp is not None:
            return np.isin(np.arange(self.mdp.n_states), self.mdp.decision_states)
        geometry = self.geometry
        symbols = geometry.symbols[self.y * self.is_placed, self.x * self.is_placed]
        return ~(self.is_placed & np.isin(symbols, [WALL, *geometry.goals, *geometry.hazards]))

    @cached_property
    def shown(self) -> np.ndarray:
        """The states whose values and actions stand for their cells, one for a cell at most."""
        states = np.flatnonzero(self.acts & self.is_placed & self._by_state(self.geometry.shown))
        cells = np.column_stack([self.panel[states], self.y[states], self.x[states]])
        _, first, cell = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        if (self.rows[states] != self.rows[states[first]][cell.ravel()]).any():
            raise ValueError(
                "The geometry puts several observations in one cell. Say which of them to draw "
                "with shown=, or part them with panels= and panel="
            )
        return states[first]

    def points(self, states: int | list[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centres of the states' cells, in the axes' coordinates."""
        x, y = self.geometry.centres
        return x[self.x[states]], y[self.y[states]]

    def name(self, state: int) -> str:
        """Such as "x=3 y=1"."""
        geometry, x, y = self.geometry, self.x[state], self.y[state]
        if geometry.parts:
            parts = {name: self._by_state(each)[state] for name, each in geometry.parts.items()}
            return _joined(parts)
        if not self.is_placed[state]:
            return str(self.observations[state])
        if geometry.y is None:
            return str(geometry.x.ticks[x])
        parts = {"x": x, "y": y}
        if geometry.y.name:
            parts = {geometry.y.name: geometry.y.ticks[y], geometry.x.name: geometry.x.ticks[x]}
        return f"{_joined(parts)} {geometry.panels[self.panel[state]]}".strip()

    def restated(self) -> Geometry:
        """The geometry for a `FiniteEnv` of `mdp`: its arrays follow the states of that table."""
        cells, shown = np.column_stack([self.x, self.y]), self._by_state(self.geometry.shown)
        return dataclasses.replace(
            self.geometry,
            cells=cells,
            panel=self.panel,
            shown=shown,
            parts={name: self._by_state(each) for name, each in self.geometry.parts.items()},
        )

    def by_action(self, panel: int) -> "Placement":
        """One panel, repeated for each action. Its states are pairs of a state and an action."""
        geometry, count = self.geometry, len(self.geometry.actions)
        is_shown = np.isin(np.arange(len(self.rows)), self.shown) & (self.panel == panel)
        repeated = dataclasses.replace(
            geometry,
            cells=np.column_stack([self.x, self.y]).repeat(count, axis=0),
            panels=geometry.action_titles,
            panel=np.tile(np.arange(count), len(self.rows)),
            shown=True,
        )
        entries = np.arange(len(self.rows) * count)
        pairs = Placement(repeated, entries, None, entries)
        pairs.acts = is_shown.repeat(count)
        return pairs

    def _by_state(self, given: object) -> np.ndarray:
        if callable(given):
            each: Any = self.observations.tolist()
            if self.mdp is not None:
                each = map(self.mdp.observation, range(self.mdp.n_states))
            return np.array([given(seen) for seen in each])
        array = np.asarray(given)
        if array.ndim and len(array) <= self._entries.max():
            raise ValueError(f"The geometry has {len(array):,} entries, too few for the states")
        return array[self._entries] if array.ndim else np.broadcast_to(array, len(self.rows))

    def _cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        geometry = self.geometry
        shape = (len(geometry.panels), *geometry.shape)
        if geometry.cells is None:
            if np.prod(shape) != self.n_rows:
                raise ValueError(
                    f"The geometry has {np.prod(shape):,} cells, but the env has {self.n_rows:,} "
                    "observations. Give it one cell for each, or say where they lie with cells="
                )
            panel, y, x = np.unravel_index(self.rows, shape)
            return x, y, panel
        cells = self._by_state(geometry.cells)
        if geometry.y is None and cells.ndim == 1:
            cells = np.column_stack([cells, 0 * cells])
        if cells.shape[1:] != (2,) or (cells % 1).any():
            raise ValueError(f"cells must give whole numbers (x, y), not the like of {cells[0]}")
        x, y = cells.astype(int, copy=False).T
        return x, y, self._by_state(geometry.panel)


def place(env: gym.Env, mdp: FiniteMDP | None, shape: Shape | None = None) -> Placement:
    """Put the states in cells: by `shape`, by the env's geometry, or else by an inferred one."""
    space, geometry = env.observation_space, checked_geometry(env, mdp) if shape is None else None
    if mdp is None and isinstance(space, spaces.Box):
        if (geometry := geometry or plane_over(space)) is None:
            raise NoGeometry(_NEEDS_CELLS.format(space))
        observations = _centres(geometry, space)
    else:
        observations = _all_of(space) if mdp is None else mdp.observations
    entries = np.arange(len(observations))
    if geometry is None:
        geometry = infer(space, observations if mdp is None else mdp.numbers, mdp, shape)
    elif mdp is not None:
        entries = _entries(env, mdp, geometry)
    n_actions, first = (int(getattr(env.action_space, name, 0)) for name in ("n", "start"))
    if not len(geometry.actions):
        moves = [] if mdp is None else _arrows(Placement(geometry, observations, mdp, entries), mdp)
        numbers = range(first, first + n_actions)
        geometry = dataclasses.replace(geometry, actions=numbers, moves=moves)
    if not len(geometry.actions) == len(geometry.moves) == n_actions:
        raise ValueError(f"The geometry must name {n_actions} actions, not {geometry.actions}")
    return Placement(geometry, observations, mdp, entries)


def _arrows(placement: Placement, mdp: FiniteMDP) -> list[Direction | None]:
    down = -placement.y if placement.geometry.y_up else placement.y
    return infer_moves(np.column_stack([placement.x, down]), mdp)


def _entries(env: gym.Env, mdp: FiniteMDP, geometry: Geometry) -> np.ndarray:
    """A geometry's arrays follow the states of the env's own `mdp`, or else its rows."""
    own = getattr(env.unwrapped, "mdp", None)
    if isinstance(own, FiniteMDP) and (states := matching_states(mdp, own)) is not None:
        return states
    if not callable(geometry.cells) and not is_numbered(env.observation_space):
        raise ValueError(
            "These observations have no order of their own, so the geometry needs a function "
            "from an observation to its cell, such as cells=lambda obs: (obs[0], obs[1])"
        )
    return mdp.rows


def _all_of(space: spaces.Space) -> np.ndarray:
    try:
        index = RowIndex(space)
    except ValueError:
        raise NoGeometry(_NEEDS_CELLS.format(space)) from None
    if index.n_rows > _MOST_OBSERVATIONS:
        raise NoGeometry(f"{space} has too many observations to draw")
    return index.observations(np.arange(index.n_rows))


def _centres(geometry: Geometry, space: spaces.Box) -> np.ndarray:
    """The observation at the centre of each cell."""
    if not callable(cells := geometry.cells):
        y, x = np.indices(geometry.shape).reshape(2, -1) if cells is None else np.fliplr(cells).T
        centres = np.array([geometry.centres[0][x], geometry.centres[1][y]], space.dtype).T
        if space.shape == (2,) and ((space.low <= centres) & (centres <= space.high)).all():
            return centres
    raise NoGeometry(
        f"For the observations {space}, the geometry must be a plane with values of "
        "observation[0] as its x ticks and of observation[1] as its y ticks"
    )


def _joined(parts: dict[str, Any]) -> str:
    return " ".join(
        f"{name}={value:.2f}" if isinstance(value, float | np.floating) else f"{name}={value}"
        for name, value in parts.items()
    )
