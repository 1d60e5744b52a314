"""`--watch-after`: a window on the agent while it learns."""

import itertools
import math
import time

import pygame

from gym_rlsuite.rendering.window import Window
from gym_rlsuite.rollout import greedy
from rlsuite_agents.loops.pacing import PacedCallback
from rlsuite_train.experiment import Experiment
from rlsuite_train.playback import open_stage, set_overlays
from rlsuite_train.runs.progress import Progress

_SHOWS, _SECONDS_A_SHOW = 10, 8
_POLL_SECONDS = 0.3


def require_display() -> None:
    """Fail now, rather than after the episodes."""
    window = Window("rlsuite")
    window.present(pygame.Surface((1, 1)))
    window.close()


class Watcher(PacedCallback):
    """Shows a greedy episode after `episodes`, after each further tenth of the run, and last.

    It plays on an env of its own, so watching does not change the result. A planner's episodes
    are its sweeps.
    """

    fuses = True

    def __init__(self, experiment: Experiment, episodes: int, progress: Progress) -> None:
        super().__init__()
        require_display()
        self.stage = open_stage(
            experiment.env, experiment.env_args, experiment.seed, has_window=True
        )
        self.stage.viewer.overlay = "values"
        self.experiment, self.episodes, self.progress = experiment, episodes, progress
        self.is_planner = experiment.algorithm.is_planner
        self.next_step = episodes if self.is_planner else 0
        self.poll_at = math.inf

    def episodes_until_due(self) -> float:
        to_go = 0 if self.is_planner else self.episodes - self.progress.recorder.episodes
        return to_go if to_go > 0 else math.inf

    def calls_until_due(self) -> float:
        if self.stage.viewer.closed or self.episodes_until_due() < math.inf:
            return math.inf
        return self.next_step - self.model.num_timesteps

    def _on_step(self) -> bool:
        if self.calls_until_due() <= 0:
            with self.progress.stopwatch.paused():
                self.show()
            is_open_ended = self.is_planner or self.experiment.episodes
            gap = self.num_timesteps if is_open_ended else self.experiment.steps / _SHOWS
            self.next_step = self.num_timesteps + math.ceil(gap)
        elif time.monotonic() > self.poll_at:  # the window must answer keys between episodes too
            with self.progress.stopwatch.paused():
                self.stage.viewer.show()
            self.poll_at = time.monotonic() + _POLL_SECONDS
        return True

    def show(self) -> None:
        """Play one episode, unless the window has been closed."""
        if self.stage.viewer.closed:
            return
        viewer, unit = self.stage.viewer, "sweeps" if self.is_planner else "episodes"
        done = self.num_timesteps if self.is_planner else self.progress.recorder.episodes
        viewer.caption = f"{self.experiment.algo} after {done:,} {unit}"
        set_overlays(self.stage, self.model)
        episode = self.stage.episode(greedy(self.model))
        self.stage.show(itertools.islice(episode, math.ceil(_SECONDS_A_SHOW * self.stage.fps)))
        self.poll_at = time.monotonic() + _POLL_SECONDS
