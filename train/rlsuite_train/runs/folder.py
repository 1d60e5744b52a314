"""A run's folder: its files' names, claiming a new one, and opening anybody's safely."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecTransposeImage

import rlsuite_agents
from rlsuite_agents.deep.building import Building
from rlsuite_agents.files import archive, model_file
from rlsuite_agents.files.codec import first_missing
from rlsuite_train.algorithms import ALGORITHMS
from rlsuite_train.environments import file_stem
from rlsuite_train.experiment import Experiment, checksum
from rlsuite_train.runs import own_state, stock

EXPERIMENT, MODEL, SUMMARY = "experiment.json", "model.zip", "summary.json"
RUN_FORMAT = 2
_LARGEST_DESCRIPTION = 2**24


class Run(NamedTuple):
    experiment: Experiment
    model: BaseAlgorithm


def is_run(folder: Path) -> bool:
    return (folder / EXPERIMENT).is_file()


def open_run(
    folder: str | Path, env: str | None = None, env_args: Mapping[str, Any] | None = None
) -> Run:
    """The experiment and the model in a folder, running no code from it.

    `env` and `env_args` override the saved ones. Only they may name a module or a path.
    """
    experiment = read_experiment(Path(folder), env, env_args)
    if not (path := Path(folder, MODEL)).is_file():
        raise ValueError(f"{folder} has no {MODEL}. `rlsuite train --resume` finishes a run")
    bare = experiment.replace(tabulate=False).make_env()
    if experiment.algo not in ALGORITHMS or experiment.algorithm.is_ours:
        model = _load_without_code(experiment, path)
        check_spaces(model, bare)
        return Run(experiment, model)
    no_replay = {"buffer_size": 1} if "buffer_size" in experiment.algorithm.setting_names() else {}
    quiet = {"verbose": 0, "tensorboard_log": None, "device": "cpu"}
    for_playing = experiment.replace(settings=experiment.settings | no_replay | quiet)
    with Building(0):  # it refuses a network too large to make
        return Run(experiment, load_model(for_playing, path, bare))


def _load_without_code(experiment: Experiment, path: Path) -> Any:
    """A user's subclass opens as the class of ours that it extends."""
    if experiment.algo in ALGORITHMS:
        return experiment.algorithm.maker.load(path)
    try:
        return load_as_it_plays(path)
    except ValueError as error:
        raise ValueError(
            f"The run's agent is {experiment.algo!r:.100}, and importing it could run other code. "
            f"If you trust it, open {path} in Python with that class's load(). ({error})"
        ) from None


def load_as_it_plays(path: Path) -> BaseAlgorithm:
    """A model file, unless its policy lies in code that the file does not hold."""
    if (saved := model_file.read(path)).get("has_own_predict"):
        raise ValueError(
            f"{saved['algorithm']!r:.60} has a hook or a predict of its own, which a file "
            "cannot hold. Save the action that it takes in each state, with np.save"
        )
    return rlsuite_agents.load(path, device="cpu")


def check_spaces(model: BaseAlgorithm, env: gym.Env) -> None:
    observations = env.observation_space
    if is_image_space(observations):  # a model sees its channels first
        observations = VecTransposeImage.transpose_space(observations)  # type: ignore[arg-type]
    fits = model.observation_space in (observations, env.observation_space)
    if not (fits and model.action_space == env.action_space):
        raise ValueError(
            f"The model was built for {model.observation_space} and {model.action_space}, but the "
            f"env has {env.observation_space} and {env.action_space}"
        )


def read_experiment(
    folder: Path,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    *,
    as_saved: bool = False,
) -> Experiment:
    """The experiment of a run's folder, with `env` and `env_args` as in `open_run`.

    :param as_saved: refuse an edited file, and an `env` or `env_args` other than the saved ones.
    """
    if not is_run(folder):
        raise ValueError(f"{folder} is no run of `rlsuite train`: it has no {EXPERIMENT}")
    saved = read_description(folder / EXPERIMENT, RUN_FORMAT, _LARGEST_DESCRIPTION)
    if as_saved and (saved["format"] > 1 or "checksum" in saved):
        contents = {key: saved[key] for key in saved.keys() - {"format", "checksum"}}
        if saved.get("checksum") != checksum(contents):
            raise edited_error(folder)
    experiment = Experiment.from_json(saved, env, env_args)
    if as_saved and (experiment.env, experiment.env_args) != (saved["env"], saved["env_args"]):
        raise ValueError(f"The run in {folder} was begun on another env, or with other arguments")
    return experiment


def read_description(path: Path, newest_format: int, largest: int = -1) -> dict[str, Any]:
    """The JSON file that describes a run or a sweep. One that names no format has the first."""
    with path.open("rb") as file:
        try:
            saved = {"format": 1} | json.loads(file.read(largest))
            is_newer = saved["format"] > newest_format
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(f"{path} is damaged or too large: {error}") from None
    if is_newer:
        raise ValueError(
            f"{path} has format version {saved['format']}, newer than this release's "
            f"{newest_format}: upgrade gym-rlsuite"
        )
    return saved


def edited_error(folder: Path, what: str = "") -> ValueError:
    return ValueError(
        f"{folder / EXPERIMENT} was changed after the run began{what}, and --resume finishes a "
        "run only as it was begun. Undo the change, or start a new run"
    )


def saved_facts(experiment: Experiment, path: Path) -> dict[str, Any]:
    """The `settings`, `steps` and `planned_steps` that a model file records."""
    if experiment.algorithm.is_stock:
        return stock.saved_facts(path)
    saved = archive.read(path, "model")
    try:
        steps = {name: int(saved["state"][name]) for name in ("steps", "planned_steps")}
        return steps | {"settings": dict(saved["settings"])}
    except (LookupError, TypeError) as error:
        raise ValueError(f"{path} is damaged: it has no {error}") from None


def save_model(experiment: Experiment, model: BaseAlgorithm, path: Path) -> None:
    if experiment.algorithm.is_stock:
        stock.save_model(model, path)
    else:
        model.save(path, exclude=own_state.left_out(model))


def load_model(experiment: Experiment, path: Path, env: gym.Env) -> BaseAlgorithm:
    """The saved model, on `env`."""
    if not experiment.algorithm.is_stock:
        device, lacking = experiment.settings.get("device", "auto"), _lacking(experiment, path)
        return experiment.algorithm.maker.load(path, env, device, lacking)
    model = experiment.make_model(env)
    stock.load_weights(model, path)
    return model


def _lacking(experiment: Experiment, path: Path) -> dict[str, Any]:
    """What the file could not hold of a subclass's settings, from a model that is made anew."""
    saved = model_file.read(path)
    names = [
        n for n, each in (saved["settings"] | saved["attributes"]).items() if first_missing(each)
    ]
    made = experiment.make_model() if names else None
    return {name: getattr(made, "policy_class" if name == "policy" else name) for name in names}


def description_of(experiment: Experiment) -> dict[str, Any]:
    return experiment.to_json() | {"format": RUN_FORMAT, "checksum": experiment.checksum()}


def write_json(path: Path, contents: dict[str, Any]) -> None:
    with archive.atomic_file(path) as file:
        file.write(_json_bytes(contents))


@contextlib.contextmanager
def new_run(experiment: Experiment, out: Path | None) -> Iterator[Path]:
    """Claim `out`, or the next free name under runs/.

    The folder is removed if an error, such as a bad setting, comes before anything is saved in it.
    """
    stem = f"{file_stem(experiment.env)}_{file_stem(experiment.algo)}"
    numbered = (Path("runs", f"{stem}_{number}") for number in itertools.count(1))
    for folder in numbered if out is None else [out]:
        made = [each for each in (folder, *folder.parents) if not each.exists()]
        if _claim(folder, experiment):
            break
    else:
        advice = ", or finish that run with --resume" * (is_run(folder) and not is_finished(folder))
        raise ValueError(f"{out} already exists and is not empty: choose another --out{advice}")
    try:
        yield folder
    except BaseException:
        if [each.name for each in folder.glob("[!.]*")] == [EXPERIMENT]:
            (folder / EXPERIMENT).unlink()
            with contextlib.suppress(OSError):  # another run may have moved in beside it
                for each in made:
                    each.rmdir()
        raise


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Refuse to train in a folder that another process is training in."""
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"Another process is still training in {folder}") from None
    try:
        yield
    finally:
        lock.release()
        (folder / ".lock").unlink(missing_ok=True)


def is_finished(folder: Path) -> bool:
    return (folder / SUMMARY).exists()


def _claim(folder: Path, experiment: Experiment) -> bool:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        return False
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError), (folder / EXPERIMENT).open("xb") as file:
        file.write(_json_bytes(description_of(experiment)))
        return True
    return False


def _json_bytes(contents: dict[str, Any]) -> bytes:
    return (json.dumps(contents, indent=2) + "\n").encode()
