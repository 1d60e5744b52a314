"""The base of every environment's picture: frames, status bar, overlays, window and keys."""

import itertools
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import pygame
from gymnasium import spaces
from numpy.typing import ArrayLike

from gym_rlsuite import checks
from gym_rlsuite.geometry import geometry_of
from gym_rlsuite.rendering import legend, paint
from gym_rlsuite.rendering.controls import Direction, Playback, Steering
from gym_rlsuite.rendering.window import Window
from gym_rlsuite.rows import RowIndex, is_numbered

_OVERLAY_KEYS = {"values": pygame.K_v, "policy": pygame.K_p, "visits": pygame.K_c}
_BAR_HEIGHT, _HELP_HEIGHT, _MARGIN = 52, 24, 12
_LONGEST_TRAIL = 10_000
_POLL_SECONDS, _REPAINT_SECONDS = 0.004, 0.1


class Viewer:
    """Draws an env in three layers, of which only the last is drawn anew for each frame.

    A subclass sets `size` and `key_map`, and writes `draw_background`, `draw_step` and
    `draw_agent`. The env records nothing for it: the viewer knows the states that it was shown.
    """

    size = (600, 600)
    """Width and height of the picture above the status bar. Video encoders want even numbers."""
    key_map: Mapping[Direction, Any] = {}
    """The action for each direction of the arrow keys. By default, those of the env's geometry."""
    key_help = "Arrows move"
    is_real_time = False
    """Whether held keys act once a frame, rather than each press once."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.caption: str = env.spec.id if env.spec else type(env).__name__
        self.closed = False
        if not self.key_map and (geometry := geometry_of(env)):
            self.key_map = geometry.key_map(getattr(env.action_space, "start", 0))
        self.overlays: dict[str, np.ndarray] = {}
        self.trail: deque[np.ndarray] = deque(maxlen=_LONGEST_TRAIL)
        self._overlay: str | None = None
        self._steps_seen = 0
        self._background: np.ndarray | None = None
        self._canvas: np.ndarray | None = None
        self._window = Window(self.caption)
        self._playback, self._steering = Playback(), Steering()
        self._is_steered = False
        self._shown_at = self._painted_at = -np.inf

    def draw_background(self, surface: pygame.Surface) -> pygame.Surface | None:
        """Draw the scenery and the overlay. Return the overlay's legend, if there is one."""
        raise NotImplementedError

    def draw_step(self, surface: pygame.Surface, before: np.ndarray, after: np.ndarray) -> None:
        """Draw what lasts for the episode, given two states that were seen one after the other."""

    def draw_agent(self, surface: pygame.Surface) -> None:
        """Draw what moves, from `env.state`."""
        raise NotImplementedError

    def status(self) -> dict[str, str]:
        """The labels and figures of the status bar."""
        steps, total = self.env.episode_steps, round(self.env.episode_return, 2)
        return {"Step": f"{steps:,}", "Return": f"{total:,.10g}"}

    @property
    def overlay(self) -> str | None:
        """Which of the arrays from `set_overlays` is drawn: "values", "policy" or "visits"."""
        return self._overlay

    @overlay.setter
    def overlay(self, name: str | None) -> None:
        self._overlay = checks.choice("overlay", name, [None, *_OVERLAY_KEYS])
        self.redraw_background()

    def set_overlays(
        self,
        values: ArrayLike | None = None,
        policy: ArrayLike | None = None,
        visits: ArrayLike | None = None,
    ) -> None:
        """Take arrays with an entry per row of a Q-table. One that is left out stays as it was."""
        for name, array in {"values": values, "policy": policy, "visits": visits}.items():
            if array is not None:
                self.overlays[name] = self._checked_overlay(name, np.array(array))
        self.redraw_background()

    def redraw_background(self) -> None:
        self._background = self._canvas = None

    def render(self) -> Any:
        """What `env.render()` gives."""
        return self.show() if self.env.render_mode == "human" else self.frame()

    def frame(self) -> np.ndarray:
        """The picture, as a new (height, width, 3) array of bytes."""
        self._follow_env()
        pixels = self._scenery_and_trail().copy()
        self.draw_agent(self._picture_in(pixels))
        self._draw_status(paint.surface_over(pixels))
        return pixels

    def show(self) -> None:
        """Draw in the window, and keep the frame up for its time, or while it is paused."""
        if self.closed:
            return
        self._paint_window()
        self._read_keys()
        while not (self.closed or self._takes_turns or self._playback.moves_on(self._waited())):
            self._idle()
        self._shown_at = time.perf_counter()

    def keyboard_action(self) -> Any:
        """The action that a person chooses with the keys, or None once the window is closed."""
        if not self._is_steered and not self.closed:
            self._is_steered = True
            self._paint_window()
        steering = self._steering
        self._read_keys()
        while not self.closed:
            direction = steering.current() if self.is_real_time else steering.next_typed()
            if direction is not None and (action := self.action_for(direction)) is not None:
                return action
            self._idle()
        return None

    def action_for(self, direction: Direction) -> Any:
        """The action of a key, or None if it has none."""
        return self.key_map.get(direction)

    @property
    def has_keys(self) -> bool:
        return bool(self.key_map)

    def close(self) -> None:
        self.closed = True
        self._window.close()

    def _checked_overlay(self, name: str, array: np.ndarray) -> np.ndarray:
        space, mdp = self.env.observation_space, getattr(self.env, "mdp", None)
        if mdp is None and not is_numbered(space):
            return array
        if array.shape != (n_rows := RowIndex(space).n_rows if mdp is None else mdp.n_rows,):
            raise ValueError(f"{name} must have shape ({n_rows},), not {array.shape}")
        if name == "policy" and isinstance(actions := self.env.action_space, spaces.Discrete):
            first, last = actions.start, actions.start + actions.n - 1
            if not np.isin(array if mdp is None else array[mdp.rows], range(first, last + 1)).all():
                raise ValueError(f"policy must hold actions from {first} to {last}")
        return array

    def _follow_env(self) -> None:
        """Add the env's state to the trail, which starts afresh with each episode."""
        state, steps = self.env.state.copy(), self.env.episode_steps
        if self.trail and steps == self._steps_seen and np.array_equal(state, self.trail[-1]):
            return
        if steps <= self._steps_seen:  # a new episode
            self.trail.clear()
            self._canvas = None
        if steps and not self.trail:  # first drawn in mid-episode: draw the last step at least
            self.trail.append(state)
        if self.trail and self._canvas is not None:
            self.draw_step(self._picture_in(self._canvas), self.trail[-1], state)
        self.trail.append(state)
        self._steps_seen = steps

    def _scenery_and_trail(self) -> np.ndarray:
        if self._background is None:
            self._background = self._scenery()
        if self._canvas is None:
            self._canvas = self._background.copy()
            surface = self._picture_in(self._canvas)
            for before, after in itertools.pairwise(self.trail):
                self.draw_step(surface, before, after)
        return self._canvas

    def _scenery(self) -> np.ndarray:
        width, height = self.size
        pixels = np.full((height + _BAR_HEIGHT, width, 3), paint.PANEL, np.uint8)
        pixels[:height] = paint.BACKGROUND
        self._legend = self.draw_background(self._picture_in(pixels))
        return pixels

    def _picture_in(self, pixels: np.ndarray) -> pygame.Surface:
        return paint.surface_over(pixels[:-_BAR_HEIGHT])

    def _draw_status(self, surface: pygame.Surface) -> None:
        width, top = self.size
        if self._legend is not None:
            place = surface.blit(self._legend, (width - legend.WIDTH - _MARGIN, top + 7))
            surface.set_clip((0, 0, place.left - _MARGIN, surface.height))
        paint.draw_text(surface, self.caption, (_MARGIN, top + 7), paint.INK, 14)
        x: float = _MARGIN
        for label, figure in self.status().items():
            x = paint.draw_text(surface, label, (x, top + 28), paint.FAINT_INK)
            x = paint.draw_text(surface, figure, (x, top + 28)) + _MARGIN

    @property
    def _takes_turns(self) -> bool:
        return self._is_steered and not self.is_real_time

    def _waited(self) -> float:
        return (time.perf_counter() - self._shown_at) * self.env.metadata["render_fps"]

    def _idle(self) -> None:
        time.sleep(_POLL_SECONDS)
        # Keys change the picture, and so does moving or resizing the window.
        if time.perf_counter() - self._painted_at > _REPAINT_SECONDS:
            self._paint_window()
        self._read_keys()

    def _paint_window(self) -> None:
        pixels = np.pad(self.frame(), [(0, _HELP_HEIGHT), (0, 0), (0, 0)], "edge")
        surface = paint.surface_over(pixels)
        hints = [self.key_help if self._is_steered else self._playback.help()]
        hints += [f"{chr(_OVERLAY_KEYS[name]).upper()} {name}" for name in self.overlays]
        at = (_MARGIN, surface.height - _HELP_HEIGHT + 2)
        paint.draw_text(surface, "   ".join([*hints, "Q quit"]), at, paint.FAINT_INK, 11)
        self._window.present(surface)
        self._painted_at = time.perf_counter()

    def _read_keys(self) -> None:
        for event in self._window.events():
            if event.type == pygame.KEYUP:
                self._steering.release(event.key)
            elif event.type != pygame.KEYDOWN or event.key in (pygame.K_ESCAPE, pygame.K_q):
                self.close()
            else:
                self._press(event.key)

    def _press(self, key: int) -> None:
        self._steering.press(key)
        if not self._takes_turns:
            self._playback.press(key)
        for name in self.overlays:
            if key == _OVERLAY_KEYS[name]:
                self.overlay = None if self.overlay == name else name
