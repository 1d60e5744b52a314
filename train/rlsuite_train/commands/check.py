"""`rlsuite check`."""

import pkgutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from rlsuite_train.options import count_option


def check(
    factory: Annotated[
        str,
        typer.Argument(
            metavar="MODULE:FACTORY", help="factory(env, gamma, seed) makes the agent to test."
        ),
    ],
    off_policy: Annotated[
        bool | None,
        typer.Option(
            "--off-policy/--on-policy",
            help="Whether its target should take a max, as Q-learning's.",
        ),
    ] = None,
    observations: Annotated[
        str,
        typer.Option(
            metavar="KIND", help="discrete, box (one-hot vectors), multi-discrete or auto."
        ),
    ] = "auto",
    steps: Annotated[
        int | None, count_option("Of training on each probe; by default 2000.")
    ] = None,
    seed: Annotated[int, count_option("For the agents and the probes.")] = 0,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="PROBE", help="Leave this probe out.")
    ] = None,
) -> None:
    """Test your own agent on tiny problems with known answers, and name its likely bug."""
    make_agent = _imported(factory)
    from rlsuite_agents.probes.check import STEPS, run_probes

    budget = STEPS if steps is None else steps
    report = run_probes(make_agent, off_policy, observations, budget, seed, skip or ())  # type: ignore[arg-type]
    print(report)
    if not report:
        raise typer.Exit(1)


def _imported(name: str) -> Any:
    """From the current folder first, as with `python -m`. The module may be given as a path."""
    from gym_rlsuite.checks import suggestion

    module_name, _, attribute = name.rpartition(":")
    if not (module_name and attribute):
        raise ValueError(f"Give MODULE:FACTORY, such as my_agent:make_agent, not {name!r}")
    folder = Path.cwd()
    if module_name.endswith(".py"):
        folder, module_name = Path(module_name).resolve().parent, Path(module_name).stem
    sys.path.insert(0, str(folder))
    try:
        module = pkgutil.resolve_name(f"{module_name}:")
    except ModuleNotFoundError as error:
        raise ValueError(f"{error}, in {folder} or installed") from None
    try:
        return pkgutil.resolve_name(f"{module_name}:{attribute}")
    except AttributeError:
        own = [key for key, value in vars(module).items() if callable(value)]
        raise ValueError(
            f"{module_name} has no {attribute}. {suggestion(attribute, own)}"
        ) from None
