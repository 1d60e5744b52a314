"""What a finished run leaves in its folder. The summary comes last, and marks it as finished."""

import contextlib
import platform
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.error import DependencyNotInstalled
from stable_baselines3.common.base_class import BaseAlgorithm

from gym_rlsuite import plot
from gym_rlsuite.changing import ChangingEnv
from gym_rlsuite.plot.episodes import copy_of
from gym_rlsuite.plot.style import offscreen
from gym_rlsuite.rendering.stage import Stage, has_picture
from gym_rlsuite.rollout import Moment, greedy
from rlsuite_agents.files.model_file import versions
from rlsuite_train.metrics import RETURN, TRAINING_RETURN, Score
from rlsuite_train.playback import open_stage
from rlsuite_train.runs import own_state
from rlsuite_train.runs.checkpoints import remove_checkpoints
from rlsuite_train.runs.curve import draw_curve
from rlsuite_train.runs.folder import MODEL, SUMMARY, write_json
from rlsuite_train.runs.training import Training
from rlsuite_train.scoring import FINAL_BUDGET, SCORING_SEED
from rlsuite_train.writing import without_infinities

_ENOUGH_SECONDS = 5  # of playback, after which no new episode starts


def write_results(training: Training) -> tuple[Score, dict[str, Any]]:
    folder, model = training.folder, training.model
    if not training.keep_model():
        raise FileExistsError(
            f"The run ended at step {model.num_timesteps:,}, but {folder / MODEL} has trained for "
            f"{training.kept_steps:,} steps. Move that file elsewhere"
        )
    if training.experiment.algorithm.is_ours and (names := own_state.left_out(model)):
        print(
            f"{MODEL} lacks the agent's {', '.join(names)}, which it cannot hold.", file=sys.stderr
        )
    scorer, metric = training.experiment.scorer, training.metric
    final = scorer.try_score(model, FINAL_BUDGET, SCORING_SEED, training.gamma, metric)
    if metric == TRAINING_RETURN:
        final = final._replace(mean_return=training.recorder.mean_return())
    training.progress.finish(model, final)
    training.progress.write_csv(folder / "progress.csv")
    summary = _summary(training, final)
    if not final.error:  # or the policy may well fail to play, too
        _draw_pictures(training, summary)
    write_json(folder / SUMMARY, summary)
    remove_checkpoints(folder)
    return final, summary


def _draw_pictures(training: Training, summary: dict[str, Any]) -> None:
    folder, model = training.folder, training.model
    rows, solved = training.progress.rows, training.recorder.threshold
    draw_curve(rows, summary, training.metric, solved, folder / "curve.png")
    if has_picture(training.experiment.replace(tabulate=False).make_env()):
        with contextlib.suppress(DependencyNotInstalled):
            _draw_playback(training)
    draw_value_map(training.env, model, folder / "values.png")


def _summary(training: Training, final: Score) -> dict[str, Any]:
    experiment, recorder = training.experiment, training.recorder
    column = final.metric.column
    solving = {} if recorder.threshold is None else {"solved_after": recorder.solved_after}
    others = {"sb3-contrib": metadata.version("sb3-contrib"), "python": platform.python_version()}
    return {
        "env": experiment.env,
        "algo": experiment.algo,
        "seed": experiment.seed,
        "steps": training.model.num_timesteps,
        "planned_steps": None if experiment.episodes else experiment.steps,
        "planned_episodes": experiment.episodes,
        "episodes": recorder.episodes,
        "seconds": round(training.progress.stopwatch.seconds, 3),
        "exact": experiment.scorer.task is not None and final.returns is None and not final.error,
        **dict.fromkeys(("mean_return", "optimal_return")),
        "mean_return" if final.metric == RETURN else column: without_infinities(final.mean_return),
        f"optimal_{column}": without_infinities(final.optimal_return),
        "regret": without_infinities(final.regret),
        "success_probability": final.success_probability,
        "scoring_gamma": final.gamma,
        **final.details(),
        **solving,
        "tabulate": experiment.tabulate,
        "env_args": experiment.env_args,
        "settings": experiment.settings,
        "wrappers": experiment.wrappers,
        "training_callbacks": experiment.training_callbacks,
        "versions": versions() | others,
    }


def _draw_playback(training: Training) -> None:
    experiment, folder = training.experiment, training.folder
    if changed := _as_trained_on(training.model):
        stage = Stage(copy_of(changed), experiment.seed)
    else:
        stage = open_stage(experiment.env, experiment.env_args, experiment.seed)
    with contextlib.closing(stage):
        stage.write_gif(_a_few_seconds(stage, training.model), folder / "playback.gif")


def _as_trained_on(model: BaseAlgorithm) -> gym.Env | None:
    """The model's own env, if its rules may have changed since it was made."""
    envs = getattr(getattr(model, "env", None), "envs", ())
    return next((each for each in envs if isinstance(each.unwrapped, ChangingEnv)), None)


def draw_value_map(env: gym.Env, model: BaseAlgorithm, path: Path) -> None:
    """Nothing is drawn for states that have no cells, or a model that has no values for them."""
    env = _as_trained_on(model) or env
    with contextlib.suppress(ValueError), offscreen():
        plot.overview(env, model).savefig(path, pil_kwargs={"compress_level": 3})


def _a_few_seconds(stage: Stage, model: BaseAlgorithm) -> Iterator[Moment]:
    shown = 0
    while shown < _ENOUGH_SECONDS * stage.fps:
        for now in stage.episode(greedy(model)):
            shown += 1
            yield now
