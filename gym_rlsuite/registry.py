"""Every id. Entry points are strings, so that registering imports neither Numba nor pygame."""

from typing import Any

import gymnasium as gym

from gym_rlsuite.gridworld.named import NAMED

ENV_IDS: list[str] = []


def _register(env_id: str, entry_point: str, time_limit: int | None, **options: Any) -> None:
    ENV_IDS.append(env_id)
    gym.register(
        env_id,
        f"gym_rlsuite.{entry_point}",
        vector_entry_point=f"gym_rlsuite.vector:gym_rlsuite.{entry_point.replace(':', '.')}",
        max_episode_steps=time_limit,
        # The envs check actions and the order of calls themselves.
        order_enforce=False,
        disable_env_checker=True,
        **options,
    )


for _track, _limit in {"L": 1_000, "R": 10_000, "O": 10_000}.items():
    for _crash in ("mild", "harsh"):
        _id, _kwargs = f"Racetrack-{_track}-{_crash}-v0", {"track": _track, "crash": _crash}
        _register(_id, "racetrack.env:RacetrackEnv", _limit, kwargs=_kwargs)
_register("Racetrack-v0", "racetrack.env:RacetrackEnv", 10_000)
_turn = {"track": "turn", "crash": "harsh", "failure_probability": 0.1, "forward_only": True}
_register("Racetrack-turn-v0", "racetrack.env:RacetrackEnv", 10_000, kwargs=_turn)
_register("CliffWalking-terminal-v0", "cliff.env:CliffEnv", 1_000, kwargs={"rules": "terminal"})
_register("CliffWalking-classic-v0", "cliff.env:CliffEnv", 1_000, kwargs={"rules": "classic"})
_register("Maze-v0", "maze.env:MazeEnv", 1_500)
_register("Maze-continuous-v0", "maze.env:ContinuousMazeEnv", 1_500)
_register("Maze-random-v0", "maze.random_env:RandomMazeEnv", 1_500)
_register("Banana-v0", "banana.env:BananaEnv", 300, reward_threshold=13)
_register("Gridworld-v0", "gridworld.changing:make_gridworld", 10_000)
for _name, _kwargs in NAMED.items():
    _id, _steps = f"Gridworld-{_name}-v0", None if _name == "jumps" else 10_000
    _register(_id, "gridworld.changing:make_gridworld", _steps, kwargs=_kwargs)

# These always end, or never do, so a time limit would only change their answers.
_register("Bandit-v0", "course.bandit:BanditEnv", None)
_register("RandomWalk-v0", "course.random_walk:RandomWalkEnv", None)
_register("Gambler-v0", "course.gambler:GamblerEnv", None)
_register("CarRental-v0", "course.car_rental:CarRentalEnv", None)
_register("Forest-v0", "course.forest:ForestEnv", None)
_register("RiverSwim-v0", "course.river_swim:RiverSwimEnv", None)
_register("AccessControl-v0", "course.access_control:AccessControlEnv", None)
_register("ShortCorridor-v0", "course.short_corridor:ShortCorridorEnv", 1_000)
