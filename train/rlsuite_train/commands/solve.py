"""`rlsuite solve`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer

from rlsuite_train.options import EnvArgs, EnvId, parse_pairs


def solve(
    env: EnvId,
    env_args: EnvArgs = None,
    gamma: Annotated[float, typer.Option(metavar="X", help="The discount.")] = 1.0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The picture, .png or .gif; by default under runs/."),
    ] = None,
) -> None:
    """Print the exact optimum, and draw the best route."""
    from gym_rlsuite import checks, exact
    from rlsuite_train.environments import make_env
    from rlsuite_train.scoring import check_optimum
    from rlsuite_train.terminal import console, print_table

    if out is not None:
        checks.choice("picture format", out.suffix.lower(), [".png", ".gif"])
    arguments = parse_pairs(env_args, "--env-arg")
    bare = make_env(env, arguments)
    mdp, limit = exact.model_of(bare)
    check_optimum(bare, gamma)
    best = exact.optimal_return(bare, gamma)
    discount = f"gamma {gamma}, " if gamma < 1 else ""
    within = f"within {limit:,} steps" if limit else "with no time limit"
    lines = [("Optimal return", f"{best:,.6f}", discount + within)]
    console.print(f"{env}: {mdp.n_states:,} states, {mdp.n_actions} actions", style="bold")
    try:
        endless = exact.optimal_return(bare, gamma, time_limit=False)
        solution = exact.solve(bare, gamma)
    except ValueError as error:  # the optimum above stands all the same
        print_table(lines)
        console.print(f"\nNo route is drawn, since that takes values without a time limit. {error}")
        return
    if f"{endless:.6f}" != f"{best:.6f}":
        lines.append(("", f"{endless:,.6f}", discount + "with no time limit"))
    print_table(lines)
    _draw_route(env, arguments, mdp, solution, out)


def _draw_route(env: str, arguments: dict, mdp: Any, solution: Any, out: Path | None) -> None:
    from rlsuite_train.environments import file_stem
    from rlsuite_train.playback.route import along, likeliest_route, route_text
    from rlsuite_train.playback.stage import Stage
    from rlsuite_train.terminal import console

    if not (route := likeliest_route(mdp, solution.policy)):
        console.print("\nThe best policy never reaches the goal, so there is no route to draw.")
        return
    console.print(f"\nThe best policy's likeliest route: {len(route) - 1:,} steps", style="bold")
    with contextlib.closing(Stage(env, arguments, seed=0)) as stage:
        if text := route_text(stage, route, console.width):
            console.print(text)
        if has_trail := hasattr(stage.viewer.env, "mdp"):
            stage.viewer.set_overlays(values=solution.values)
            stage.viewer.overlay = "values"
        out = out or Path("runs", f"{file_stem(env)}_route{'.png' if has_trail else '.gif'}")
        out.parent.mkdir(parents=True, exist_ok=True)
        write = stage.write_gif if out.suffix.lower() == ".gif" else stage.write_still
        write(along(stage, route), out)
    console.print(f"\nSaved {out}")
