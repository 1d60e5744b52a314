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

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.type_aliases import GymEnv

from rlsuite_agents.core.settings import refuse_unknown, setting_names
from rlsuite_agents.files.allowed import CLASSES
from rlsuite_agents.files.archive import LARGEST_MODEL, PathOrFile
from rlsuite_agents.files.codec import Missing, first_missing
from rlsuite_agents.files.model_file import completed

_PICKLED, _LARGEST_DATA = ":serialized:", 2**28
_UNREAD = Missing("a pickle")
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
    if "policy_kwargs" in given:
        saved = _setting("policy_kwargs", data.get("policy_kwargs"))
        settings["policy_kwargs"] = completed(saved, given.pop("policy_kwargs"))
    unread = sorted(name for name, value in settings.items() if first_missing(value))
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
    model.saw_normalized_observations = _was_normalized(data, model.observation_space)
    return model


def _was_normalized(data: dict[str, Any], space: spaces.Space) -> bool:
    """Whether the env's last observation lay in its space, but the one the model saw did not."""
    entries = [data.get(name) for name in ("_last_original_obs", "_last_obs")]
    if not (isinstance(space, spaces.Box) and all(entries)):
        return False
    with contextlib.suppress(ValueError):
        raw, seen = (_array_in(each, space) for each in entries)
        return all(map(space.contains, raw)) and not all(map(space.contains, seen))
    return False


def _array_in(entry: Any, space: spaces.Box) -> np.ndarray:
    """The observations in a pickled array: its longest run of bytes."""
    operations = pickletools.genops(base64.b64decode(entry[_PICKLED]))
    runs = [each for _, each, _ in operations if isinstance(each, bytes | bytearray)]
    dtype = np.float32 if "f4" in _constants(entry) else space.dtype  # as VecNormalize gives them
    return np.frombuffer(max(runs, key=len), dtype).reshape(-1, *space.shape).astype(space.dtype)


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
    """Its value, with `_UNREAD` for whatever only unpickling could tell."""
    if not (isinstance(entry, dict) and _PICKLED in entry):
        return entry
    if name == "train_freq":
        constants = _constants(entry)
        return next(each for each in constants if isinstance(each, int)), constants[-1]
    if name == "replay_buffer_class":
        module, cls, *_ = _constants(entry)
        if module == "stable_baselines3.common.buffers":  # SB3 fills that in by itself
            return None
        return CLASSES.get(cls, _UNREAD) if module.startswith("stable_baselines3.") else _UNREAD
    if name != "policy_kwargs":
        return _UNREAD
    # Beside the pickle of a dict, SB3 writes each entry as JSON or as its `str`.
    arguments = {key: value for key, value in entry.items() if not key.startswith(":")}
    for key, value in arguments.items():
        if isinstance(value, str):
            found = re.fullmatch(r"<class '((?:torch|stable_baselines3)\..*)\.(\w+)'>", value)
            arguments[key] = CLASSES.get(found[2], _UNREAD) if found else _UNREAD
    return arguments
