"""`rlsuite check`."""

from typing import Annotated

import typer

from rlsuite_train.options import count_option


def check(
    factory: Annotated[
        str,
        typer.Argument(
            metavar="MODULE:CLASS",
            help="A TabularAgent, an SB3 algorithm, or a factory(env, gamma, seed) of agents.",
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
    from rlsuite_train.own_code import resolve

    make_agent = resolve(factory)
    from rlsuite_agents.probes.check import STEPS, run_probes

    budget = STEPS if steps is None else steps
    report = run_probes(make_agent, off_policy, observations, budget, seed, skip or ())  # type: ignore[arg-type]
    print(report)
    if not report:
        raise typer.Exit(1)
