"""`rlsuite evaluate`."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Annotated, cast, get_args

import typer

from rlsuite_train.options import EnvArgs, TabulateLarge, Wrappers, count_option, parse_pairs


def evaluate(
    path: Annotated[
        Path,
        typer.Argument(metavar="PATH", help="A run, a model file, a table, or a folder of these."),
    ],
    env: Annotated[
        str | None, typer.Option(metavar="ID", help="Grade on this env, whatever the file says.")
    ] = None,
    env_args: EnvArgs = None,
    wrappers: Wrappers = None,
    tabulate: TabulateLarge = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    kind: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="What a table holds: q-values, probabilities, actions or values."
        ),
    ] = None,
    masked: Annotated[
        bool, typer.Option("--masked", help="Play Q-values within the env's action mask.")
    ] = False,
    gamma: Annotated[
        float | None,
        typer.Option(metavar="X", help="The discount; by default none, if the env can end."),
    ] = None,
    episodes: Annotated[
        int | None, count_option("To sample, where there is no exact model.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The regret map, or a folder's grade table.")
    ] = None,
) -> None:
    """Grade an agent against the optimum, and show where it loses."""
    if not path.exists():
        raise ValueError(f"There is no file or folder at {path}")
    from gym_rlsuite import checks
    from rlsuite_train.environments import with_wrappers
    from rlsuite_train.grading.evaluation import grade_file, grade_folder
    from rlsuite_train.grading.submissions import Assignment, GradingOptions
    from rlsuite_train.grading.tables import Kind
    from rlsuite_train.runs.folder import is_run
    from rlsuite_train.writing import without_infinities

    options = GradingOptions(
        with_wrappers(parse_pairs(env_args, "--env-arg"), wrappers),
        None if gamma is None else checks.number("--gamma", gamma, 0, 1),
        None if kind is None else cast(Kind, checks.choice("--kind", kind, get_args(Kind))),
        masked,
        None if episodes is None else checks.integer("--episodes", episodes, 2),
        tabulate,
    )
    # With --json, all that is meant for people goes to standard error.
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        assignment = Assignment(env, options.env_args, options) if env else None
        if path.is_dir() and not is_run(path):
            grades = grade_folder(path, assignment, out)
        else:
            grades = grade_file(path, assignment, options, out, as_json)
    if as_json:
        print(json.dumps(without_infinities(grades), allow_nan=False))
