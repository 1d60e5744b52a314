"""One window and its events. Any number can be open, and each closes without the others."""

import os
import weakref

import pygame

from gym_rlsuite.rendering import paint

_EVENTS = (pygame.KEYDOWN, pygame.KEYUP, pygame.WINDOWCLOSE, pygame.QUIT)
_OPEN: "weakref.WeakSet[Window]" = weakref.WeakSet()


class Window:
    """Opens at the first picture."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._native: pygame.Window | None = None
        self._events: list[pygame.Event] = []

    def present(self, picture: pygame.Surface) -> None:
        if self._native is None:
            _start_display()
            self._native = pygame.Window(self._title, picture.size, resizable=True)
            _OPEN.add(self)
        screen = self._native.get_surface()
        place = picture.get_rect().fit(screen.get_rect())
        if place.size != picture.size:
            picture = pygame.transform.smoothscale(picture, place.size)
        screen.fill(paint.PANEL)
        screen.blit(picture, place)
        self._native.flip()

    def events(self) -> list[pygame.Event]:
        """This window's key and close events since the last call."""
        # pygame has one queue, so whoever reads it hands the other windows their share.
        for event in pygame.event.get() if self._native else []:
            for window in _OPEN if event.type in _EVENTS else []:
                if getattr(event, "window", None) in (None, window._native):
                    window._events.append(event)
        events, self._events = self._events, []
        return events

    def close(self) -> None:
        if self._native is not None:
            self._native.destroy()
            self._native = None
            _OPEN.discard(self)


def _start_display() -> None:
    # SDL would otherwise turn SIGTERM into an event, and the process could not be ended.
    os.environ["SDL_NO_SIGNAL_HANDLERS"] = "1"
    advice = 'Write a GIF (`rlsuite play RUN --gif FILE`), or use render_mode="rgb_array".'
    try:
        pygame.display.init()
    except pygame.error as error:
        raise ValueError(f"There is no display for a window ({error}). {advice}") from None
    driver = pygame.display.get_driver()
    if driver in ("offscreen", "dummy") and driver != os.environ.get("SDL_VIDEODRIVER"):
        raise ValueError(f"There is no display for a window. {advice}")
    if not _OPEN:
        pygame.register_quit(_close_all)


def _close_all() -> None:
    """Gymnasium's own envs quit pygame when they close. Our windows then open again."""
    for window in list(_OPEN):
        window.close()
