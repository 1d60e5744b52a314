"""What the pictures and keys need to know about Gymnasium's own envs, by class name."""

from typing import Any

from gym_rlsuite.rendering.controls import Direction

DIRECTIONS: dict[str, Direction] = {
    "left": (-1, 0),
    "right": (1, 0),
    "up": (0, -1),
    "down": (0, 1),
    "none": (0, 0),
}
_ACTIONS = {
    "AcrobotEnv": ["left", "none", "right"],
    "CartPoleEnv": ["left", "right"],
    "CliffWalkingEnv": ["up", "right", "down", "left"],
    "FrozenLakeEnv": ["left", "down", "right", "up"],
    "MountainCarEnv": ["left", "none", "right"],
}


def action_names(env: Any) -> list[str]:
    """Keys of `DIRECTIONS`. The list is empty for an env that arrows cannot drive."""
    return _ACTIONS.get(type(env.unwrapped).__name__, [])


def axis_names(env: Any) -> tuple[str, str]:
    is_car = type(env.unwrapped).__name__.endswith("MountainCarEnv")
    return ("Position", "Velocity") if is_car else ("Observation 0", "Observation 1")


def grid_rows(env: Any) -> list[str] | None:
    """The cells of a FrozenLake or a CliffWalking, whose states are numbered row by row."""
    match type(env.unwrapped).__name__:
        case "FrozenLakeEnv":
            return [b"".join(row).decode().replace("F", ".") for row in env.unwrapped.desc]
        case "CliffWalkingEnv":
            return ["." * 12] * 3 + ["S" + "C" * 10 + "G"]
    return None
