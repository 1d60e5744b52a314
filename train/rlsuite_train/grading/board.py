"""Where an env's states lie in the plane, and what people call them and their actions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import BlackjackEnv, TaxiEnv

from gym_rlsuite import exact
from gym_rlsuite.cliff import model as cliff
from gym_rlsuite.cliff.env import CliffEnv
from gym_rlsuite.maze import dynamics as maze
from gym_rlsuite.maze.env import MazeEnv
from gym_rlsuite.racetrack.env import RacetrackEnv
from rlsuite_train.playback.gymnasium_envs import DIRECTIONS, action_names, grid_rows

_TAXI_ROWS = ["r...g", ".....", ".....", ".....", "y..b."]
_ACCELERATIONS = [(ax, ay) for ax in (-1, 0, 1) for ay in (-1, 0, 1)]
_NAME_OF = {direction: name for name, direction in DIRECTIONS.items()}


class Board(NamedTuple):
    """States are the model's, not rows. `cells` is None where they have no place."""

    symbols: np.ndarray | None  # [y, x], with y downwards
    cells: np.ndarray | None  # (x, y) by state
    moves: Sequence[tuple[int, int]]  # by action
    template: str  # a state's name, from its `parts`
    parts: np.ndarray
    has_scale: bool = True  # whether the names give the cells' own x and y

    def state_name(self, state: int) -> str:
        return self.template.format(*self.parts[state].tolist())


def symbols_of(env: gym.Env) -> np.ndarray | None:
    """The grid of a Racetrack, a Cliff or a FrozenLake."""
    inner: Any = env.unwrapped
    if isinstance(inner, RacetrackEnv | CliffEnv):
        return _symbols((inner.track if isinstance(inner, RacetrackEnv) else inner.map).rows)
    return _symbols(rows) if (rows := grid_rows(env)) else None


def observation_parts(env: gym.Env) -> dict[str, int]:
    """Their names, where known, and what is added to each to make it an entry."""
    if isinstance(inner := env.unwrapped, RacetrackEnv):
        return {"x": 0, "y": 0, "vx": inner.max_speed, "vy": inner.max_speed}
    return {}


def names_of_actions(env: gym.Env) -> list[str]:
    """Empty names, for an env that is not known here."""
    match env.unwrapped:
        case RacetrackEnv():
            return [str(move) if any(move) else "coast" for move in _ACCELERATIONS]
        case CliffEnv():
            return [_NAME_OF[dx, dy] for dx, dy in cliff.MOVES.tolist()]
        case MazeEnv():
            return [_NAME_OF[across, -up] for across, up in maze.MOVES]
        case TaxiEnv():
            return ["down", "up", "right", "left", "pick up", "drop off"]
        case BlackjackEnv():
            return ["stick", "hit"]
    return action_names(env) or [""] * env.action_space.n  # type: ignore[attr-defined]


def board_of(env: gym.Env) -> Board:
    """Of an env with an exact model."""
    inner, mdp, symbols = env.unwrapped, exact.model_of(env).mdp, symbols_of(env)
    if isinstance(inner, RacetrackEnv):
        parts = mdp.observations - np.array([0, 0, 1, 1]) * inner.max_speed
        return Board(symbols, parts[:, :2], _ACCELERATIONS, "x={} y={} vx={} vy={}", parts)
    moves = [DIRECTIONS.get(name, (0, 0)) for name in names_of_actions(env)]
    if isinstance(inner, MazeEnv):
        return _maze_board(inner, moves)
    if isinstance(inner, TaxiEnv):
        parts = np.array([list(inner.decode(state)) for state in range(mdp.n_states)])
        template = "x={1} y={0} passenger={2} to={3}"
        return Board(_symbols(_TAXI_ROWS), parts[:, 1::-1], moves, template, parts)
    if symbols is not None:
        cells = np.column_stack(np.divmod(np.arange(mdp.n_states), symbols.shape[1])[::-1])
        return Board(symbols, cells, moves, "x={} y={}", cells)
    parts = mdp.observations.reshape(mdp.n_states, -1)
    return Board(None, None, moves, " ".join(["{}"] * parts.shape[1]), parts)


def _maze_board(env: MazeEnv, moves: list[tuple[int, int]]) -> Board:
    positions = env.lattice.positions
    steps = np.rint((positions - positions[0]) / maze.STEP_LENGTH * [1, -1]).astype(int)
    cells = steps - steps.min(axis=0)
    symbols = np.full(cells.max(axis=0)[::-1] + 1, "#")
    symbols[cells[:, 1], cells[:, 0]] = np.where(env.lattice.distance > maze.GOAL_RADIUS, ".", "G")
    symbols[tuple(cells[env.mdp.start.argmax(), ::-1])] = "S"
    return Board(symbols, cells, moves, "x={:.2f} y={:.2f}", positions, has_scale=False)


def _symbols(rows: Sequence[str]) -> np.ndarray:
    return np.array([list(row) for row in rows])
