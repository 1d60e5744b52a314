"""Making an env from an id or class and arguments that a person typed, or that a file holds."""

import contextlib
import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.envs.toy_text import FrozenLakeEnv

from gym_rlsuite import checks, exact
from gym_rlsuite.exact.problem import EndlessGain
from gym_rlsuite.grids.grid import Grid
from gym_rlsuite.grids.reader import read_lake
from gym_rlsuite.racetrack.layout import BUILT_IN
from gym_rlsuite.twins.inspection import wrappers_of
from rlsuite_train.own_code import Objects, copy_of, module_of, name_for, resolve, short_name

COMPILED_GYMNASIUM_IDS = (
    "FrozenLake-v1",
    "CliffWalking-v1",
    "Taxi-v4",
    "Blackjack-v1",
    "CartPole-v1",
    "MountainCar-v0",
    "Acrobot-v1",
)

EnvSource = str | gym.Env | Callable[..., gym.Env]
"""An id or "module:Class", an env to copy, or a class or function that makes one."""

WRAPPERS = "wrappers"
"""Among an env's arguments: `module:Class` for each wrapper, with commas between."""

_GRID_ARGUMENTS = ("track", "map", "desc")
_TRUSTED_PACKAGES = (
    "gym_rlsuite.",
    "gymnasium.envs.box2d.",
    "gymnasium.envs.classic_control.",
    "gymnasium.envs.toy_text.",
)


def make_env(
    env_id: str,
    env_args: Mapping[str, Any],
    render_mode: str | None = None,
    objects: Objects | None = None,
) -> gym.Env:
    """`gym.make` or a user's class, with a `ValueError` that gives the nearest valid choice."""
    arguments = {key: value for key, value in env_args.items() if key != WRAPPERS}
    if isinstance(source := source_of(env_id, objects), str) and ":" not in source:
        _check_arguments(checks.choice("env", source, gym.registry), arguments)
        if "desc" in argument_names(source) and arguments.keys() & {"desc", "legend"}:
            arguments = _with_lake_read(arguments)
    if "render_mode" in env_args:
        raise ValueError("The command sets render_mode itself: see `rlsuite play`, --watch-after")
    drawing: dict[str, Any] = {"render_mode": render_mode} if render_mode else {}
    wrappers = wrappers_in(env_args, objects)
    try:
        if isinstance(source, str | EnvSpec):
            env = gym.make(source, **arguments, **drawing)
        else:
            env = _make_own(source, arguments, render_mode)
        for wrapper in wrappers:
            env = _checked(wrapper(env))
    except (TypeError, LookupError, AssertionError, ImportError) as error:
        given = "".join(f", {key}={value!r:.60}" for key, value in env_args.items())
        name = short_name(env_id)
        raise ValueError(f"Cannot make {name}{given}: {type(error).__name__}: {error}") from error
    return env


def refuse_running_statistics(env: gym.Env) -> None:
    """Scores and playback use new envs, whose statistics would not be those of training."""
    for layer in wrappers_of(env):
        has_any = any(type(each).__name__ == "RunningMeanStd" for each in vars(layer).values())
        if has_any and getattr(layer, "update_running_mean", True):
            raise ValueError(
                f"{type(layer).__name__} learns a scale as it runs, which neither the scores nor "
                "the saved model would have. Use a fixed one, as RescaleObservation does"
            )


def source_of(env_id: str, objects: Objects | None = None) -> Any:
    """What the env is made from: an id or its spec, a class or function, or an env to copy."""
    if objects and env_id in objects:
        return objects[env_id]
    if ":" not in (name := env_id.removeprefix("gym_rlsuite:")):
        if name not in gym.registry and Path(name).is_file():
            raise ValueError(
                f"{name} is a file, not an env id. For a track file: Racetrack-v0 --env-arg "
                f"track={name}. A cliff takes map=, and FrozenLake-v1 desc=. For a class in a "
                "Python file: FILE.py:CLASS. For an MDP in any "
                "format, load it in Python, and give exact.solve the result of "
                "FiniteMDP.from_arrays(P, R) or FiniteMDP.from_transitions(transitions)"
            )
        return name
    module, name = module_of(env_id), env_id.rpartition(":")[2]
    namesakes = [spec.entry_point for spec in gym.registry.values() if spec.name == name]
    if hasattr(module, name):  # which comes before any env of that name that is not its own
        own = getattr(module, name)
        namesakes = [each for each in namesakes if each in (own, f"{module.__name__}:{name}")]
    if name.isidentifier() and not namesakes:
        return resolve(env_id)
    return f"{module.__name__}:{name}"


def env_name(given: object, objects: dict[str, Any]) -> str:
    """The name of an env, however it was given. What workers cannot import joins `objects`."""
    if isinstance(given, gym.Env):
        called = given.spec.id if given.spec else type(given.unwrapped).__name__
        return name_for(copy_of(given), objects, called)
    if callable(given):
        return name_for(given, objects, _name_of_lambda(given))
    if not isinstance(given, str):
        raise ValueError(f"An env is an id, a gym.Env, or its class or factory; not {given!r:.100}")
    if given in gym.registry and not _is_trusted(given):
        spec = gym.registry[given]
        is_here = isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:")
        entry_point: Any = load_env_creator(str(spec.entry_point)) if is_here else spec.entry_point
        objects[given] = dataclasses.replace(spec, entry_point=entry_point)
    return given


def with_wrappers(env_args: Mapping[str, Any], names: Sequence[str] | None) -> dict[str, Any]:
    """The wrappers go with the env's arguments, so that whatever makes the env wraps it too."""
    return {**env_args, **({WRAPPERS: ",".join(names)} if names else {})}


def wrappers_in(env_args: Mapping[str, Any], objects: Objects | None = None) -> list[Any]:
    """The wrappers that the arguments name, innermost first."""
    names = filter(None, str(env_args.get(WRAPPERS, "")).split(","))
    return [resolve(name, objects) for name in names]


def _name_of_lambda(factory: Callable[..., object]) -> str | None:
    """The name of the env that a lambda makes. None for any other function."""
    if getattr(factory, "__name__", "") != "<lambda>" or inspect.signature(factory).parameters:
        return None
    with contextlib.closing(_checked(factory())) as env:
        return env.spec.id if env.spec else type(env.unwrapped).__name__


def _make_own(source: Any, arguments: dict[str, Any], render_mode: str | None) -> gym.Env:
    takes = () if isinstance(source, gym.Env) else inspect.signature(source).parameters
    limit = None if "max_episode_steps" in takes else arguments.pop("max_episode_steps", None)
    if render_mode and "render_mode" in takes:
        arguments["render_mode"] = render_mode
    if isinstance(source, gym.Env) and arguments:
        raise ValueError(f"An env that is already made takes no {min(arguments)}: pass its class")
    env = copy_of(source) if isinstance(source, gym.Env) else _checked(source(**arguments))
    if render_mode and "render_mode" not in takes:
        env.unwrapped.render_mode = render_mode
    if limit in (None, -1):
        return env
    return gym.wrappers.TimeLimit(env, checks.integer("max_episode_steps", limit, 1))


def _checked(env: object) -> gym.Env:
    if not isinstance(env, gym.Env):
        raise ValueError(
            f"An env's class, factory or wrapper must give a gym.Env, not {env!r:.100}"
        )
    return env


def _with_lake_read(env_args: Mapping[str, Any]) -> dict[str, Any]:
    """FrozenLake itself reads no file, and takes any unknown symbol for ice."""
    arguments = dict(env_args)
    legend = arguments.pop("legend", None)
    if arguments.get("desc") is not None:
        arguments["desc"] = read_lake(arguments["desc"], legend)
    return arguments


def argument_names(env_id: str) -> set[str]:
    """What `--env-arg` may set. Empty for an env that is neither ours nor a basic one."""
    if not _is_trusted(env_id):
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


def best_return(task: exact.Task, gamma: float) -> float:
    """`exact.optimal_return`, whose refusal of an infinite one names the command's options."""
    try:
        return exact.optimal_return(task.mdp, gamma, task.time_limit or False)
    except EndlessGain as error:
        raise ValueError(f"{error}: --gamma X, or --env-arg max_episode_steps=N") from None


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
    """The id and arguments from somebody's file, overridden by any that the user gives.

    The file alone can make nothing import a module or read a path. Another id drops its arguments.
    """
    if env_id not in (None, saved_id):
        return str(env_id), dict(env_args)
    if env_id is None and not _is_trusted(saved_id):
        raise ValueError(
            f"The file names the env {saved_id!r:.100}, which is neither ours nor one of "
            "Gymnasium's basic ones, so making it could run other code. If you trust it, give "
            "that id yourself."
        )
    for key, value in saved_args.items():
        is_path = key in _GRID_ARGUMENTS and isinstance(value, str) and not _is_built_in(key, value)
        if key not in env_args and (is_path or key == WRAPPERS or not _is_trusted(saved_id)):
            raise ValueError(
                f"The file sets the env's {key} to {value!r:.100}, which could be a path or code. "
                f"If you trust it, give it yourself: --env-arg {key}=..."
            )
    return saved_id, {**saved_args, **env_args}


def _is_trusted(env_id: str) -> bool:
    spec = gym.registry.get(env_id.removeprefix("gym_rlsuite:"))
    return spec is not None and str(spec.entry_point).startswith(_TRUSTED_PACKAGES)


def _is_built_in(key: str, value: object) -> bool:
    return key == "track" and isinstance(value, str) and value in BUILT_IN
