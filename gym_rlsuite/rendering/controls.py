"""What a person's keys mean: pause, single step, speed and steering."""

from collections import deque

import pygame

from gym_rlsuite.geometry.description import Direction

_NUMPAD = {
    getattr(pygame, f"K_KP{digit}"): ((digit - 1) % 3 - 1, 1 - (digit - 1) // 3)
    for digit in range(1, 10)
}
_DIRECTIONS: dict[int, Direction] = _NUMPAD | {
    pygame.K_LEFT: (-1, 0),
    pygame.K_RIGHT: (1, 0),
    pygame.K_UP: (0, -1),
    pygame.K_DOWN: (0, 1),
    pygame.K_RETURN: (0, 0),
    pygame.K_SPACE: (0, 0),
}
_FASTER = (pygame.K_PLUS, pygame.K_EQUALS, pygame.K_KP_PLUS)
_SLOWER = (pygame.K_MINUS, pygame.K_KP_MINUS)


class Playback:
    """The pace at which frames go by."""

    def __init__(self) -> None:
        self.is_paused = False
        self.speed = 1.0
        self._steps_allowed = 0

    def press(self, key: int) -> None:
        if key == pygame.K_SPACE:
            self.is_paused, self._steps_allowed = not self.is_paused, 0
        elif key == pygame.K_n:
            self._steps_allowed += self.is_paused
            self.is_paused = True
        elif key in _FASTER:
            self.speed = min(self.speed * 2, 64)
        elif key in _SLOWER:
            self.speed = max(self.speed / 2, 1 / 8)

    def moves_on(self, frames_waited: float) -> bool:
        """Whether the frame has been up for long enough. That uses up a single step."""
        if self._steps_allowed:
            self._steps_allowed -= 1
            return True
        return not self.is_paused and frames_waited * self.speed >= 1

    def help(self) -> str:
        pause = "Space go on (paused)" if self.is_paused else "Space pause"
        return f"{pause}   N step   +/- speed ({self.speed:g}x)"


class Steering:
    """Turns arrows and the numpad into directions. Keys that are down together add up."""

    def __init__(self) -> None:
        self._held: set[int] = set()
        self._chord: set[int] = set()
        self._typed: deque[Direction] = deque(maxlen=16)

    def press(self, key: int) -> None:
        if key in _DIRECTIONS:
            self._held.add(key)
            self._chord |= self._held

    def release(self, key: int) -> None:
        # A turn counts on release, which leaves any amount of time to add a second arrow.
        self._held.discard(key)
        if key in self._chord:
            self._typed.append(_sum_of(self._chord))
            self._chord = set()

    def next_typed(self) -> Direction | None:
        return self._typed.popleft() if self._typed else None

    def current(self) -> Direction:
        """What is held now, or else what was tapped since the last call."""
        direction = self._typed[-1] if self._typed and not self._held else _sum_of(self._held)
        self._typed.clear()
        self._chord = set()
        return direction


def _sum_of(keys: set[int]) -> Direction:
    dx, dy = (sum({_DIRECTIONS[key][axis] for key in keys}) for axis in (0, 1))
    return dx, dy
