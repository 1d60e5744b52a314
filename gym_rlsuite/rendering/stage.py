"""Any env with a viewer, and episodes played on it."""

import contextlib
import itertools
import math
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pygame

from gym_rlsuite.env import KernelEnv
from gym_rlsuite.geometry import DIRECTIONS
from gym_rlsuite.geometry.gymnasium_envs import STEERING
from gym_rlsuite.rendering import paint
from gym_rlsuite.rendering.gif import write_gif
from gym_rlsuite.rendering.viewer import Viewer
from gym_rlsuite.rollout import Chooser, Moment, rollout

MOST_FRAMES = 300
_REST_SECONDS = 0.7
_FASTEST_GIF = 25  # frames a second


def has_picture(env: gym.Env) -> bool:
    return "rgb_array" in env.metadata.get("render_modes", ())


class Stage:
    """An env of ours or anyone's, drawn with the same status bar, window and keys."""

    def __init__(self, env: gym.Env, seed: int | None, *, has_window: bool = False) -> None:
        """`env` becomes the stage's own. It must be able to draw itself: see `has_picture`."""
        self.env = env
        if not isinstance(env.unwrapped, KernelEnv) or env.unwrapped.draws_itself:
            env.unwrapped.render_mode = "rgb_array"
            self.env = _Counted(env)
        else:
            env.unwrapped.render_mode = None
        with _sdl_started_quietly(has_window):
            self.env.reset(seed=seed)
        self.viewer: Viewer = self.env.get_wrapper_attr("viewer")
        self.fps: float = self.env.metadata.get("render_fps", 10)

    def episode(self, choose: Chooser) -> Iterator[Moment]:
        """Play one episode, stopping for a picture at its start and after each step."""
        return rollout(self.env, choose)

    def show(self, moments: Iterable[Moment]) -> Moment | None:
        """Play in the window. Returns the last moment, or None if the window was closed."""
        now = None
        for now in moments:  # noqa: B007
            self.viewer.show()
            if self.viewer.closed:
                return None
        return now

    def rest(self) -> None:
        """Keep an episode's last picture up for a moment."""
        until = time.monotonic() + _REST_SECONDS
        while time.monotonic() < until and not self.viewer.closed:
            self.viewer.show()
            time.sleep(0.02)

    @property
    def gif_fps(self) -> float:
        return self.fps / math.ceil(self.fps / _FASTEST_GIF)

    def frames(self, moments: Iterable[Moment], most: int | None = None) -> Iterator[np.ndarray]:
        """At most `MOST_FRAMES`, to be shown at `gif_fps`. A fast env has some steps left out."""
        stride = round(self.fps / self.gif_fps)
        shown = (now for now in moments if now.steps % stride == 0 or now.has_ended)
        return (self.viewer.frame() for _ in itertools.islice(shown, most or MOST_FRAMES))

    def write_gif(self, moments: Iterable[Moment], path: Path) -> None:
        write_gif(self.frames(moments), path, self.gif_fps)

    def close(self) -> None:
        self.viewer.close()
        self.env.close()


@contextlib.contextmanager
def _sdl_started_quietly(has_window: bool) -> Iterator[None]:
    """Gymnasium's envs start SDL even to draw an array. It would swallow SIGTERM, and complain
    where there is no display."""
    os.environ["SDL_NO_SIGNAL_HANDLERS"] = "1"
    with contextlib.ExitStack() as stack:
        if not has_window and "SDL_VIDEODRIVER" not in os.environ:
            os.environ["SDL_VIDEODRIVER"] = "dummy"
            stack.callback(os.environ.pop, "SDL_VIDEODRIVER")
        yield


class _Counted(gym.Wrapper):
    """Gives someone else's env what a `Viewer` reads from ours."""

    state = np.zeros(0)
    episode_steps, episode_return = 0, 0.0

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.episode_steps, self.episode_return = 0, 0.0
        start = self.env.reset(**options)
        if not hasattr(self, "viewer"):
            self.metadata = {"render_fps": 10} | self.metadata
            self.viewer = _OwnPicture(self)
        return start

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.episode_steps += 1
        self.episode_return += float(result[1])
        return result


class _OwnPicture(Viewer):
    """Shows what the env draws itself."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        height, width, _ = np.shape(env.render())  # type: ignore[arg-type]
        self.size = (max(width, 400), height)
        if names := STEERING.get(type(env.unwrapped).__name__):
            self.key_map = {DIRECTIONS[name]: action for action, name in enumerate(names)}
            self.is_real_time = "stay" in names
        elif len(self.key_map) < getattr(env.action_space, "n", 0):  # such as Taxi's pick-up
            self.key_map = {}

    def draw_background(self, surface: pygame.Surface) -> None:
        return None

    def draw_agent(self, surface: pygame.Surface) -> None:
        picture = paint.surface_over(np.ascontiguousarray(self.env.render()))
        surface.blit(picture, picture.get_rect(center=surface.get_rect().center))
