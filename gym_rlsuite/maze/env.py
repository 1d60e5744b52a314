"""`Maze-v0` and `Maze-continuous-v0`."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv, KernelEnv
from gym_rlsuite.maze.dynamics import ContinuousMazeDynamics, distance_to
from gym_rlsuite.maze.generator import generate
from gym_rlsuite.maze.geometry import maze_geometry
from gym_rlsuite.maze.lattice import explore, lattice_mdp, unit_square

METADATA = KernelEnv.metadata | {"render_fps": 12}


class MazeEnv(FiniteEnv):
    """Find the way along a winding corridor, whose layout `maze_seed` picks.

    - Observation: (x, y) in the unit square, y upwards.
    - Action: right, up, left or down, by 0.02. A move that touches a wall is not made.
    - Reward: minus the distance to the goal, or -1 with `reward="steps"`.
    - Ending: within 0.03 of the goal.
    """

    metadata = METADATA
    viewer_entry_point = "gym_rlsuite.maze.viewer:MazeViewer"

    def __init__(
        self, maze_seed: int = 0, reward: str = "distance", render_mode: str | None = None
    ) -> None:
        self.maze = generate(checks.integer("maze_seed", maze_seed))
        self.lattice = explore(self.maze)
        self.geometry = maze_geometry(self.maze, self.lattice, ["right", "up", "left", "down"])
        super().__init__(lattice_mdp(self.lattice, pays_distance(reward)), render_mode)

    def info(self) -> dict[str, Any]:
        return {"distance": self.lattice.distance.item(self._state.item(0))}

    def batch_info(self, states: np.ndarray) -> dict[str, np.ndarray]:
        return {"distance": self.lattice.distance.take(states[:, 0])}


class ContinuousMazeEnv(KernelEnv):
    """`MazeEnv` with free moves: an action of length 1 or more moves by 0.02."""

    metadata = METADATA
    viewer_entry_point = "gym_rlsuite.maze.viewer:ContinuousMazeViewer"

    def __init__(
        self, maze_seed: int = 0, reward: str = "distance", render_mode: str | None = None
    ) -> None:
        self.maze = generate(checks.integer("maze_seed", maze_seed))
        self.lattice = explore(self.maze)
        self.geometry = maze_geometry(self.maze, self.lattice, [])
        super().__init__(
            ContinuousMazeDynamics(self.maze, pays_distance(reward)),
            np.array(self.maze.start),
            unit_square(),
            spaces.Box(-1.0, 1.0, (2,), np.float32),
            render_mode,
        )

    def info(self) -> dict[str, Any]:
        return {"distance": float(distance_to(self.maze.goal, *self.state.tolist()))}

    def batch_info(self, states: np.ndarray) -> dict[str, np.ndarray]:
        return {"distance": np.asarray(distance_to(self.maze.goal, *states.T))}

    def checked_action(self, action: Any) -> np.ndarray:
        array = np.asarray(action)
        if array.shape == (2,) and array.dtype.kind in "fiu":
            across, up = array.tolist()
            if -1 <= across <= 1 and -1 <= up <= 1:
                return array.astype(np.float64)
        raise ValueError(f"The action must be two numbers from -1 to 1, not {action!r}")


def pays_distance(reward: str) -> bool:
    return checks.choice("reward", reward, ["distance", "steps"]) == "distance"
