"""`Maze-random-v0`: a new maze in each episode."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite import checks
from gym_rlsuite.env import KernelEnv
from gym_rlsuite.jit import kernel, kernel_methods
from gym_rlsuite.maze.dynamics import MOVES, STEP_LENGTH, Maze, distance_to, is_clear, outcome_at
from gym_rlsuite.maze.env import METADATA, pays_distance
from gym_rlsuite.maze.generator import GOAL_X, MOST_ROOMS, START_X, draw
from gym_rlsuite.streams import Stream

X, Y, START_Y, GOAL_Y, N_ROOMS, ROOMS = range(6)
COLUMNS = tuple(range(-2, 6))
"""Where the floor and the ceiling are seen, in moves to the right."""
SIGHT = 0.2
_BANDS = 1e6  # of the start's height. The even ones are for training, and the odd for testing


@kernel_methods
class RandomMazeDynamics(NamedTuple):
    is_test: bool
    pays_distance: bool

    def reset(self, state: np.ndarray, stream: Stream) -> None:
        while True:
            count, start_y, goal_y = draw(stream, state[ROOMS:].reshape(MOST_ROOMS, 4))
            if int(start_y * _BANDS) % 2 == self.is_test:
                break
        state[X], state[Y], state[START_Y], state[GOAL_Y] = START_X, start_y, start_y, goal_y
        state[N_ROOMS] = count
        for unused in range(ROOMS + 4 * count, len(state)):
            state[unused] = 0.0

    def step(self, state: np.ndarray, action: int, stream: Stream) -> tuple[float, bool, bool]:
        across, up = MOVES[action]
        x, y = state[X] + STEP_LENGTH * across, state[Y] + STEP_LENGTH * up
        if is_clear(_rooms_of(state), state[X], state[Y], x, y):
            state[X], state[Y] = x, y
        distance = distance_to((GOAL_X, state[GOAL_Y]), state[X], state[Y])
        reward, arrived = outcome_at(distance, self.pays_distance)
        return reward, arrived, arrived

    def observe(self, state: np.ndarray, out: np.ndarray) -> np.ndarray:
        out[0], out[1] = GOAL_X - state[X], _seen(state[GOAL_Y] - state[Y])
        rooms = _rooms_of(state)
        for index, column in enumerate(COLUMNS):
            x, floor, ceiling = state[X] + STEP_LENGTH * column, 0.0, 0.0
            for room in range(len(rooms)):
                if rooms[room, 0] < x <= rooms[room, 2]:
                    floor, ceiling = rooms[room, 1] - state[Y], rooms[room, 3] - state[Y]
            out[2 + 2 * index], out[3 + 2 * index] = _seen(floor), _seen(ceiling)
        return out

    def action_mask(self, state: np.ndarray) -> None:
        return None


@kernel
def _rooms_of(state: np.ndarray) -> np.ndarray:
    return state[ROOMS:].reshape(MOST_ROOMS, 4)[: max(int(state[N_ROOMS]), 1)]


@kernel
def _seen(height: float) -> float:
    return min(max(height / SIGHT, -1.0), 1.0)


class RandomMazeEnv(KernelEnv):
    """`MazeEnv` with a new layout at each reset. `layouts` is "train" or "test", which share none.

    - Observation: how far the goal is to the right and above, and then how far above the floor and
      the ceiling are, in each of `COLUMNS`. Heights are in units of `SIGHT`, and cut to +-1.
    - Action: right, up, left or down, by 0.02. A move that touches a wall is not made.
    - Reward: minus the distance to the goal, or -1 with `reward="steps"`.
    - Ending: within 0.03 of the goal.
    """

    metadata = METADATA
    viewer_entry_point = "gym_rlsuite.maze.viewer:RandomMazeViewer"

    def __init__(
        self, layouts: str = "train", reward: str = "distance", render_mode: str | None = None
    ) -> None:
        is_test = checks.choice("layouts", layouts, ["train", "test"]) == "test"
        dynamics = RandomMazeDynamics(is_test, pays_distance(reward))
        state = np.zeros(ROOMS + 4 * MOST_ROOMS)
        seen = spaces.Box(-1.0, 1.0, (2 + 2 * len(COLUMNS),), np.float32)
        super().__init__(dynamics, state, seen, spaces.Discrete(len(MOVES)), render_mode)

    @property
    def maze(self) -> Maze:
        """This episode's layout."""
        start_y, goal_y = self.state[[START_Y, GOAL_Y]].tolist()
        return Maze(_rooms_of(self.state).copy(), (START_X, start_y), (GOAL_X, goal_y))

    def info(self) -> dict[str, Any]:
        x, y, _, goal_y = self.state[:N_ROOMS].tolist()
        return {"distance": float(distance_to((GOAL_X, goal_y), x, y))}

    def batch_info(self, states: np.ndarray) -> dict[str, np.ndarray]:
        goals: Any = GOAL_X, states[:, GOAL_Y]
        return {"distance": np.asarray(distance_to(goals, *states.T[[X, Y]]))}
