"""`Banana-v0`."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from gym_rlsuite import checks
from gym_rlsuite.banana.camera import Camera
from gym_rlsuite.banana.dynamics import BANANAS, HEADING_Y, Arena, BananaDynamics
from gym_rlsuite.banana.rays import Rays
from gym_rlsuite.env import KernelEnv

MOST_BANANAS = 100_000
MOST_RAYS = 3_600


class BananaEnv(KernelEnv):
    """A flat stand-in for Unity's Banana Collector, with simpler physics.

    - Observation: for each ray (yellow, wall, blue, nothing hit, distance / `ray_length`), then
      sideways and forward velocity over top speed. Or, with `observation="pixels"`, a picture.
    - Action: forward, backward, turn left, turn right.
    - Reward: +1 for a yellow banana and -1 for a blue one.
    - Ending: only the time limit.

    Ray angles are in degrees, with 90 ahead and 0 to the right.
    """

    has_goal = False
    viewer_entry_point = "gym_rlsuite.banana.viewer:BananaViewer"

    def __init__(
        self,
        observation: str = "vector",
        n_yellow: int = 30,
        n_blue: int = 30,
        arena_size: float = 100.0,
        ray_angles: Sequence[float] = (20, 90, 160, 45, 135, 70, 110),
        ray_length: float = 50.0,
        image_size: int = 84,
        render_mode: str | None = None,
    ) -> None:
        n_yellow = checks.integer("n_yellow", n_yellow, 0, MOST_BANANAS)
        n_bananas = n_yellow + checks.integer("n_blue", n_blue, 0, MOST_BANANAS)
        arena_size = checks.number("arena_size", arena_size, 10, 10_000)
        ray_length = checks.number("ray_length", ray_length, 1, 10_000)
        image_size = checks.integer("image_size", image_size, 8, 1_024)
        self.arena = Arena(arena_size / 2, n_yellow, n_bananas)
        self.rays = Rays.at(_checked_angles(ray_angles), ray_length)
        self.camera = Camera.seeing(min(ray_length, arena_size), image_size)
        sensors: dict[str, Rays | Camera] = {"vector": self.rays, "pixels": self.camera}
        self.sensor = sensors[checks.choice("observation", observation, sensors)]
        state = np.zeros(BANANAS + 2 * n_bananas)
        state[HEADING_Y] = 1.0
        dynamics = BananaDynamics(self.arena, self.sensor)
        super().__init__(dynamics, state, self.sensor.space, spaces.Discrete(4), render_mode)


def _checked_angles(angles: Sequence[float]) -> list[float]:
    if np.ndim(angles) != 1 or not 1 <= len(angles) <= MOST_RAYS:
        raise ValueError(f"ray_angles must be a list of 1 to {MOST_RAYS:,} angles, in degrees")
    return [checks.number("Each of ray_angles", angle, -360, 360) for angle in angles]
