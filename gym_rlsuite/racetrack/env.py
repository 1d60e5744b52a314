"""The Racetrack environment."""

from functools import cached_property

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.grids.legend import Legend
from gym_rlsuite.grids.reader import GridSource
from gym_rlsuite.racetrack.dynamics import Limits
from gym_rlsuite.racetrack.layout import load_track
from gym_rlsuite.racetrack.model import racetrack_mdp


class RacetrackEnv(FiniteEnv):
    """Drive from a random start cell to the finish, with an accelerator that sometimes fails.

    Observation: `(x, y, vx + max_speed, vy + max_speed)`, with y counted from the top.
    Action: `3 * (ax + 1) + (ay + 1)`, with each acceleration in {-1, 0, 1}.
    Reward: -1 a step.
    Ending: the car's path meets a finish cell. A crash stops the car at the wall (`"mild"`) or
    puts it back on the start (`"harsh"`), and the episode goes on.

    `max_speed` is 5 by default. `forward_only` is the rule of Sutton and Barto's Exercise 5.12:
    velocities from 0 to 4, up and to the right, and braking to a stop has no effect.
    """

    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 6}  # noqa: RUF012
    viewer_entry_point = "gym_rlsuite.racetrack.viewer:RacetrackViewer"

    def __init__(
        self,
        track: GridSource = "L",
        crash: str = "mild",
        failure_probability: float = 0.2,
        max_speed: int | None = None,
        render_mode: str | None = None,
        legend: Legend = None,
        forward_only: bool = False,
    ) -> None:
        self.crash = checks.choice("crash", crash, ["mild", "harsh"])
        self.failure_probability = checks.number("failure_probability", failure_probability, 0, 1)
        if self.failure_probability == 1:
            raise ValueError("failure_probability must be below 1, or the car could never move")
        self.forward_only = checks.flag("forward_only", forward_only)
        if max_speed is None:
            max_speed = 4 if forward_only else 5
        self.max_speed = checks.integer("max_speed", max_speed, 1, 1_000_000)
        self.track = load_track(track, legend)
        mdp = racetrack_mdp(self.track, crash == "harsh", self.failure_probability, self.limits)
        super().__init__(mdp, render_mode)

    @property
    def limits(self) -> Limits:
        return Limits(self.max_speed, self.forward_only)

    @cached_property
    def geometry(self) -> Geometry:  # type: ignore[override]
        x, y, vx, vy = (self.mdp.observations - [0, 0, self.max_speed, self.max_speed]).T
        moves = [(ax, ay) for ax in (-1, 0, 1) for ay in (-1, 0, 1)]
        shown = (vx == 0) & (vy == 0)
        if self.forward_only:  # the car is at rest only on the start line
            by_speed = np.argsort(np.hypot(vx, vy), kind="stable")
            cells = (y * self.track.width + x)[by_speed]
            shown[by_speed[np.unique(cells, return_index=True)[1]]] = True
        return Geometry.board(
            self.track.rows,
            actions=[str(move) if any(move) else "coast" for move in moves],
            action_label="Acceleration",
            moves=moves,
            cells=self.mdp.observations[:, :2],
            shown=shown,
            shown_as="when slowest" if self.forward_only else "at rest",
            parts={"x": x, "y": y, "vx": vx, "vy": vy},
        )
