"""`rlsuite solve`."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlsuite_train.options import EnvArgs, EnvId, TabulateLarge, Wrappers, parse_pairs

if TYPE_CHECKING:
    from gymnasium import Env

    from gym_rlsuite.exact import Solution


def solve(
    env: EnvId,
    env_args: EnvArgs = None,
    wrappers: Wrappers = None,
    tabulate: TabulateLarge = False,
    gamma: Annotated[float, typer.Option(metavar="X", help="The discount.")] = 1.0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The picture, .png or .gif; by default under runs/."),
    ] = None,
) -> None:
    """Print the exact optimum, and draw the best route."""
    import gym_rlsuite
    from gym_rlsuite import checks, exact
    from gym_rlsuite.twins import inspect_env
    from rlsuite_train.environments import best_return, make_env, with_wrappers
    from rlsuite_train.terminal import console, print_table

    if out is not None:
        checks.choice("picture format", out.suffix.lower(), [".png", ".gif"])
    arguments = with_wrappers(parse_pairs(env_args, "--env-arg"), wrappers)
    bare = make_env(env, arguments)
    has_twin = not inspect_env(bare).unknown
    if tabulate and not has_twin:
        bare = gym_rlsuite.tabulate(bare)
    mdp, limit = task = exact.model_of(bare)
    best = best_return(task, gamma)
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
    _draw_route(env, arguments, bare, solution, out, has_twin)


def _draw_route(
    name: str, arguments: dict, env: "Env", solution: "Solution", out: Path | None, has_twin: bool
) -> None:
    from gym_rlsuite import plot
    from gym_rlsuite.env import KernelEnv
    from gym_rlsuite.plot.sources import placement_of
    from gym_rlsuite.plot.style import offscreen
    from rlsuite_train.environments import file_stem
    from rlsuite_train.playback import along, open_stage, route_text
    from rlsuite_train.terminal import console

    placement = placement_of(env)
    assert placement.mdp is not None
    geometry, actions = placement.geometry, solution.policy - placement.mdp.first_action
    route = plot.likeliest_route(placement.mdp, actions)
    # The route is replayed by putting the env in each state, which takes a twin.
    can_replay = route and geometry.has_arrows and has_twin
    if not (route and geometry.has_arrows):
        route = []
        if placement.mdp.success.any() and geometry.has_arrows:
            console.print("\nThe best policy never reaches the goal, so there is no route to draw.")
    else:
        console.print(
            f"\nThe best policy's likeliest route: {len(route) - 1:,} steps", style="bold"
        )
        if text := route_text(placement, route, console.width):
            console.print(text)
    suffix = ".gif" if can_replay and not isinstance(env.unwrapped, KernelEnv) else ".png"
    out = out or Path("runs", f"{file_stem(name)}_{'route' if route else 'values'}{suffix}")
    if out.suffix.lower() == ".gif" and not can_replay:
        raise ValueError(f"{name} has no route that can be replayed in a GIF. Ask for a .png")
    out.parent.mkdir(parents=True, exist_ok=True)
    if out.suffix.lower() == ".gif":
        with contextlib.closing(open_stage(name, arguments, seed=0)) as stage:
            if isinstance(env.unwrapped, KernelEnv):
                stage.viewer.set_overlays(values=solution.values)
                stage.viewer.overlay = "values"
            stage.write_gif(along(stage, route), out)
    else:
        with offscreen():
            drawn = (
                plot.route(env, solution, values=True) if route else plot.overview(env, solution)
            )
            drawn.figure.savefig(out)  # type: ignore[union-attr]
    console.print(f"\nSaved {out}")
