"""How the agent moves and eats.

The state vector is the agent's position, velocity and heading (a unit vector), then the x of each
banana, then the y of each. Yellow bananas come first. The arena is centred on 0, with y upwards.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from gym_rlsuite.jit import kernel, kernel_methods
from gym_rlsuite.streams import Stream

X, Y, VX, VY, HEADING_X, HEADING_Y, BANANAS = range(7)

RADIUS = 1.8
DAMPING = 0.4
THRUST = 0.66
TOP_SPEED = 1.1
WALL_GAP = 0.5
SPAWN_SHARE = 0.9

# By action: forward, backward, turn left, turn right.
_THRUSTS = np.array([THRUST, -THRUST, 0.0, 0.0])
_TURNS = np.radians([0.0, 0.0, 30.0, -30.0])
_TURN_COS, _TURN_SIN = np.cos(_TURNS), np.sin(_TURNS)


class Arena(NamedTuple):
    half_size: float
    n_yellow: int
    n_bananas: int


class Sensor(Protocol):
    def sense(self, arena: Arena, state: np.ndarray, out: np.ndarray) -> None:
        """Fill the flat array `out` with what the agent perceives."""


@kernel_methods
class BananaDynamics(NamedTuple):
    arena: Arena
    sensor: Sensor

    def reset(self, state: np.ndarray, stream: Stream) -> None:
        state[X], state[Y] = _draw_place(self.arena, stream)
        state[VX], state[VY] = 0.0, 0.0
        heading = stream.between(0.0, 2 * math.pi)
        state[HEADING_X], state[HEADING_Y] = math.cos(heading), math.sin(heading)
        xs, ys = bananas_of(self.arena, state)
        for banana in range(len(xs)):
            xs[banana], ys[banana] = _draw_place(self.arena, stream)

    def step(self, state: np.ndarray, action: int, stream: Stream) -> tuple[float, bool, bool]:
        x, y, cos, sin = state[HEADING_X], state[HEADING_Y], _TURN_COS[action], _TURN_SIN[action]
        state[HEADING_X], state[HEADING_Y] = x * cos - y * sin, x * sin + y * cos
        limit = self.arena.half_size - WALL_GAP
        state[X], state[VX] = _slide(state[X], state[VX], _THRUSTS[action] * x, limit)
        state[Y], state[VY] = _slide(state[Y], state[VY], _THRUSTS[action] * y, limit)
        return _eat(self.arena, state, stream), False, False

    def observe(self, state: np.ndarray, out: np.ndarray) -> np.ndarray:
        self.sensor.sense(self.arena, state, out)
        return out

    def action_mask(self, state: np.ndarray) -> None:
        return None


@kernel
def bananas_of(arena: Arena, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Views of every banana's x and of every banana's y."""
    middle = BANANAS + arena.n_bananas
    return state[BANANAS:middle], state[middle:]


@kernel
def to_agent_frame(state: np.ndarray, x: float, y: float) -> tuple[float, float]:
    """How far a vector points to the agent's right, and how far ahead."""
    cos, sin = state[HEADING_X], state[HEADING_Y]
    return x * sin - y * cos, x * cos + y * sin


@kernel
def to_arena_frame(state: np.ndarray, right: float, ahead: float) -> tuple[float, float]:
    """The inverse of `to_agent_frame`."""
    cos, sin = state[HEADING_X], state[HEADING_Y]
    return ahead * cos + right * sin, ahead * sin - right * cos


@kernel
def _draw_place(arena: Arena, stream: Stream) -> tuple[float, float]:
    reach = SPAWN_SHARE * arena.half_size
    return stream.between(-reach, reach), stream.between(-reach, reach)


@kernel
def _slide(position: float, velocity: float, thrust: float, limit: float) -> tuple[float, float]:
    """One axis of a step. A wall takes the velocity into it, and leaves that along it."""
    velocity = DAMPING * velocity + thrust
    position += velocity
    if abs(position) > limit:
        return math.copysign(limit, position), 0.0
    return position, velocity


@kernel
def _eat(arena: Arena, state: np.ndarray, stream: Stream) -> float:
    xs, ys = bananas_of(arena, state)
    x, y, reward = state[X], state[Y], 0.0
    for banana in range(len(xs)):
        if (xs[banana] - x) ** 2 + (ys[banana] - y) ** 2 <= RADIUS**2:
            reward += 1.0 if banana < arena.n_yellow else -1.0
            xs[banana], ys[banana] = _draw_place(arena, stream)
    return reward
