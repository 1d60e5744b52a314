"""An env's states, each in its cell."""

import dataclasses
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import sparse

from gym_rlsuite.dynamics import RESTART
from gym_rlsuite.geometry.description import WALL, Geometry
from gym_rlsuite.geometry.inference import infer
from gym_rlsuite.geometry.toy_text import known_geometry
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.rows import RowIndex


def geometry_of(env: gym.Env) -> Geometry | None:
    """What the env says of itself, or what is known of it if it is one of Gymnasium's."""
    inner = env.unwrapped
    if env.observation_space != inner.observation_space:
        return None
    own = getattr(inner, "geometry", None)
    geometry = own if isinstance(own, Geometry) else known_geometry(inner)
    if geometry is not None and env.action_space != inner.action_space:
        return dataclasses.replace(geometry, actions=(), moves=())
    return geometry


class Placement:
    """Arrays by state: the model's states, or without a model every observation."""

    def __init__(
        self, geometry: Geometry, observations: np.ndarray, mdp: FiniteMDP | None = None
    ) -> None:
        self.geometry, self.observations, self.mdp = geometry, observations, mdp
        self.rows = np.arange(len(observations)) if mdp is None else mdp.rows
        self.n_rows = len(observations) if mdp is None else mdp.n_rows
        self.x, self.y, self.panel = self._cells()
        height, width = geometry.shape
        self.is_placed = (self.x >= 0) & (self.x < width) & (self.y >= 0) & (self.y < height)

    @cached_property
    def acts(self) -> np.ndarray:
        """Whether an episode can come to this state with a step still to take."""
        if self.mdp is not None:
            return _acting_states(self.mdp)
        geometry = self.geometry
        symbols = geometry.symbols[self.y * self.is_placed, self.x * self.is_placed]
        return ~(self.is_placed & np.isin(symbols, [WALL, *geometry.goals, *geometry.hazards]))

    @cached_property
    def shown(self) -> np.ndarray:
        """The states whose values and actions stand for their cells."""
        return np.flatnonzero(self.acts & self.is_placed & np.asarray(self.geometry.shown, bool))

    def name(self, state: int) -> str:
        """Such as "x=3 y=1"."""
        geometry, axes = self.geometry, {"x": self.geometry.x, "y": self.geometry.y}
        parts = {name: np.asarray(values)[state] for name, values in geometry.parts.items()}
        if not parts and not self.is_placed[state]:
            return str(self.observations[state])
        for letter, axis in axes.items() if not parts else ():
            index = getattr(self, letter)[state]
            if axis is not None and axis.name in ("", "Wind"):
                parts[letter] = index
            elif axis is not None:
                parts[axis.name.lower()] = axis.ticks[index]
        words = [f"{name}={_short(value)}" for name, value in parts.items()]
        return " ".join(
            [*words, "" if geometry.parts else geometry.panels[self.panel[state]]]
        ).strip()

    def _cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        geometry, n_states = self.geometry, len(self.rows)
        shape = (len(geometry.panels), *geometry.shape)
        if geometry.cells is None:
            if np.prod(shape) != self.n_rows:
                raise ValueError(
                    f"The geometry has {np.prod(shape):,} cells, but the env has {self.n_rows:,} "
                    "observations. Give it one cell for each, or say where they lie with cells="
                )
            panel, y, x = np.unravel_index(self.rows, shape)
            return x, y, panel
        cells = np.asarray(geometry.cells)
        if geometry.y is None and cells.ndim == 1:
            cells = np.column_stack([cells, 0 * cells])
        if cells.shape != (n_states, 2) or cells.dtype.kind not in "iu":
            raise ValueError(
                f"cells must hold integers (x, y) for each of {n_states:,} states, not "
                f"{cells.dtype} of shape {cells.shape}"
            )
        return cells[:, 0], cells[:, 1], np.broadcast_to(geometry.panel, n_states)


def place(env: gym.Env | None, mdp: FiniteMDP | None, shape: Any = None) -> Placement:
    """By `shape` (rows, columns), by the env's geometry, or else as its observations suggest."""
    geometry = geometry_of(env) if env is not None and shape is None else None
    if mdp is not None:
        observations, n_actions = mdp.observations, mdp.n_actions
    else:
        assert env is not None
        index = RowIndex(env.observation_space)
        observations = index.observations(np.arange(index.n_rows))
        n_actions = int(getattr(env.action_space, "n", 0))
    if geometry is None:
        geometry = infer(observations, mdp, shape)
    if not len(geometry.actions):
        geometry = dataclasses.replace(geometry, actions=range(n_actions), moves=())
    if not len(geometry.actions) == len(geometry.moves) == n_actions:
        raise ValueError(f"The geometry must name {n_actions} actions, not {geometry.actions}")
    return Placement(geometry, observations, mdp)


def _acting_states(mdp: FiniteMDP) -> np.ndarray:
    goes_on = ~mdp.terminated & (mdp.probability > 0) & (mdp.next_state != RESTART)
    if mdp.action_mask is not None:
        goes_on &= np.repeat(mdp.action_mask.ravel(), np.diff(mdp.offsets))
    # One more node leads to the starts, and takes the outcomes that lead nowhere.
    root, starts = mdp.n_states, np.flatnonzero(mdp.start)
    targets = np.r_[np.where(goes_on, mdp.next_state, root), starts]
    offsets = np.r_[mdp.offsets[:: mdp.n_actions], len(targets)]
    graph = sparse.csr_array((np.ones(len(targets)), targets, offsets), (root + 1, root + 1))
    reached = sparse.csgraph.breadth_first_order(graph, root, return_predecessors=False)
    return np.isin(np.arange(root), reached)


def _short(value: Any) -> str:
    return f"{value:.2f}" if isinstance(value, float | np.floating) else str(value)
