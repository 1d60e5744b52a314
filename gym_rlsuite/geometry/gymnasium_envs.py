"""The geometries of Gymnasium's own envs."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_rlsuite.geometry.description import COMPASS, Geometry

_DEPOTS = "RGYB"
_RESOLUTION = 100

STEERING = {
    "AcrobotEnv": ["left", "stay", "right"],
    "CartPoleEnv": ["left", "right"],
    "MountainCarEnv": ["left", "stay", "right"],
}
"""By class, the arrow keys of actions that push rather than move across a picture of the states."""


def known_geometry(env: Any) -> Geometry | None:
    for cls in type(env).__mro__:
        if cls.__module__.startswith("gymnasium.") and cls.__name__ in _KNOWN:
            return _KNOWN[cls.__name__](env)
    return None


def plane_over(
    space: spaces.Box, names: tuple[str, str] = ("observation[0]", "observation[1]"), **fields: Any
) -> Geometry | None:
    """Fine cells that cover a continuous space, if it has two bounded dimensions."""
    if space.shape != (2,) or not space.is_bounded():
        return None
    edges = np.linspace(space.low, space.high, _RESOLUTION + 1, dtype=float)
    x, y = (edges[1:] + edges[:-1]).T / 2
    return Geometry.plane((names[1], y), (names[0], x), **fields)


def _mountain_car(env: Any) -> Geometry | None:
    is_discrete = isinstance(env.action_space, spaces.Discrete)
    actions = ["push left", "no push", "push right"] if is_discrete else []
    return plane_over(env.observation_space, ("Position", "Velocity"), actions=actions)


def _frozen_lake(env: Any) -> Geometry:
    rows = [b"".join(row).decode().replace("F", ".") for row in env.desc]
    return Geometry.board(rows, actions=["left", "down", "right", "up"])


def _cliff_walking(env: Any) -> Geometry:
    return Geometry.board(["." * 12] * 3 + ["S" + "C" * 10 + "G"], actions=COMPASS)


def _taxi(env: Any) -> Geometry:
    y, x, passenger, goal = np.array([list(env.decode(state)) for state in range(500)]).T
    origins = [*_DEPOTS, "In taxi"]
    fences = np.argwhere(env.desc[1:-1, 2:-2:2] == b"|")
    return Geometry.board(
        ["R...G", ".....", ".....", ".....", "Y..B."],
        actions=["down", "up", "right", "left", "pick up", "drop off"],
        cells=np.column_stack([x, y]),
        panels=[f"{origin} → {depot}" for depot in _DEPOTS for origin in origins],
        panel=goal * len(origins) + passenger,
        goals="",
        walls=[[(left + 0.5, row - 0.5), (left + 0.5, row + 0.5)] for row, left in fences],
        parts={"x": x, "y": y, "passenger": passenger, "to": goal},
    )


def _blackjack(env: Any) -> Geometry:
    total, dealer, has_ace = np.indices([part.n for part in env.observation_space]).reshape(3, -1)
    return Geometry.plane(
        ("Player sum", range(11, 22)),
        ("Dealer showing", ["A", *map(str, range(2, 11))]),
        actions=["stick", "hit"],
        cells=np.column_stack([dealer - 1, total - 11]),
        panels=["Usable ace", "No usable ace"],
        panel=1 - has_ace,
        shown=(dealer > 0) & ((total > 11) | (has_ace == 0)),
        parts={"sum": total, "dealer": dealer, "ace": has_ace},
    )


_KNOWN = {
    "MountainCarEnv": _mountain_car,
    "Continuous_MountainCarEnv": _mountain_car,
    "FrozenLakeEnv": _frozen_lake,
    "CliffWalkingEnv": _cliff_walking,
    "TaxiEnv": _taxi,
    "BlackjackEnv": _blackjack,
}
