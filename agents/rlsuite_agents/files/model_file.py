"""What a model file holds."""

import contextlib
import functools
import inspect
from collections.abc import Iterable, Iterator
from importlib import metadata
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from gym_rlsuite.stock import is_library, replaced_method
from gym_rlsuite.twins import inspect_env
from rlsuite_agents.core.settings import inherited_setting_names
from rlsuite_agents.files import aliases, archive
from rlsuite_agents.files.archive import PathOrFile
from rlsuite_agents.files.codec import Missing, first_missing, unstorable
from rlsuite_agents.loops.sub_envs import checksum

_FIELDS = {
    "algorithm": str,
    "family": str,
    "versions": dict,
    "env": dict,
    "settings": dict,
    "attributes": dict,
    "parameters": dict,
    "state": dict,
}
_MISFITS = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError)
_RULES = {"rule", "update"}
_SB3_ATTRIBUTES = {
    *("action_noise", "policy_class", "sde_sample_freq", "start_time", "use_sde"),
    *("use_sde_at_warmup", "_last_episode_starts", "_last_obs", "_last_original_obs", "_n_updates"),
    *("_current_progress_remaining", "_num_timesteps_at_start", "_stats_window_size"),
    *("_total_timesteps", "learning_rate"),
}


@functools.cache
def versions() -> dict[str, str]:
    packages = ("gym-rlsuite", "gymnasium", "stable-baselines3", "numba", "numpy", "torch")
    return {package: metadata.version(package) for package in packages}


def save(
    model: BaseAlgorithm,
    settings: dict[str, Any],
    state: dict[str, Any],
    left_out: set[str],
    path: PathOrFile,
    exclude: Iterable[str],
    include: Iterable[str],
) -> None:
    """`left_out` is what the model's class never saves, and `exclude` what the caller adds."""
    exclude, include = set(exclude), set(include)
    names = (users_names(model) - left_out - exclude) | include
    attributes = {name: getattr(model, name) for name in sorted(names - {"device"})}
    attributes = aliases.marked(attributes, model.policy)
    for name, value in attributes.items():
        if missing := unstorable(value):
            raise ValueError(
                f"The model's {name} holds {missing.description}, which a file cannot store. Use "
                "numbers, text, arrays and Python's own containers (for a defaultdict, a factory "
                f"such as partial(np.zeros, 4)), or leave it out: save(path, exclude=[{name!r}])"
            )
    for name in vars(model).keys() & _RULES - exclude:  # code, which `load` must be given again
        attributes[name] = Missing(f"a {type(getattr(model, name)).__name__} of your own")
    dropped = {"device", *exclude} - include
    settings = {name: value for name, value in settings.items() if name not in dropped}
    settings["policy"] = model.policy_class
    contents = {
        "algorithm": type(model).__name__,
        "family": family_of(type(model)).__name__,
        "has_own_predict": _acts_by_own_code(model),
        "versions": versions(),
        "env": {
            **_identity(model.env),
            "observation_space": model.observation_space,
            "action_space": model.action_space,
            "n_envs": model.n_envs,
        },
        "settings": {name: _storable(value) for name, value in settings.items()},
        "attributes": attributes,
        "parameters": model.get_parameters(),
        "state": state,
    }
    archive.write(path, "model", contents)


def _acts_by_own_code(model: BaseAlgorithm) -> bool:
    """Whether the class of ours that it extends would act otherwise, with the same weights."""
    layers = model.policy.modules() if family_of(type(model)) is not type(model) else ()
    has_hooks = any(each._forward_hooks or each._forward_pre_hooks for each in layers)
    return has_hooks or bool(replaced_method(model, ["predict"]))


def _storable(setting: object) -> object:
    """A dict such as `policy_kwargs` keeps those of its entries that a file can hold."""
    if type(setting) is dict and not unstorable(list(setting)):
        return {key: unstorable(each) or each for key, each in setting.items()}
    return unstorable(setting) or setting


def completed(saved: object, given: object) -> object:
    """`given` in place of `saved`. A dict that lacks some entries needs only those again."""
    if isinstance(saved, dict) and isinstance(given, dict) and first_missing(saved):
        return saved | given
    return given


def read(path: PathOrFile) -> dict[str, Any]:
    saved = archive.read(path, "model")
    for field, kind in _FIELDS.items():
        if not isinstance(saved.get(field), kind):
            raise ValueError(f"{path} is damaged: it has no {field}")
    return saved


@contextlib.contextmanager
def explaining_misfits() -> Iterator[None]:
    try:
        yield
    except _MISFITS as error:
        raise ValueError(f"The model file is damaged, or misfits its settings: {error}") from error


def settings_for(
    agent_class: type, saved: dict[str, Any], replacements: dict[str, Any]
) -> dict[str, Any]:
    if saved["algorithm"] != agent_class.__name__:
        raise ValueError(
            f"This file holds a {saved['algorithm']} model, not a {agent_class.__name__}: "
            f"use {saved['algorithm']}.load()"
        )
    known = ("policy", *inherited_setting_names(agent_class))
    if unknown := saved["settings"].keys() - known:
        raise TypeError(f"{agent_class.__name__} has no setting {min(unknown)!r}")
    settings = saved["settings"] | {
        name: completed(saved["settings"].get(name), replacements[name])
        for name in known
        if name in replacements
    }
    if "policy_class" in replacements:  # SB3's name for it
        settings["policy"] = replacements["policy_class"]
    for name, value in settings.items():
        require_whole(name, value)
    return settings


def require_whole(name: str, value: object) -> None:
    if missing := first_missing(value):
        raise ValueError(
            f"The model's {name} holds {missing.description}, which a file cannot store. "
            f"Pass it again: load(path, custom_objects={{{name!r}: ...}})"
        )


def attributes_for(
    agent_class: type, saved: dict[str, Any], replacements: dict[str, Any]
) -> dict[str, Any]:
    """The user's own. A file may not replace a method, nor anything else of ours."""
    values = {name: replacements.get(name, value) for name, value in saved["attributes"].items()}
    for name in values.keys() & _RULES:
        require_whole(name, values[name])
    ours = _our_names(agent_class) - _RULES
    return {
        name: each for name, each in values.items() if name not in ours and not first_missing(each)
    }


def users_names(model: BaseAlgorithm) -> set[str]:
    """Those of the attributes that a user or a subclass has added."""
    return vars(model).keys() - _our_names(type(model))


def family_of(agent_class: type) -> type:
    """The nearest class of ours."""
    return next(cls for cls in agent_class.__mro__ if cls.__module__.startswith("rlsuite_agents."))


def are_equal(first: Any, second: Any) -> bool:
    """Of two settings, which may hold arrays."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(are_equal(first[k], second[k]) for k in first)
    return first is second or np.array_equal(first, second)


@functools.cache
def _our_names(agent_class: type) -> set[str]:
    """Every attribute of ours is declared in the body of its class."""
    names = {*_SB3_ATTRIBUTES, *inherited_setting_names(agent_class)}
    for base in agent_class.__mro__:
        if is_library(base.__module__):
            names |= {*vars(base), *inspect.get_annotations(base)}
    return names - {"history"}  # ours is worked out, so one on the model is the user's


def _identity(vec_env: Any) -> dict[str, Any]:
    """The env's id and a checksum of its rules, each None where it cannot be told."""
    identity: dict[str, Any] = {"id": None, "checksum": None}
    for env in getattr(vec_env and vec_env.unwrapped, "envs", [])[:1]:
        identity["id"] = env.unwrapped.spec and env.unwrapped.spec.id
        identity["checksum"] = next(map(checksum, inspect_env(env).sub_envs), None)
    return identity
