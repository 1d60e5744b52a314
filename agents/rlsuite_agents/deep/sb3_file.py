"""A file of SB3's DQN, read without unpickling: its tensors, and the settings given as text."""

import base64
import contextlib
import json
import pickle
import pickletools
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.type_aliases import GymEnv

from rlsuite_agents.core.settings import refuse_unknown, setting_names
from rlsuite_agents.files.allowed import CLASSES
from rlsuite_agents.files.archive import LARGEST_MODEL, PathOrFile

_PICKLED, _LARGEST_DATA = ":serialized:", 2**28
COUNTERS = (
    "num_timesteps",
    "_total_timesteps",
    "_episode_num",
    "_n_updates",
    "_n_calls",
    "exploration_rate",
)


def is_dqn(path: PathOrFile) -> bool:
    try:
        with _opened(path) as members:
            is_stock = "_stable_baselines3_version" in members.namelist()
            data = read_data(members) if is_stock else {}
            return (
                "target_update_interval" in data
                and "exploration_rate" in data
                and "n_quantiles" not in data
            )
    except (OSError, LookupError, ValueError, zipfile.BadZipFile):
        return False  # the reader of our own files says what is wrong with it


def read_parameters(path: PathOrFile) -> dict[str, Any]:
    with _opened(path) as members:
        if sum(each.file_size for each in members.infolist()) > LARGEST_MODEL:
            raise ValueError(f"{path} unpacks to more than {LARGEST_MODEL:,} bytes")
    try:
        return load_from_zip_file(path, load_data=False, device="cpu")[1]
    except pickle.UnpicklingError:
        raise ValueError(f"{path} holds more than plain weights, so it was not opened") from None


def load(
    agent_class: Any,
    path: PathOrFile,
    env: GymEnv | str | None,
    device: torch.device | str,
    custom_objects: dict[str, Any],
    keywords: dict[str, Any],
) -> Any:
    refuse_unknown(agent_class, keywords)
    if env is None:
        raise ValueError(f"SB3 pickled the spaces in {path}, so it needs the env: load(path, env)")
    with _opened(path) as members:
        data = read_data(members)
    names, given = set(setting_names(agent_class)), custom_objects | keywords
    data["stats_window_size"] = data.get("_stats_window_size", 100)
    settings = {name: _setting(name, data[name]) for name in names & data.keys() - given.keys()}
    unread = sorted(name for name, value in settings.items() if value is _PICKLED)
    policy = given.get("policy_class") or _policy(data["policy_class"])
    for name in {*unread, "policy_class" * (policy is None)} & {"policy_kwargs", "policy_class"}:
        raise ValueError(
            f"SB3 pickled the {name} in {path}, which the weights make no sense without. Pass it "
            f"again: load(path, env, custom_objects={{{name!r}: ...}})"
        )
    if unread:
        warnings.warn(
            f"SB3 pickled these settings in {path}, so they take their defaults: "
            f"{', '.join(unread)}. To train on, pass them to load() as keywords",
            stacklevel=3,
        )
    settings = {name: value for name, value in settings.items() if name not in unread}
    settings |= {name: value for name, value in given.items() if name in names}
    model = agent_class(policy, env, **settings | {"device": device})
    try:
        model.set_parameters(read_parameters(path))
    except RuntimeError as error:
        raise ValueError(f"The weights in {path} do not fit this env or agent: {error}") from error
    for name in COUNTERS:
        setattr(model, name, data.get(name, 0))
    return model


@contextlib.contextmanager
def _opened(path: PathOrFile) -> Iterator[zipfile.ZipFile]:
    if isinstance(path, str | Path) and not Path(path).is_file():
        path = f"{path}.zip"
    with zipfile.ZipFile(path) as members:
        yield members


def read_data(members: zipfile.ZipFile) -> dict[str, Any]:
    """The JSON in any SB3 model's file. Numbers stand as they are, and pickles stay text."""
    with members.open("data") as member:
        return json.loads(member.read(_LARGEST_DATA))


def _constants(entry: dict[str, str]) -> list[Any]:
    """The numbers and names in a pickle, which is only taken apart and never run."""
    operations = pickletools.genops(base64.b64decode(entry[_PICKLED]))
    return [argument for code, argument, _ in operations if re.search("INT|UNICODE", code.name)]


def _policy(entry: dict[str, str]) -> str | None:
    module, name, *_ = [*_constants(entry), "", ""]
    is_stock = module == "stable_baselines3.dqn.policies"
    return {"DQNPolicy": "MlpPolicy"}.get(name, name) if is_stock else None


def _setting(name: str, entry: Any) -> Any:
    """Its value, or `_PICKLED` if only unpickling could tell."""
    if not (isinstance(entry, dict) and _PICKLED in entry):
        return entry
    if name == "train_freq":
        constants = _constants(entry)
        return next(each for each in constants if isinstance(each, int)), constants[-1]
    if name == "replay_buffer_class":
        module, cls, *_ = _constants(entry)
        if module == "stable_baselines3.common.buffers":  # SB3 fills that in by itself
            return None
        return CLASSES.get(cls, _PICKLED) if module.startswith("stable_baselines3.") else _PICKLED
    if name != "policy_kwargs":
        return _PICKLED
    # Beside the pickle of a dict, SB3 writes each entry as JSON or as its `str`.
    arguments = {key: value for key, value in entry.items() if not key.startswith(":")}
    for key, value in arguments.items():
        if isinstance(value, str):
            found = re.fullmatch(r"<class '((?:torch|stable_baselines3)\..*)\.(\w+)'>", value)
            if not found or found[2] not in CLASSES:
                return _PICKLED
            arguments[key] = CLASSES[found[2]]
    return arguments
