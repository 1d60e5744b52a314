"""All that a stopped run needs to go on, as a folder that appears whole or not at all."""

import shutil
from pathlib import Path
from typing import Any

from rlsuite_agents.files import archive
from rlsuite_train.experiment import Experiment
from rlsuite_train.runs import stock
from rlsuite_train.runs.folder import MODEL, load_model, save_model

_BUFFER, _RECORD = "replay_buffer.zip", "record.zip"


def save_checkpoint(
    folder: Path, experiment: Experiment, model: Any, record: dict[str, Any]
) -> None:
    """Replace the last checkpoint, and the model that `rlsuite play` would show."""
    draft, done = folder / "checkpoint-draft", folder / f"checkpoint-{model.num_timesteps}"
    if done.exists():
        return
    draft.mkdir(exist_ok=True)
    try:
        save_model(experiment, model, draft / MODEL)
        if _has_buffer(model):
            save = (
                stock.save_buffer
                if experiment.algorithm.is_stock
                else type(model).save_replay_buffer
            )
            save(model, draft / _BUFFER)
        archive.write(draft / _RECORD, "checkpoint", record | {"steps": model.num_timesteps})
        with (draft / MODEL).open("rb") as source, archive.atomic_file(folder / MODEL) as copy:
            shutil.copyfileobj(source, copy)
        draft.rename(done)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    remove_checkpoints(folder, but=done)


def load_checkpoint(folder: Path, experiment: Experiment) -> tuple[Any, dict[str, Any]] | None:
    """The model, ready to go on, and its record. None if the run never got that far."""
    by_step = {int(path.name.partition("-")[2]): path for path in _checkpoints(folder)}
    if not by_step:
        return None
    newest = by_step[max(by_step)]
    record = archive.read(newest / _RECORD, "checkpoint")
    model: Any = load_model(experiment, newest / MODEL, experiment.make_training_env())
    model.num_timesteps = record["steps"]
    if _has_buffer(model):
        load = (
            stock.load_buffer if experiment.algorithm.is_stock else type(model).load_replay_buffer
        )
        load(model, newest / _BUFFER)
    return model, record


def remove_checkpoints(folder: Path, but: Path | None = None) -> None:
    for path in {*_checkpoints(folder), *folder.glob("checkpoint-draft")} - {but}:
        shutil.rmtree(path)


def _checkpoints(folder: Path) -> list[Path]:
    return [each for each in folder.glob("checkpoint-*") if each.name.partition("-")[2].isdecimal()]


def _has_buffer(model: Any) -> bool:
    return getattr(model, "replay_buffer", None) is not None
