"""The presets as RL Zoo's hyperparameter files, so that each setting is written once."""

import functools
import importlib.resources
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gymnasium as gym
import yaml

from gym_rlsuite.registry import ENV_IDS
from rlsuite_agents.files.allowed import CLASSES
from rlsuite_agents.probes.agents import policy_name
from rlsuite_train.algorithms import algorithm
from rlsuite_train.environments import COMPILED_GYMNASIUM_IDS, count_states
from rlsuite_train.presets import preset_for

KNOWN_IDS = (*ENV_IDS, *COMPILED_GYMNASIUM_IDS)
STANDS_IN_FOR = {"per-ddqn": "dqn"}


def write_hyperparameters(algo: str, folder: Path, env_ids: Iterable[str] = KNOWN_IDS) -> Path:
    """An entry for each id and each env with a preset, and a default for all others."""
    entries = {"default": _entry(algo, "", 0, gym.spaces.Discrete(1))}
    for name, theirs in _zoos_own(algo).items():
        has_preset = preset_for(algo, name) != preset_for(algo, "")
        entries[name] = _entry(algo, name, 0, gym.spaces.Discrete(1)) if has_preset else theirs
    entries |= {env_id: _entry(algo, env_id, *_states_and_space(env_id)) for env_id in env_ids}
    folder.mkdir(parents=True, exist_ok=True)
    with (path := folder / f"{algo}.yml").open("x", encoding="utf-8") as file:
        yaml.safe_dump(entries, file, sort_keys=False)
    return path


def _zoos_own(algo: str) -> dict[str, Any]:
    """The zoo's tuned settings for the algorithm that this one can stand in for, Atari's too."""
    if algo not in STANDS_IN_FOR:
        return {}
    path = importlib.resources.files("rl_zoo3") / "hyperparams" / f"{STANDS_IN_FOR[algo]}.yml"
    entries = yaml.safe_load(path.read_text("utf-8"))
    return {name: entry for name, entry in entries.items() if name != "default"}


@functools.cache
def _states_and_space(env_id: str) -> tuple[int, gym.Space]:
    env = gym.make(env_id)
    return count_states(env), env.observation_space


def _entry(algo: str, env_id: str, n_states: int, space: gym.Space) -> dict[str, Any]:
    # A preset's wrappers and callbacks stay out: the zoo would wrap its evaluation env too, and
    # has no env to give a callback.
    preset = preset_for(algo, env_id, n_states)
    entry = {"policy": policy_name(algorithm(algo).maker, space), "n_timesteps": preset.steps}
    entry |= preset.settings
    if entry.get("learning_rate", 0) is None:  # the zoo refuses it, and it is the default
        del entry["learning_rate"]
    if "policy_kwargs" in entry:
        entry["policy_kwargs"] = _as_code(preset.settings["policy_kwargs"])
    return entry


def _as_code(keywords: dict[str, Any]) -> str:
    """The zoo evaluates it, which is the only way to give it the classes that a preset names."""
    parts = []
    for key, value in keywords.items():
        code = repr(value)
        if isinstance(value, str) and (cls := CLASSES.get(value)):
            code = f"importlib.import_module({cls.__module__!r}).{cls.__name__}"
        parts.append(f"{key}={code}")
    return f"dict({', '.join(parts)})"
