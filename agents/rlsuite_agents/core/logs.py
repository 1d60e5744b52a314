"""What every agent logs, and how it logs to files without printing."""

import contextlib
import statistics
import time
from collections.abc import Iterator

from stable_baselines3.common.logger import HumanOutputFormat, Logger

from rlsuite_agents.loops.state import RunState


def record_run(logger: Logger, state: RunState, first_step: int, start_time: float) -> None:
    """SB3's `time/` and `rollout/` keys, for a call of `learn` that began at that step and time."""
    seconds = max((time.time_ns() - start_time) / 1e9, 1e-9)
    logger.record("time/episodes", state.episodes, exclude="tensorboard")
    logger.record("time/fps", int((state.steps - first_step) / seconds))
    logger.record("time/time_elapsed", int(seconds), exclude="tensorboard")
    logger.record("time/total_timesteps", state.steps, exclude="tensorboard")
    if (episodes := state.recent_episodes) and episodes[0]:
        logger.record("rollout/ep_rew_mean", statistics.fmean([each["r"] for each in episodes]))
        logger.record("rollout/ep_len_mean", statistics.fmean([each["l"] for each in episodes]))
    if state.recent_successes:
        logger.record("rollout/success_rate", statistics.fmean(state.recent_successes))


@contextlib.contextmanager
def files_only(logger: Logger) -> Iterator[None]:
    outputs = logger.output_formats
    files = [each for each in outputs if type(each) is not HumanOutputFormat or each.own_file]
    if len(files) == len(outputs):
        yield
        return
    logger.output_formats = files
    try:
        yield
    finally:
        logger.output_formats = outputs
