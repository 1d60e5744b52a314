"""`rlsuite reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from rlsuite_train.commands.compare import Jobs, Out, Scheduler, resumable
from rlsuite_train.studies import STUDIES


def reproduce(
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"One of {', '.join(STUDIES)}.")],
    quick: Annotated[
        bool, typer.Option("--quick", help="A few short runs, to see that all works.")
    ] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    out: Out = None,
) -> None:
    """Run a published study again, and print its figures beside ours."""
    from gym_rlsuite import checks

    checks.choice("study", name, STUDIES)  # before the slow imports

    from rlsuite_train.studies.running import run_study
    from rlsuite_train.sweeps.folder import REPORT
    from rlsuite_train.sweeps.page import print_page
    from rlsuite_train.terminal import console

    folder = out or Path("runs", f"{name}_quick" if quick else name)
    with resumable():
        page = run_study(name, folder, quick, jobs, scheduler)
    print_page(page)
    console.print(f"\nThe charts are in {folder / REPORT}")
    if any(section.tone == "warning" for section in page.sections):
        raise typer.Exit(1)
