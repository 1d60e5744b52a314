"""The files of Stable-Baselines3's and sb3-contrib's own algorithms, without unpickling."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file

from rlsuite_agents.deep.sb3_file import COUNTERS, read_data
from rlsuite_agents.files import archive
from rlsuite_train.episodes import SET_PROGRESS


def save_model(model: BaseAlgorithm, path: Path) -> None:
    """SB3's own format, so that its `load` opens it too."""
    # torch would report a full disk as a RuntimeError
    model.save(contents := io.BytesIO(), exclude=[SET_PROGRESS])
    with archive.atomic_file(path) as file:
        file.write(contents.getbuffer())


def saved_facts(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as members:
            data = read_data(members)
        steps = {"steps": int(data["num_timesteps"]), "planned_steps": data["_total_timesteps"]}
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    return steps | {"settings": data}


def load_weights(model: BaseAlgorithm, path: Path) -> None:
    """Fill a newly built model from the file's tensors. Its pickled part is never read."""
    try:
        with zipfile.ZipFile(path) as members:
            if sum(each.file_size for each in members.infolist()) > archive.LARGEST_MODEL:
                raise ValueError(f"it unpacks to more than {archive.LARGEST_MODEL:,} bytes")
            data = read_data(members)
        vars(model).update({name: data[name] for name in COUNTERS if name in data})
        _, parameters, variables = load_from_zip_file(path, load_data=False, device=model.device)
        model.set_parameters(parameters, device=model.device)
        for name in model._get_torch_save_params()[1]:  # such as SAC's entropy coefficient
            getattr(model, name).data.copy_((variables or {})[name].data)
    except pickle.UnpicklingError:
        raise ValueError(f"{path} holds more than plain weights, so it was not opened") from None
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged, or misfits the run's settings: {error}") from error


_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, RuntimeError),
    *(ValueError, LookupError, TypeError, AttributeError),
)


def save_buffer(model: Any, path: Path) -> None:
    buffer = model.replay_buffer
    arrays = {name: array[: buffer.size()] for name, array in _arrays_of(buffer).items()}
    archive.write(path, "buffer", {"arrays": arrays, "pos": buffer.pos, "full": buffer.full})


def load_buffer(model: Any, path: Path) -> None:
    buffer, arrays = model.replay_buffer, _arrays_of(model.replay_buffer)
    largest = archive.LARGEST_MODEL + sum(array.nbytes for array in arrays.values())
    saved = archive.read(path, "buffer", largest=largest)
    buffer.pos, buffer.full = saved["pos"], saved["full"]
    for name, array in arrays.items():
        array[: buffer.size()] = saved["arrays"][name]
    # The episode in progress is lost, so the next one must not be read as its continuation.
    buffer.timeouts[buffer.pos - 1] = np.maximum(
        buffer.timeouts[buffer.pos - 1], 1 - buffer.dones[buffer.pos - 1]
    )
    buffer.dones[buffer.pos - 1] = 1


def _arrays_of(buffer: Any) -> dict[str, np.ndarray]:
    arrays = {}
    for name, value in vars(buffer).items():
        for key, part in value.items() if isinstance(value, dict) else [("", value)]:
            if isinstance(part, np.ndarray):
                arrays[f"{name}/{key}"] = part
    return arrays
