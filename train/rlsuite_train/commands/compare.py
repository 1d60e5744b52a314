"""`rlsuite compare`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlsuite_train.options import (
    ENV_HELP,
    EnvArgs,
    Epsilon,
    Settings,
    Tabulate,
    Wrappers,
    count_option,
    parse_pairs,
    parse_settings,
    parse_value,
    split_pair,
)

if TYPE_CHECKING:
    from rlsuite_train import Contender

Jobs = Annotated[int | None, count_option("Runs at a time; by default one for each core.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="By default under runs/. Repeat a command to resume it."),
]


def compare(
    envs: Annotated[list[str], typer.Argument(metavar="ENV...", help=f"{ENV_HELP} One or more.")],
    algos: Annotated[
        list[str],
        typer.Option(
            "--algo",
            metavar="[NAME=]ALGO",
            help="An agent, by name or as MODULE:CLASS; repeat for each. With NAME: before its "
            "key, a --set or --grid is for that agent alone.",
        ),
    ],
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=V1,V2", help="Values to try for a setting.")
    ] = None,
    seeds: Annotated[int, count_option("Runs of each agent at each grid point.")] = 10,
    steps: Annotated[int | None, count_option("Steps a run; by default the preset's.")] = None,
    episodes: Annotated[int | None, count_option("Episodes a run, in place of steps.")] = None,
    epsilon: Epsilon = None,
    settings: Settings = None,
    env_args: EnvArgs = None,
    wrappers: Wrappers = None,
    tabulate: Tabulate = False,
    preset: Annotated[bool, typer.Option(help="Start from the presets' settings.")] = True,
    first_seed: Annotated[int, count_option("Where the seeds begin.")] = 0,
    points: Annotated[int, count_option("How often along a run to score it; 0 for never.")] = 10,
    gamma: Annotated[
        float | None,
        typer.Option(metavar="X", help="The discount of the scores. Agents train with their own."),
    ] = None,
    level: Annotated[float, typer.Option(metavar="X", help="The intervals' confidence.")] = 0.95,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    out: Out = None,
) -> None:
    """Compare agents over many seeds, and write tables and a report."""
    named = [_named(text) for text in algos]
    grids = dict(map(_grid_pair, grid or ()))
    if len(grids) < len(grid or ()):
        raise ValueError("--grid has a key twice: list all its values at once, as KEY=V1,V2")
    values = parse_settings(settings, epsilon)

    from rlsuite_train.sweeps import api
    from rlsuite_train.sweeps.folder import REPORT, default_folder
    from rlsuite_train.sweeps.page import print_page
    from rlsuite_train.terminal import console, print_table

    with resumable():
        comparison = api.compare(
            envs if len(envs) > 1 else envs[0],
            _contenders(named, values, grids),
            grid=_for(None, grids),
            settings=_for(None, values),
            env_args=parse_pairs(env_args, "--env-arg"),
            wrappers=wrappers or [],
            tabulate=tabulate,
            seeds=seeds,
            first_seed=first_seed,
            steps=steps,
            episodes=episodes,
            preset=preset,
            points=points,
            gamma=gamma,
            level=level,
            jobs=jobs,
            scheduler=scheduler,
            out=out or default_folder,
        )
    print_page(page := comparison.page())
    console.print(f"\nSaved in {comparison.folder}", style="bold")
    print_table([(REPORT, "open this in a browser"), *page.links])
    if len(comparison.failures):
        raise typer.Exit(1)


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("\nStopped. The same command goes on from the runs that finished.", err=True)
        raise typer.Exit(130) from None


def _named(text: str) -> tuple[str, str]:
    from rlsuite_train.algorithms import check_name

    name, _, algo = text.rpartition("=")
    check_name(algo)  # before the slow imports
    return name or algo.rpartition(":")[2], algo


def _grid_pair(pair: str) -> tuple[str, list[Any]]:
    key, text = split_pair(pair, "--grid")
    values = parse_value(f"[{text}]")
    if not isinstance(values, list):  # such as 1st,2nd
        values = [parse_value(each) for each in text.split(",")]
    return key, values


def _for(name: str | None, values: dict[str, Any]) -> dict[str, Any]:
    """The values whose keys begin with `NAME:`, or for no name those without such a prefix."""
    split = ((key.rpartition(":"), value) for key, value in values.items())
    return {key: value for (owner, _, key), value in split if (owner or None) == name}


def _contenders(
    named: list[tuple[str, str]], settings: dict[str, Any], grids: dict[str, Any]
) -> dict[str, "Contender"]:
    from gym_rlsuite import checks
    from rlsuite_train.sweeps.plan import Contender, distinct

    names = distinct([name for name, _ in named])
    for key in (*settings, *grids):
        if owner := key.rpartition(":")[0]:
            checks.choice("agent", owner, names)
    return {
        name: Contender(algo, _for(name, settings), _for(name, grids))
        for name, (_, algo) in zip(names, named, strict=True)
    }
