"""`rlsuite train`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
)

if TYPE_CHECKING:
    from rlsuite_train.experiment import Experiment


def train(
    env: Annotated[str | None, typer.Argument(metavar="ENV", help=ENV_HELP)] = None,
    algo: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as q-learning, ppo or MODULE:CLASS.")
    ] = None,
    steps: Annotated[int | None, count_option("Steps, or a planner's sweeps at most.")] = None,
    episodes: Annotated[int | None, count_option("Episodes, in place of steps.")] = None,
    epsilon: Epsilon = None,
    seed: Annotated[int | None, count_option("Without it, one is drawn and recorded.")] = None,
    settings: Settings = None,
    env_args: EnvArgs = None,
    wrappers: Wrappers = None,
    tabulate: Tabulate = False,
    preset: Annotated[bool, typer.Option(help="Start from the preset's settings.")] = True,
    watch_after: Annotated[
        int | None, count_option("Open a window on the agent after N episodes.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder; by default under runs/.")
    ] = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Finish a run that was stopped.")
    ] = None,
) -> None:
    """Train an agent, and save it with its curve, playback and result."""
    from rlsuite_train.algorithms import ALGORITHMS, check_name
    from rlsuite_train.environments import with_wrappers

    env_values = with_wrappers(parse_pairs(env_args, "--env-arg"), wrappers)
    values = parse_settings(settings, epsilon)
    if resume is not None:
        given = (steps, episodes, seed, out)
        if any(each is not None for each in given) or values or tabulate or not preset:
            raise ValueError("--resume finishes a run as it was begun, so it takes no settings")
        raise typer.Exit(_resume(resume, env, env_values, algo, watch_after))
    if env is None:
        raise ValueError("Give an env's id (see `rlsuite envs`), or --resume DIR")
    if algo is None:
        raise ValueError(f"Give --algo: MODULE:CLASS, or one of {', '.join(ALGORITHMS)}")
    if steps is not None and episodes is not None:
        raise ValueError("Give --steps or --episodes, not both")
    check_name(algo)  # before the slow imports

    from rlsuite_train.experiment import Experiment
    from rlsuite_train.runs.folder import new_run

    experiment = Experiment.create(
        env,
        algo,
        env_args=env_values,
        settings=values,
        steps=steps,
        episodes=episodes,
        seed=seed,
        preset=preset,
        tabulate=tabulate,
    )
    if episodes and experiment.algorithm.is_planner:
        raise ValueError(f"{algo} plays no episodes: --steps gives its sweeps at most")
    with new_run(experiment, out) as folder:
        status = _finish(experiment, folder, watch_after)
    raise typer.Exit(status)


def _resume(
    folder: Path, env: str | None, env_args: dict, algo: str | None, watch_after: int | None
) -> int:
    from rlsuite_train.algorithms import ALGORITHMS
    from rlsuite_train.runs.folder import is_finished, read_experiment
    from rlsuite_train.terminal import console

    if is_finished(folder):
        console.print(f"The run in {folder} is already finished.")
        return 0
    experiment = read_experiment(folder, env, env_args, as_saved=True)
    if algo not in (None, experiment.algo):
        raise ValueError("--resume finishes a run as it was begun, so it takes no other --algo")
    if algo is None and experiment.algo not in ALGORITHMS:
        raise ValueError(
            f"The run's agent is {experiment.algo!r:.100}, and importing it could run other code. "
            "If you trust it, give that --algo yourself"
        )
    return _finish(experiment, folder, watch_after)


def _finish(experiment: "Experiment", folder: Path, watch_after: int | None) -> int:
    """Train, write the results, and give the exit status."""
    from rlsuite_train.algorithms import ALGORITHMS
    from rlsuite_train.runs.display import Display, options_to_repeat, print_how_to_resume
    from rlsuite_train.runs.folder import MODEL, sole_writer
    from rlsuite_train.runs.results import write_results
    from rlsuite_train.runs.training import Training
    from rlsuite_train.terminal import console

    display = Display(experiment)
    with sole_writer(folder):
        training = Training(experiment, folder, display.on_row)
        if training.kept_steps > training.model.num_timesteps:
            console.print(
                f"No checkpoint reaches step {training.kept_steps:,}, so those steps are trained "
                f"again. Until then {MODEL} stays as it is."
            )
        if watch_after is not None:
            training.watch_after(watch_after)
        with training.signals_deferred():
            with display.running(training):
                training.run()
            if training.was_stopped:
                print_how_to_resume(training)
                return 128 + (training.stop_signal or 0)
            try:
                final, summary = write_results(training)
            except OSError as error:
                typer.echo(f"Error: {error}", err=True)
                training.checkpoint()
                print_how_to_resume(training)
                return 1
    display.on_row(training.progress.rows[-1], is_last=True)
    display.print_result(final, summary, folder)
    if final.error:
        typer.echo(f"\nError: The model is saved, but could not be scored. {final.error}", err=True)
        typer.echo(
            f"To score it: rlsuite evaluate {shlex.quote(str(folder))} [--gamma X]", err=True
        )
        return 1
    if experiment.algorithm.is_plain:
        console.print("\nA plain agent has no model file, so there is none to play or resume.")
    elif experiment.algorithm.is_ours or experiment.algo in ALGORITHMS:
        words = ["rlsuite", "play", str(folder), *options_to_repeat(experiment, "--env")]
        console.print(f"\nWatch it with: {shlex.join(words)}")
    return 0
