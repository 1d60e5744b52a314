"""The vector observation: five numbers for each ray, then the agent's velocity."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite.banana.dynamics import (
    RADIUS,
    TOP_SPEED,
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
from gym_rlsuite.jit.extensions import trailing_zeros

YELLOW, WALL, BLUE, NOTHING, DISTANCE, PER_RAY = range(6)
_WORD = 64


@kernel_methods
class Rays(NamedTuple):
    """`directions` has a unit vector (right, ahead) for each ray."""

    directions: np.ndarray
    length: float

    @classmethod
    def at(cls, degrees: Sequence[float], length: float) -> "Rays":
        angles = np.radians(degrees)
        return cls(np.stack([np.cos(angles), np.sin(angles)], axis=1), length)

    @property
    def space(self) -> spaces.Box:
        low = np.array([0] * PER_RAY * len(self.directions) + [-1, -1], np.float32)
        return spaces.Box(low, np.ones_like(low))

    def sense(self, arena: Arena, state: np.ndarray, out: np.ndarray) -> None:
        for ray in range(len(self.directions)):
            x, y = to_arena_frame(state, self.directions[ray, 0], self.directions[ray, 1])
            hit, distance = _first_hit(arena, state, x, y, self.length)
            for kind in range(DISTANCE):
                out[PER_RAY * ray + kind] = kind == hit
            out[PER_RAY * ray + DISTANCE] = distance / self.length
        sideways, forward = to_agent_frame(state, state[VX], state[VY])
        out[-2], out[-1] = sideways / TOP_SPEED, forward / TOP_SPEED


@kernel
def _first_hit(
    arena: Arena, state: np.ndarray, x: float, y: float, length: float
) -> tuple[int, float]:
    """What a ray from the agent along the unit vector (x, y) meets, and how far off."""
    hit = WALL
    nearest = min(_to_wall(arena, state[X], x), _to_wall(arena, state[Y], y))
    xs, ys = bananas_of(arena, state)
    for first in range(0, len(xs), _WORD):
        group = slice(first, first + _WORD)
        candidates = _near_ray(xs[group], ys[group], state, x, y, length)
        while candidates:
            banana = first + trailing_zeros(candidates)
            candidates &= candidates - 1
            along, aside = _beside_ray(xs[banana], ys[banana], state, x, y)
            half_chord = math.sqrt(RADIUS**2 - aside**2)
            distance = max(along - half_chord, 0.0)
            if along + half_chord >= 0 and distance < nearest:
                hit, nearest = YELLOW if banana < arena.n_yellow else BLUE, distance
    return (hit, nearest) if nearest <= length else (NOTHING, 0.0)


@kernel
def _near_ray(
    xs: np.ndarray, ys: np.ndarray, state: np.ndarray, x: float, y: float, length: float
) -> int:
    """A bit for each banana in the box around a ray. Free of branches, so it runs as SIMD."""
    bits = 0
    for banana in range(len(xs)):
        along, aside = _beside_ray(xs[banana], ys[banana], state, x, y)
        bits |= (
            (abs(aside) <= RADIUS) & (abs(along - length / 2) <= length / 2 + RADIUS)
        ) << banana
    return bits


@kernel
def _beside_ray(
    banana_x: float, banana_y: float, state: np.ndarray, x: float, y: float
) -> tuple[float, float]:
    to_x, to_y = banana_x - state[X], banana_y - state[Y]
    return to_x * x + to_y * y, to_x * y - to_y * x


@kernel
def _to_wall(arena: Arena, position: float, direction: float) -> float:
    if direction == 0:
        return math.inf
    return (math.copysign(arena.half_size, direction) - position) / direction
