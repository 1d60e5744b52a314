"""The gridworlds of the textbooks, as settings of `Gridworld-v0`."""

from typing import Any


def _maze(barrier: str) -> list[str]:
    return ["........G", ".........", ".........", barrier, ".........", "...S....."]


_PAYS_AT_GOAL = {"rewards": {"G": 1}, "step_reward": 0}

NAMED: dict[str, dict[str, Any]] = {
    # Russell and Norvig's, with the exits of Berkeley's CS188
    "4x3": {
        "map": ["...+", ".#.-", "S..."],
        "rewards": {"+": 1, "-": -1},
        "step_reward": 0,
        "slip": 0.2,
        "pay_on_exit": True,
    },
    # Sutton and Barto's Examples 3.5, 4.1, 6.5, and 8.1 to 8.3
    "jumps": {
        "map": [".A.B.", ".....", ".....", ".....", "....."],
        "rewards": {"A": 10, "B": 5},
        "jumps": {"A": [4, 1], "B": [2, 3]},
        "step_reward": 0,
        "bump_reward": -1,
    },
    "4x4": {"map": ["G...", "....", "....", "...G"]},
    "windy": {
        "map": [*[".........."] * 3, "S......G..", *[".........."] * 3],
        "wind": [0, 0, 0, 1, 1, 1, 2, 2, 1, 0],
    },
    "dyna": {
        "map": [".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."],
        **_PAYS_AT_GOAL,
    },
    "blocking": {
        "map": _maze("########."),
        "second_map": _maze(".########"),
        "change_step": 1_000,
        **_PAYS_AT_GOAL,
    },
    "shortcut": {
        "map": _maze(".########"),
        "second_map": _maze(".#######."),
        "change_step": 3_000,
        **_PAYS_AT_GOAL,
    },
}
