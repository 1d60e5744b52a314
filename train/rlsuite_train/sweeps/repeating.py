"""The command, or else the Python call, that makes a comparison again."""

import dataclasses
import functools
import shlex
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlsuite_train.algorithms import name_of
from rlsuite_train.context import Context
from rlsuite_train.options import option_text, pair_options
from rlsuite_train.sweeps.plan import Contender, contenders_of, label_of

_NO_BEARING = ("jobs", "scheduler", "out", "progress")
_NUMBERS = ("seeds", "first_seed", "steps", "episodes", "points", "gamma", "level")
_OPTIONS = {"env", "algos", "grid", "settings", "env_args", "wrappers", "tabulate", "preset"}


def repeat_of(asked: Mapping[str, Any]) -> str:
    """The command or call for `asked`, the arguments that `compare` was given."""
    asked = {
        key: _plain(value)
        for key, value in asked.items()
        if key not in _NO_BEARING and not (value is None or _plain(value) in ({}, []))
    }
    return _command(asked) or _call(asked)


def _command(asked: Mapping[str, Any]) -> str | None:
    envs = asked["env"] if isinstance(asked["env"], list) else [asked["env"]]
    contenders = contenders_of(asked["algos"], context := Context())
    wrappers = asked.get("wrappers", [])
    if context.objects or asked.keys() - _OPTIONS - set(_NUMBERS):
        return None
    if not all(isinstance(each, str) for each in (*envs, *wrappers)):
        return None
    lines = [["rlsuite", "compare", *envs, *pair_options("--env-arg", asked.get("env_args", {}))]]
    lines[0] += [word for each in wrappers for word in ("--wrapper", each)]
    for label, each in contenders.items():
        if each.wrappers or each.callbacks or not each.preset or "=" in label:
            return None
        named = each.algo if label == label_of(each.algo) else f"{label}={each.algo}"
        lines.append(["--algo", named, *_choices(f"{label}:", each.settings, each.grid)])
    lines.append(_choices("", asked.get("settings", {}), asked.get("grid", {})))
    last = [f"--{key.replace('_', '-')} {asked[key]}".split() for key in _NUMBERS if key in asked]
    last += [
        ["--tabulate"] * bool(asked.get("tabulate")),
        ["--no-preset"] * (not asked.get("preset", 1)),
    ]
    lines.append([word for words in last for word in words])
    return " \\\n    ".join(map(shlex.join, filter(None, lines)))


def _choices(owner: str, settings: Mapping[str, Any], grid: Mapping[str, Any]) -> list[str]:
    words = pair_options("--set", {owner + key: _plain(each) for key, each in settings.items()})
    for key, values in grid.items():
        words += ["--grid", f"{owner}{key}={','.join(map(option_text, _plain(values)))}"]
    return words


def _call(asked: Mapping[str, Any]) -> str:
    arguments = [
        _source(value) if key in ("env", "algos") else f"{key}={_source(value)}"
        for key, value in asked.items()
    ]
    return "compare(\n" + textwrap.indent(",\n".join(arguments), "    ") + ",\n)"


def _plain(value: object) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


def _source(value: object) -> str:
    """The value as Python source. A user's own object goes by its name."""
    match value := _plain(value):
        case dict():
            return "{" + ", ".join(f"{key!r}: {_source(each)}" for key, each in value.items()) + "}"
        case list():
            return "[" + ", ".join(map(_source, value)) + "]"
        case Contender():
            blank, names = Contender(None), [each.name for each in dataclasses.fields(value)][1:]
            own = [
                name
                for name in names
                if _source(getattr(value, name)) != _source(getattr(blank, name))
            ]
            return _called("Contender", [value.algo], {name: getattr(value, name) for name in own})
        case functools.partial():
            return _called("partial", [value.func, *value.args], value.keywords)
        case gym.Env():
            return f"your_{type(value.unwrapped).__name__}"
    if callable(value):
        name = getattr(value, "__name__", type(value).__name__)
        return repr(name_of(value)) if name_of(value) else name.replace("<lambda>", "your_lambda")
    return repr(value)


def _called(name: str, values: list[Any], keywords: Mapping[str, Any]) -> str:
    named = [f"{key}={_source(each)}" for key, each in keywords.items()]
    return f"{name}({', '.join([*map(_source, values), *named])})"
