"""Every id. Entry points are strings, so that registering imports neither Numba nor pygame."""

from typing import Any

import gymnasium as gym

ENV_IDS: list[str] = []


def _register(env_id: str, entry_point: str, time_limit: int, **options: Any) -> None:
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
_register("CliffWalking-terminal-v0", "cliff.env:CliffEnv", 1_000, kwargs={"rules": "terminal"})
_register("CliffWalking-classic-v0", "cliff.env:CliffEnv", 1_000, kwargs={"rules": "classic"})
_register("Maze-v0", "maze.env:MazeEnv", 1_500)
_register("Maze-continuous-v0", "maze.env:ContinuousMazeEnv", 1_500)
_register("Banana-v0", "banana.env:BananaEnv", 300, reward_threshold=13)
