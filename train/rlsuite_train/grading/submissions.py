"""Opening a run, a model file or a table, and settling which env it is graded on."""

import contextlib
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from gym_rlsuite import tabulate
from gym_rlsuite.twins import inspect_env
from rlsuite_agents.files import archive, model_file
from rlsuite_agents.loops import sub_envs
from rlsuite_train.context import Context
from rlsuite_train.environments import chosen_env, with_files_embedded
from rlsuite_train.grading import table_grade
from rlsuite_train.grading.formats import PICKLE_ADVICE, SUFFIXES
from rlsuite_train.grading.layout import Layout, layout_of
from rlsuite_train.grading.tables import Kind, Table, read_table
from rlsuite_train.runs.folder import (
    MODEL,
    check_spaces,
    is_run,
    load_as_it_plays,
    open_run,
    read_experiment,
)

_WHAT_IS_GRADED = f"Only runs, model files (.zip) and tables ({', '.join(SUFFIXES)}) are graded"
_OTHER = "It was trained on another env, or with other arguments."
_UNSURE = (
    "The file does not show its env's arguments or wrappers, so the defaults are used. See "
    "--env-arg and --wrapper."
)


class GradingOptions(NamedTuple):
    """As `rlsuite evaluate` was given them."""

    env_args: Mapping[str, Any]
    gamma: float | None
    kind: Kind | None
    masked: bool
    episodes: int | None
    tabulate: bool


class Assignment:
    """The env that submissions are graded on, and how."""

    def __init__(self, env_id: str, env_args: Mapping[str, Any], options: GradingOptions) -> None:
        self.env_id, self.env_args, self.options = env_id, dict(env_args), options
        self.scorer = Context().scorer(env_id, env_args, options.tabulate)
        self.env = self.scorer.env

    @functools.cached_property
    def layout(self) -> Layout:
        return layout_of(self.env, self.full_name)

    @functools.cached_property
    def optimal_values(self) -> dict[float, np.ndarray]:
        return table_grade.optimal_values(self.env, self.options.gamma)

    @functools.cached_property
    def table_checksum(self) -> int | None:
        """That of a model which was trained on `tabulate(env)`, if the env has such a table."""
        if self.scorer.task is not None:
            with contextlib.suppress(ValueError):
                return sub_envs.checksum(inspect_env(tabulate(self.env)).sub_envs[0])
        return None

    def gamma_for(self, policy: object) -> float:
        """The discount of a policy's grade. A table has none of its own."""
        if self.options.gamma is not None:
            return self.options.gamma
        if not hasattr(policy, "gamma") and self.scorer.never_ends:
            raise ValueError(
                f"{self.env_id} never ends, so give the discount to grade at, such as --gamma 0.9"
            )
        return self.scorer.gamma_for(policy)

    @property
    def full_name(self) -> str:
        """The env's name for an error. A forgotten argument often explains a misfit."""
        return f"{self}," if self.env_args else f"{self}, given no --env-arg,"

    def check_fits(self, model: BaseAlgorithm) -> None:
        try:
            check_spaces(model, self.env)
        except ValueError as error:
            raise ValueError(f"{self.full_name} does not fit the model. {error}") from None

    def __str__(self) -> str:
        return ", ".join([self.env_id, *(f"{k}={v!s:.40}" for k, v in self.env_args.items())])


class Submission(NamedTuple):
    policy: Any  # a model or an array by row; None for a value function
    reading: str  # what the file was taken for
    assignment: Assignment
    note: str = ""
    table: Table | None = None


def open_submission(
    path: Path, assignment: Assignment | None, options: GradingOptions
) -> Submission:
    """Without an `assignment`, the file names the env, and `options.env_args` override its own."""
    if is_run(path):
        return _open_run(path, assignment, options)
    if not path.is_file():
        raise ValueError("This is neither a file nor a run's folder")
    if path.name == MODEL and is_run(path.parent):
        return _open_run(path.parent, assignment, options)
    if is_model(path):
        return _open_model(path, assignment, options)
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(why_not_graded(path))
    if assignment is None:
        raise ValueError("A table does not say what env it is for: give --env ID")
    table = read_table(path, assignment.layout, options.kind)
    if table.kind == "values":
        return Submission(None, "state values", assignment, table.note, table)
    allowed = table_grade.allowed_actions(assignment.env) if options.masked else None
    played = "first best" if allowed is None else "first best allowed one"
    reading = (
        f"Q-values, of which the {played} is played" if table.kind == "q-values" else table.kind
    )
    return Submission(table.policy(allowed), reading, assignment, table.note, table)


def is_model(path: Path) -> bool:
    return path.suffix.lower() == ".zip" or archive.is_ours(path)


def why_not_graded(path: Path) -> str:
    is_pickle = path.suffix.lower() in (".pkl", ".pickle", ".p", ".joblib", ".pt", ".pth")
    return PICKLE_ADVICE if is_pickle else _WHAT_IS_GRADED


def _open_run(folder: Path, assignment: Assignment | None, options: GradingOptions) -> Submission:
    experiment, model = open_run(
        folder, assignment.env_id if assignment else None, options.env_args
    )
    assignment = assignment or Assignment(experiment.env, experiment.env_args, options)
    assignment.check_fits(model)
    given = with_files_embedded(assignment.env, assignment.env_args)
    try:
        is_same = read_experiment(folder, assignment.env_id, given, as_saved=True).env_args == given
    except ValueError:
        is_same = False
    return Submission(model, f"a run of {experiment.algo}", assignment, "" if is_same else _OTHER)


def _open_model(path: Path, assignment: Assignment | None, options: GradingOptions) -> Submission:
    """A model file holds its env's id, but of the arguments only a checksum."""
    saved, is_chosen = model_file.read(path), assignment is not None or bool(options.env_args)
    if assignment is None:
        if not isinstance(saved_id := saved["env"].get("id"), str):
            raise ValueError("The model was trained on an env that has no id: give --env ID")
        assignment = Assignment(*chosen_env(saved_id, {}, None, options.env_args), options)
    model = load_as_it_plays(path)
    is_same = _was_trained_on(assignment, saved["env"].get("checksum"))
    if is_same is False and not is_chosen:
        raise ValueError(
            f"The model was trained on {assignment.env_id}, but not with its default arguments and "
            "time limit, and the file does not record which. Give them with --env-arg, or say "
            f"--env {assignment.env_id} to grade it on the defaults"
        )
    assignment.check_fits(model)
    notes = {True: "", False: _OTHER, None: "" if is_chosen else _UNSURE}
    return Submission(model, f"a {type(model).__name__} model", assignment, notes[is_same])


def _was_trained_on(assignment: Assignment, checksum: int | None) -> bool | None:
    """Whether a file's checksum is that of this env or its table. None if the file has none."""
    if checksum is None:
        return None
    if checksum in map(sub_envs.checksum, inspect_env(assignment.env).sub_envs):
        return True
    return checksum == assignment.table_checksum
