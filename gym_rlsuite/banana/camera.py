"""The pixel observation: the arena from above, turned so that the agent always faces up."""

import math
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite.banana.dynamics import (
    RADIUS,
    VX,
    VY,
    Arena,
    X,
    Y,
    bananas_of,
    to_agent_frame,
    to_arena_frame,
)
from gym_rlsuite.jit import kernel, kernel_methods

_WALL_GREY = 110
_YELLOW, _BLUE, _AGENT = (255, 255, 0), (0, 0, 255), (255, 0, 0)
_SHARE_AHEAD = 5 / 6
_LEAD_STEPS = 4.0


@kernel_methods
class Camera(NamedTuple):
    """A square picture of `size` pixels a side, with `scale` pixels to a unit of length."""

    size: int
    scale: float

    @classmethod
    def seeing(cls, distance_ahead: float, size: int) -> "Camera":
        return cls(size, _SHARE_AHEAD * size / distance_ahead)

    @property
    def space(self) -> spaces.Box:
        return spaces.Box(0, 255, (self.size, self.size, 3), np.uint8)

    @property
    def corners(self) -> list[tuple[float, float]]:
        """How far right of the agent, and how far ahead, each corner of the picture lies."""
        side = self.size / self.scale
        front, back = side * _SHARE_AHEAD, side * (_SHARE_AHEAD - 1)
        return [(-side / 2, front), (side / 2, front), (side / 2, back), (-side / 2, back)]

    def sense(self, arena: Arena, state: np.ndarray, out: np.ndarray) -> None:
        _draw_ground(self, arena, state, out)
        # The agent stays at one spot, so its dot can show its velocity: one frame is enough.
        right, ahead = to_agent_frame(state, state[VX], state[VY])
        _draw_disc(self, _LEAD_STEPS * right, _LEAD_STEPS * ahead, _AGENT, out)
        xs, ys = bananas_of(arena, state)
        for banana in range(len(xs)):
            right, ahead = to_agent_frame(state, xs[banana] - state[X], ys[banana] - state[Y])
            _draw_disc(self, right, ahead, _YELLOW if banana < arena.n_yellow else _BLUE, out)


@kernel
def _agent_pixel(camera: Camera) -> tuple[float, float]:
    """The agent's column and row, where whole numbers are the centres of pixels."""
    return camera.size / 2 - 0.5, camera.size * _SHARE_AHEAD - 0.5


@kernel
def _draw_ground(camera: Camera, arena: Arena, state: np.ndarray, out: np.ndarray) -> None:
    """Black floor, and grey beyond the walls."""
    agent_column, agent_row = _agent_pixel(camera)
    x_step, y_step = to_arena_frame(state, 1 / camera.scale, 0.0)
    for row in range(camera.size):
        x, y = to_arena_frame(state, -agent_column / camera.scale, (agent_row - row) / camera.scale)
        x, y = x + state[X], y + state[Y]
        line = out[3 * camera.size * row : 3 * camera.size * (row + 1)]
        for column in range(camera.size):
            farthest = max(abs(x + column * x_step), abs(y + column * y_step))
            shade = _WALL_GREY if farthest > arena.half_size else 0
            for channel in range(3):
                line[3 * column + channel] = shade


@kernel
def _draw_disc(
    camera: Camera, right: float, ahead: float, colour: tuple[int, int, int], out: np.ndarray
) -> None:
    """Soft edges keep a disc's place to a fraction of a pixel."""
    x, y = _agent_pixel(camera)
    x, y = x + right * camera.scale, y - ahead * camera.scale
    rim = RADIUS * camera.scale + 0.5
    for row in range(max(math.ceil(y - rim), 0), min(math.ceil(y + rim), camera.size)):
        for column in range(max(math.ceil(x - rim), 0), min(math.ceil(x + rim), camera.size)):
            cover = min(max(rim - math.sqrt((column - x) ** 2 + (row - y) ** 2), 0.0), 1.0)
            for channel in range(3):
                index = 3 * (row * camera.size + column) + channel
                out[index] = cover * colour[channel] + (1 - cover) * out[index] + 0.5
