"""The states and actions that a table must have for an env, and the shapes it may come in."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gym_rlsuite import exact
from gym_rlsuite.geometry import geometry_of
from gym_rlsuite.racetrack.env import RacetrackEnv
from gym_rlsuite.rows import RowIndex


class Layout(NamedTuple):
    env: gym.Env
    name: str  # of the env, with its arguments
    natural: tuple[int, ...]  # the shape with an axis for each part of a state, such as (4, 12)
    starts: tuple[int, ...]  # the lowest value of each part of the observation
    parts: dict[str, int]  # each part's name, if known, and what is added to it to make an index
    action_names: Sequence[str]
    is_used: np.ndarray  # by row: whether the agent ever has to act there
    is_possible: np.ndarray  # by row: whether the env's model has that state
    is_start: np.ndarray
    first_action: int
    listed: dict[tuple[float, ...], int]  # the rows of a `Box` or a `Dict`, by observation

    @property
    def n_rows(self) -> int:
        return math.prod(self.natural)

    @property
    def n_actions(self) -> int:
        return len(self.action_names)

    @property
    def keys(self) -> list[str]:
        """Those of a `Dict` observation."""
        space = self.env.observation_space
        return list(map(str, space)) if isinstance(space, spaces.Dict) else []

    @property
    def n_parts(self) -> int:
        """How many numbers name a state, where its row does not."""
        return len(next(iter(self.listed), self.natural))

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shapes that a table without labels may have."""
        rows, actions, natural = self.n_rows, self.n_actions, self.natural
        by_action = [(rows, actions), (*natural, actions), (actions, rows), (actions, *natural)]
        return [*by_action, natural, (rows,), (rows, 1), (1, rows)]

    def shape_error(self, shape: tuple[int, ...]) -> ValueError:
        entries = [f"{part} + {added}" if added else part for part, added in self.parts.items()]
        state = f"({', '.join(entries)})" if entries else "an observation"
        order = (
            f" The row of {state} is np.ravel_multi_index of it in {self.natural}, so the last "
            f"part changes fastest. An array of shape {(*self.natural, self.n_actions)} works too."
        )
        return ValueError(
            f"The table has shape {shape}. {self.name} needs {(self.n_rows, self.n_actions)} for "
            f"Q-values or probabilities, or ({self.n_rows},) for actions or state values."
            + (order if len(self.natural) > 1 else self.grid_advice)
            + (f" {self.row_order}" if self.listed else "")
        )

    @property
    def grid_advice(self) -> str:
        """A `Discrete` observation does not show that it numbers the cells of a grid."""
        is_bare = isinstance(self.env.observation_space, spaces.Discrete) and not self.parts
        return " A table laid out as a grid needs an env with a geometry." * is_bare

    @property
    def row_order(self) -> str:
        """How the rows of a `Box` or a `Dict` are ordered."""
        by_keys = f" of {', then '.join(self.keys)}" * (len(self.keys) > 1)
        return f"Its rows are taken as the observations that can occur, in rising order{by_keys}."


def layout_of(env: gym.Env, name: str = "This env") -> Layout:
    space = env.observation_space
    mdp = exact.model_of(env).mdp if exact.has_model(env) else None
    is_discrete = isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.Tuple)
    if not (isinstance(env.action_space, spaces.Discrete) and (is_discrete or mdp)):
        raise ValueError("This env is continuous, so no table describes a policy: grade a model")
    index = RowIndex(spaces.Discrete(mdp.n_rows) if mdp and not is_discrete else space)
    natural, parts, geometry = index.sizes, {}, geometry_of(env)
    if isinstance(inner := env.unwrapped, RacetrackEnv):
        parts = {"x": 0, "y": 0, "vx": inner.max_speed, "vy": inner.max_speed}
    elif isinstance(space, spaces.Discrete) and geometry and geometry.y and geometry.cells is None:
        natural, parts = geometry.shape, {"y": 0, "x": 0}
    is_used, is_possible, is_start = np.full((3, index.n_rows), mdp is None)
    if mdp is not None:
        is_possible[mdp.rows] = is_start[mdp.rows[mdp.start > 0]] = True
        reached = mdp.next_state[~mdp.terminated & (mdp.next_state != exact.RESTART)]
        is_used[mdp.rows[reached]] = is_used[is_start] = True
    names = geometry.actions if geometry else mdp and mdp.action_names
    actions = [each if isinstance(each, str) else "" for each in names or range(env.action_space.n)]
    listed = {}
    if mdp is not None and not is_discrete:
        observations = map(tuple, mdp.numbers.reshape(mdp.n_states, -1).tolist())
        listed = dict(zip(observations, mdp.rows.tolist(), strict=True))
    by_row, first = (is_used, is_possible, is_start), int(env.action_space.start)
    return Layout(env, name, natural, index.starts, parts, actions, *by_row, first, listed)
