"""What a model file holds, and how a model is built from it again."""

import contextlib
import functools
from importlib import metadata
from typing import TYPE_CHECKING, Any, TypeVar

from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.vec_env import unwrap_vec_normalize

import rlsuite_agents
from rlsuite_agents.core.settings import setting_names
from rlsuite_agents.files import archive
from rlsuite_agents.files.archive import PathOrFile
from rlsuite_agents.files.codec import first_missing, unstorable
from rlsuite_agents.loops.copies import EnvCopy

if TYPE_CHECKING:
    from rlsuite_agents.core.agent import Agent

SomeAgent = TypeVar("SomeAgent", bound="Agent")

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


@functools.cache
def versions() -> dict[str, str]:
    packages = ("gym-rlsuite", "gymnasium", "stable-baselines3", "numba", "numpy", "torch")
    return {package: metadata.version(package) for package in packages}


def save(model: "Agent", path: PathOrFile, exclude: set[str], include: set[str]) -> None:
    family = _family(type(model))
    left_out = {"device", *exclude} - include
    settings = {
        name: value for name, value in model._stored_settings().items() if name not in left_out
    }
    settings["policy"] = model.policy_class
    names = (_own_attributes(model) - exclude) | include
    attributes = {name: getattr(model, name) for name in sorted(names)}
    for name, value in attributes.items():
        if missing := unstorable(value):
            raise ValueError(
                f"The model's {name} holds {missing.description}, which a file cannot store. Use "
                "numbers, text, arrays and Python's own containers (for a defaultdict, a factory "
                f"such as partial(np.zeros, 4)), or leave it out: save(path, exclude=[{name!r}])"
            )
    contents = {
        "algorithm": type(model).__name__,
        "family": family.__name__,
        "versions": versions(),
        "env": {
            **_identity(model.env),
            "observation_space": model.observation_space,
            "action_space": model.action_space,
            "n_envs": model.n_envs,
        },
        "settings": {name: unstorable(value) or value for name, value in settings.items()},
        "attributes": attributes,
        "parameters": model.get_parameters(),
        "state": model._state(),
    }
    archive.write(path, "model", contents)


def read(path: PathOrFile) -> dict[str, Any]:
    saved = archive.read(path, "model")
    for field, kind in _FIELDS.items():
        if not isinstance(saved.get(field), kind):
            raise ValueError(f"{path} is damaged: it has no {field}")
    return saved


def rebuild(
    agent_class: type[SomeAgent],
    saved: dict[str, Any],
    env: Any,
    replacements: dict[str, Any],
    force_reset: bool,
) -> SomeAgent:
    if saved["algorithm"] != agent_class.__name__:
        raise ValueError(
            f"This file holds a {saved['algorithm']} model, not a {agent_class.__name__}: "
            f"use {saved['algorithm']}.load()"
        )
    try:
        settings = _settings(agent_class, saved["settings"], replacements)
        model = agent_class(env=None, _init_setup_model=False, **settings)
        _attach(model, saved["env"], env)
        model._setup_model()
        model.set_parameters(saved["parameters"], device=model.device)
        model._restore(saved["state"], force_reset)
    except _MISFITS as error:
        raise ValueError(f"The model file is damaged, or misfits its settings: {error}") from error
    for name, value in saved["attributes"].items():
        value = replacements.get(name, value)
        if first_missing(value) is None and not hasattr(_family(agent_class), name):
            setattr(model, name, value)
    return model


def _family(agent_class: type) -> type:
    """The nearest class of ours."""
    exported = (cls for cls in agent_class.__mro__ if vars(rlsuite_agents).get(cls.__name__) is cls)
    return next(exported, agent_class)


def _settings(
    agent_class: type, saved: dict[str, Any], replacements: dict[str, Any]
) -> dict[str, Any]:
    known = ("policy", *setting_names(agent_class))
    settings = saved | {name: replacements[name] for name in known if name in replacements}
    if "policy_class" in replacements:  # SB3's name for it
        settings["policy"] = replacements["policy_class"]
    for name, value in settings.items():
        if missing := first_missing(value):
            raise ValueError(
                f"The model's {name} holds {missing.description}, which a file cannot store. "
                f"Pass it again: load(path, custom_objects={{{name!r}: ...}})"
            )
    return settings


def _attach(model: "Agent", saved: dict[str, Any], env: Any) -> None:
    model.observation_space, model.action_space = saved["observation_space"], saved["action_space"]
    model.n_envs = saved["n_envs"]
    if env is not None:
        env = model._wrap_env(maybe_make_env(env, model.verbose), model.verbose)
        for space in ("observation_space", "action_space"):
            if getattr(env, space) != saved[space]:
                raise ValueError(
                    f"The env does not match the model: its {space} is {getattr(env, space)}, "
                    f"and the model's is {saved[space]}"
                )
        model.env, model.n_envs = env, env.num_envs
        model._vec_normalize_env = unwrap_vec_normalize(env)


def _identity(vec_env: Any) -> dict[str, Any]:
    """The env's id and a checksum of its rules, each None where it cannot be told."""
    identity: dict[str, Any] = {"id": None, "checksum": None}
    for env in getattr(vec_env and vec_env.unwrapped, "envs", [])[:1]:
        identity["id"] = env.unwrapped.spec and env.unwrapped.spec.id
        with contextlib.suppress(ValueError):
            identity["checksum"] = EnvCopy(env).checksum()
    return identity


def _own_attributes(model: "Agent") -> set[str]:
    """The public attributes that a user has added, such as a table of counts."""
    inherited = {*model._excluded_save_params(), *model.settings, *_INHERITED}
    inherited |= {*dir(_family(type(model))), *model._get_torch_save_params()[0]}
    return {name for name in vars(model) if not name.startswith("_") and name not in inherited}


_INHERITED = (
    *("action_noise", "action_space", "ep_info_buffer", "ep_success_buffer", "generators"),
    *("lr_schedule", "n_envs", "num_timesteps", "observation_space", "policy_class"),
    *("sde_sample_freq", "start_time", "use_sde"),
)
