"""`rlsuite play`."""

import contextlib
import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlsuite_train.options import EnvArgs, Wrappers, count_option, parse_pairs

if TYPE_CHECKING:
    from gym_rlsuite.rendering.stage import Stage
    from gym_rlsuite.rollout import Chooser


def play(
    target: Annotated[
        str, typer.Argument(metavar="RUN|ENV", help="A run's folder to replay, or an id to drive.")
    ],
    gif: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a GIF instead of opening a window.")
    ] = None,
    episodes: Annotated[
        int | None, count_option("By default one in a GIF, and in a window until you quit.")
    ] = None,
    overlay: Annotated[
        str | None, typer.Option(metavar="NAME", help="Start with values, policy or visits shown.")
    ] = None,
    seed: Annotated[int | None, count_option("Makes the episodes repeatable.")] = None,
    env: Annotated[
        str | None, typer.Option(metavar="ID", help="Replay on this env instead of the run's.")
    ] = None,
    env_args: EnvArgs = None,
    wrappers: Wrappers = None,
) -> None:
    """Replay a run in a window or into a GIF, or drive with the keyboard."""
    from gym_rlsuite import checks
    from rlsuite_train.environments import with_wrappers
    from rlsuite_train.terminal import console

    if episodes is not None:
        checks.integer("--episodes", episodes, 1)
    arguments, path = with_wrappers(parse_pairs(env_args, "--env-arg"), wrappers), Path(target)
    if path.exists():
        folder = path.parent if path.name == "model.zip" else path
        stage, choose = _replay(folder, env, arguments, seed, overlay, has_window=gif is None)
    elif len(path.parts) > 1 and not _is_env_id(target):
        raise ValueError(f"There is no run at {target}")
    elif gif or overlay or env:
        raise ValueError(f"There is no run at {target}, and --gif, --overlay and --env need one")
    else:
        stage, choose = _keyboard(target, arguments, seed)
    with contextlib.closing(stage):
        if gif is None:
            _show(stage, choose, episodes)
            return
        gif.parent.mkdir(parents=True, exist_ok=True)
        played = (stage.episode(choose) for _ in range(episodes or 1))
        stage.write_gif(itertools.chain.from_iterable(played), gif)
        console.print(f"Saved {gif}")


def _is_env_id(text: str) -> bool:
    import gymnasium as gym

    return ":" in text or text in gym.registry


def _replay(
    folder: Path,
    env: str | None,
    env_args: dict,
    seed: int | None,
    overlay: str | None,
    has_window: bool,
) -> tuple["Stage", "Chooser"]:
    from gym_rlsuite import checks
    from gym_rlsuite.rollout import greedy
    from rlsuite_train.playback import open_stage, set_overlays
    from rlsuite_train.runs.folder import open_run

    experiment, model = open_run(folder, env, env_args)
    stage = open_stage(experiment.env, experiment.env_args, seed, has_window=has_window)
    set_overlays(stage, model)
    if overlay is not None:
        if not stage.viewer.overlays:
            raise ValueError(f"{experiment.env} has no overlays: only our finite envs and mazes do")
        stage.viewer.overlay = checks.choice("overlay", overlay, stage.viewer.overlays)
    return stage, greedy(model)


def _keyboard(env: str, env_args: dict, seed: int | None) -> tuple["Stage", "Chooser"]:
    from rlsuite_train.playback import open_stage

    stage = open_stage(env, env_args, seed, has_window=True)
    if not stage.viewer.has_keys:
        raise ValueError(f"{env} has no keys to drive it with. See `rlsuite envs` for ids that do")
    return stage, lambda *_: stage.viewer.keyboard_action()


def _show(stage: "Stage", choose: "Chooser", episodes: int | None) -> None:
    from rlsuite_train.terminal import console

    for number in itertools.islice(itertools.count(1), episodes):
        end = stage.show(stage.episode(choose))
        if end is None or not end.has_ended:
            return
        console.print(f"Episode {number}: return {end.episode_return:,.6g}, length {end.steps:,}")
        stage.rest()
