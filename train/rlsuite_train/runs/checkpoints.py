"""All that a stopped run needs to go on, as a folder that appears whole or not at all."""

import shutil
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from rlsuite_agents.files import archive
from rlsuite_train.experiment import Experiment
from rlsuite_train.runs import stock
from rlsuite_train.runs.folder import MODEL, edited_error, load_model, save_model, saved_facts

_BUFFER, _RECORD = "replay_buffer.zip", "record.zip"


def save_checkpoint(
    folder: Path, experiment: Experiment, model: Any, record: dict[str, Any]
) -> None:
    """Write a checkpoint, and then remove the one before."""
    draft, done = folder / "checkpoint-draft", folder / f"checkpoint-{model.num_timesteps}"
    if done.exists():
        return
    draft.mkdir(exist_ok=True)
    try:
        save_model(experiment, model, draft / MODEL)
        if _has_buffer(model) and experiment.algorithm.is_stock:
            stock.save_buffer(model, draft / _BUFFER)
        elif _has_buffer(model):
            model.save_replay_buffer(draft / _BUFFER)
        place = {"steps": model.num_timesteps, "experiment": experiment.checksum()}
        archive.write(draft / _RECORD, "checkpoint", record | place)
        draft.rename(done)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    remove_checkpoints(folder, but=done)


def load_checkpoint(folder: Path, experiment: Experiment) -> tuple[Any, dict[str, Any]] | None:
    """The model, ready to go on, and its record. None if the run never got that far."""
    if not (by_step := _checkpoints(folder)):
        return None
    newest = by_step[max(by_step)]
    record = archive.read(newest / _RECORD, "checkpoint")
    if "experiment" not in record:
        _check_against_model(folder, experiment, newest / MODEL)
    elif record["experiment"] != experiment.checksum():
        raise edited_error(folder)
    model: Any = load_model(experiment, newest / MODEL, experiment.make_training_env())
    model.num_timesteps = record["steps"]
    if _has_buffer(model) and experiment.algorithm.is_stock:
        stock.load_buffer(model, newest / _BUFFER)
    elif _has_buffer(model):
        model.load_replay_buffer(newest / _BUFFER)
    return model, record


def checkpoint_step(folder: Path) -> int:
    """The step from which `--resume` would go on."""
    return max(_checkpoints(folder), default=0)


def remove_checkpoints(folder: Path, but: Path | None = None) -> None:
    for path in {*_checkpoints(folder).values(), *folder.glob("checkpoint-draft")} - {but}:
        shutil.rmtree(path, ignore_errors=True)  # one that is held open only takes up room


def _checkpoints(folder: Path) -> dict[int, Path]:
    found = {path.name.partition("-")[2]: path for path in folder.glob("checkpoint-*")}
    return {int(step): path for step, path in found.items() if step.isdecimal()}


def _check_against_model(folder: Path, experiment: Experiment, path: Path) -> None:
    """A run of format 1 has no checksums, so only its model can show an edit."""
    saved = saved_facts(experiment, path)
    begun = saved["settings"] | {"steps": saved["planned_steps"]}
    now = experiment.settings | {"steps": experiment.steps, "seed": experiment.seed}
    if experiment.training_callbacks:  # they may have lowered it
        now.pop("learning_rate", None)
    for name in now.keys() & begun.keys():
        are_numbers = all(isinstance(each[name], int | float) for each in (begun, now))
        if are_numbers and begun[name] != now[name]:
            raise edited_error(folder, f" ({name} was {begun[name]})")


def _has_buffer(model: BaseAlgorithm) -> bool:
    return getattr(model, "replay_buffer", None) is not None
