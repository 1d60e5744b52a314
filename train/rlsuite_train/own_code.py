"""A user's own classes, factories and envs: found by `module:Name`, or handed over in Python."""

import copy
import inspect
import itertools
import pkgutil
import random
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

from gym_rlsuite.checks import suggestion
from gym_rlsuite.twins.inspection import wrappers_of

Objects = Mapping[str, Any]
"""By name, the classes, functions and envs that were passed in Python instead of imported."""

_MAIN = "__main__:"
_folders_used: set[Path] = set()


def module_of(name: str) -> ModuleType:
    """The module of `module:Name` or `folder/file.py:Name`, from the current folder first."""
    module, folder = name.rpartition(":")[0], Path.cwd()
    if module.endswith(".py"):
        if not Path(module).is_file():
            raise ValueError(f"Cannot import {name}: there is no file {module}")
        module, folder = Path(module).stem, Path(module).resolve().parent
    if _file_of(module) == folder / f"{module}.py":
        return sys.modules[module]
    _refuse_name_clash(module, folder)
    sys.path.insert(0, str(folder))
    try:
        return pkgutil.resolve_name(f"{module}:")
    except ModuleNotFoundError as error:
        raise ValueError(f"Cannot import {name}: {error}, in {folder} or installed") from None
    finally:
        # Left in front, the folder's files would stand in for libraries that are imported later.
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


def _refuse_name_clash(module: str, folder: Path) -> None:
    """Python imports a name only once, so `bob/agent.py` would silently be `ann/agent.py`."""
    for file in folder.glob("[!_]*.py"):
        other = _file_of(file.stem) or file
        if other != file and (file.stem == module or other.parent in _folders_used):
            raise ValueError(
                f"Cannot import {file}, since the name {file.stem} is taken by {other}. "
                "Rename one of them"
            )
    _folders_used.add(folder)


def _file_of(module: str) -> Path | None:
    """Where the module was imported from, if it was."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).parent.resolve() / Path(file).name if file else None


def resolve(name: str, objects: Objects | None = None) -> Any:
    if objects and name in objects:
        return objects[name]
    module, _, attribute = name.rpartition(":")
    if not (module and attribute):
        raise ValueError(f"Give MODULE:CLASS, such as my_file:MyClass, not {name!r}")
    found = module_of(name)
    if not callable(getattr(found, attribute, None)):
        own = [key for key, value in vars(found).items() if callable(value)]
        raise ValueError(f"{module} has no {attribute}. {suggestion(attribute, own)}")
    return getattr(found, attribute)


def name_for(value: object, objects: dict[str, Any], called: str | None = None) -> str:
    """A name for `value`, under which it is added to `objects`. Text is returned as it is."""
    if isinstance(value, str):
        return value
    inner = getattr(value, "func", value)  # of a partial
    module = getattr(inner, "__module__", "")
    called = called or getattr(inner, "__name__", type(inner).__name__).strip("<>")
    is_importable = getattr(sys.modules.get(module), called, None) is value
    name = f"{module}:{called}" if is_importable else _MAIN + called
    numbered = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(each for each in numbered if objects.setdefault(each, value) is value)


def short_name(name: str) -> str:
    return name.removeprefix(_MAIN)


def copy_of(env: gym.Env) -> gym.Env:
    """An env that shares nothing with `env`, not even the draws of a generator of its own."""
    layers = [*wrappers_of(env), env.unwrapped]
    fresh: dict[int, Any] = {}
    for name, value in itertools.chain(*(vars(layer).items() for layer in layers)):
        if isinstance(value, np.random.Generator) and name != "_np_random":
            fresh[id(value)] = np.random.default_rng()
        elif type(value) in (random.Random, np.random.RandomState):
            fresh[id(value)] = type(value)()
        elif inspect.isfunction(value):
            outer = inspect.getclosurevars(value)
            held = [*outer.nonlocals.values(), *outer.globals.values()]
            if any(each is layer for each in held for layer in layers):
                raise _cannot_copy(env, f"its function {name} would go on reading the original")
    try:
        copied = copy.deepcopy(env, fresh)
    except (TypeError, copy.Error) as error:
        raise _cannot_copy(env, str(error)) from None
    if isinstance(env.unwrapped, EzPickle):  # which is made again from its arguments
        for name, value in vars(env.unwrapped).items():
            is_plain = isinstance(value, int | float | str) and not name.startswith("_")
            if is_plain and getattr(copied.unwrapped, name, value) != value:
                raise _cannot_copy(env, f"a copy would lose the change to {name}")
    return copied


def _cannot_copy(env: gym.Env, reason: str) -> ValueError:
    return ValueError(
        f"Each run needs its own copy of {type(env.unwrapped).__name__}, but {reason}. "
        "Pass a function that makes the env instead"
    )
