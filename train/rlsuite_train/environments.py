"""Making an env from an id and arguments that a person typed, or that a file holds."""

import inspect
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from gymnasium.envs.toy_text import FrozenLakeEnv

from gym_rlsuite import checks, exact
from gym_rlsuite.grids.grid import Grid
from gym_rlsuite.grids.reader import read_lake
from gym_rlsuite.racetrack.layout import BUILT_IN

COMPILED_GYMNASIUM_IDS = (
    "FrozenLake-v1",
    "CliffWalking-v1",
    "Taxi-v4",
    "CartPole-v1",
    "MountainCar-v0",
    "Acrobot-v1",
)

_GRID_ARGUMENTS = ("track", "map", "desc")
_HARMLESS_PACKAGES = (
    "gym_rlsuite.",
    "gymnasium.envs.box2d.",
    "gymnasium.envs.classic_control.",
    "gymnasium.envs.toy_text.",
)


def make_env(env_id: str, env_args: Mapping[str, Any], render_mode: str | None = None) -> gym.Env:
    """`gym.make`, with a `ValueError` that gives the nearest valid choice."""
    if ":" not in (name := env_id.removeprefix("gym_rlsuite:")):
        if name not in gym.registry and Path(name).is_file():
            raise ValueError(
                f"{name} is a file, not an env id. For a track file: Racetrack-v0 --env-arg "
                f"track={name}. A cliff takes map=, and FrozenLake-v1 desc=. For an MDP in any "
                "format, load it in Python, and give exact.solve the result of "
                "FiniteMDP.from_arrays(P, R) or FiniteMDP.from_transitions(transitions)"
            )
        _check_arguments(checks.choice("env", name, gym.registry), env_args)
        if "desc" in argument_names(name) and env_args.keys() & {"desc", "legend"}:
            env_args = _with_lake_read(env_args)
    elif (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # a user's own module is most likely there
    if "render_mode" in env_args:
        raise ValueError("The command sets render_mode itself: see `rlsuite play`, --watch-after")
    drawing: dict[str, Any] = {"render_mode": render_mode} if render_mode else {}
    try:
        return gym.make(env_id, **env_args, **drawing)
    except (TypeError, LookupError, AssertionError, ImportError) as error:
        given = "".join(f", {key}={value!r:.60}" for key, value in env_args.items())
        raise ValueError(f"Cannot make {env_id}{given}: {type(error).__name__}: {error}") from error


def _with_lake_read(env_args: Mapping[str, Any]) -> dict[str, Any]:
    """FrozenLake itself reads no file, and takes any unknown symbol for ice."""
    arguments = dict(env_args)
    legend = arguments.pop("legend", None)
    if arguments.get("desc") is not None:
        arguments["desc"] = read_lake(arguments["desc"], legend)
    return arguments


def argument_names(env_id: str) -> set[str]:
    """What `--env-arg` may set. Empty for an env that is neither ours nor a basic one."""
    if not _is_harmless(env_id):
        return set()
    creator = load_env_creator(str(gym.spec(env_id.removeprefix("gym_rlsuite:")).entry_point))
    ours = ["max_episode_steps", "legend"] if creator is FrozenLakeEnv else ["max_episode_steps"]
    return {*inspect.signature(creator).parameters, *ours} - {"render_mode"}


def _check_arguments(env_id: str, env_args: Mapping[str, Any]) -> None:
    if not (env_args and (known := argument_names(env_id))):
        return
    for key in env_args.keys() - {"render_mode"}:
        checks.choice(f"{env_id} argument", key, sorted(known))
    if env_args.get("max_episode_steps") not in (None, -1):
        checks.integer("max_episode_steps", env_args["max_episode_steps"], 1)


def count_states(env: gym.Env) -> int:
    """The size of the env's exact model, or 0 without one."""
    return exact.model_of(env).mdp.n_states if exact.has_model(env) else 0


def file_stem(env_id: str) -> str:
    return re.sub(r"[^\w.-]", "_", env_id.rpartition(":")[2])


def with_files_embedded(env: gym.Env, env_args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that made `env`, with the rows of a track or map in place of its path."""
    embedded = dict(env_args)
    for key, value in env_args.items():
        grid = getattr(env.unwrapped, key, None)
        if isinstance(grid, Grid) and not _is_built_in(key, value):
            embedded[key] = list(grid.rows)
        elif key == "desc" and value is not None and isinstance(env.unwrapped, FrozenLakeEnv):
            embedded[key] = read_lake(env.unwrapped.desc)
        else:
            continue
        embedded.pop("legend", None)  # the rows are symbols already
    return embedded


def chosen_env(
    saved_id: str, saved_args: Mapping[str, Any], env_id: str | None, env_args: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """The id and arguments from somebody's file, under those that the user gives.

    The file alone can make nothing import a module or read a path. Another id drops its arguments.
    """
    if env_id not in (None, saved_id):
        return str(env_id), dict(env_args)
    if env_id is None and not _is_harmless(saved_id):
        raise ValueError(
            f"The file names the env {saved_id!r:.100}, which is neither ours nor one of "
            "Gymnasium's basic ones, so making it could run other code. If you trust it, give "
            "that id yourself."
        )
    for key, value in saved_args.items():
        is_path = key in _GRID_ARGUMENTS and isinstance(value, str) and not _is_built_in(key, value)
        if key not in env_args and (is_path or not _is_harmless(saved_id)):
            raise ValueError(
                f"The file sets the env's {key} to {value!r:.100}, which could be a path. "
                f"If you trust it, give it yourself: --env-arg {key}=..."
            )
    return saved_id, {**saved_args, **env_args}


def _is_harmless(env_id: str) -> bool:
    spec = gym.registry.get(env_id.removeprefix("gym_rlsuite:"))
    return spec is not None and str(spec.entry_point).startswith(_HARMLESS_PACKAGES)


def _is_built_in(key: str, value: Any) -> bool:
    return key == "track" and isinstance(value, str) and value in BUILT_IN
