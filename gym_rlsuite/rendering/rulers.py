"""What stands around a board: the ticks of its axes, and a strip of its actions."""

import math
from collections.abc import Callable, Sequence

import pygame

from gym_rlsuite.geometry import Geometry
from gym_rlsuite.rendering import paint

WIDTH, HEIGHT = 56, 44
"""The room that the y axis takes, and that the x axis and the strip take each."""
_SIZE, _GAP = 12, 8


def draw_axes(
    surface: pygame.Surface,
    geometry: Geometry,
    board: pygame.Rect,
    centre: Callable[[paint.Point], pygame.Vector2],
) -> None:
    """Those axes that have a name."""
    if geometry.x.name:
        for x, tick in _spaced(geometry.x.ticks, board.width).items():
            paint.stamp(surface, tick, (centre((x, 0)).x, board.bottom + 12))
        paint.stamp(surface, _text(geometry.x.name), (board.centerx, board.bottom + 31))
    if geometry.y and geometry.y.name:
        for y, tick in _spaced(geometry.y.ticks, board.height).items():
            surface.blit(tick, tick.get_rect(midright=(board.left - 6, centre((0, y)).y)))
        name = pygame.transform.rotate(_text(geometry.y.name), 90)
        paint.stamp(surface, name, (board.left - WIDTH + _GAP, board.centery))


def draw_actions(
    surface: pygame.Surface, geometry: Geometry, taken: int | None, cursor: int | None
) -> None:
    """A box for each action along the bottom, with the one just taken lit and a person's ringed."""
    names, label = geometry.action_names, _text(geometry.action_label)
    step = min((surface.width - label.width - 6 * _GAP) / len(names), 80)
    left = (surface.width - step * len(names) + label.width + _GAP) / 2
    y = surface.height - HEIGHT / 2 - _GAP / 2
    surface.blit(label, label.get_rect(midright=(left - _GAP, y)))
    boxes = [
        pygame.FRect(left + step * at, y - 13, max(step - 2, 1), 26) for at in range(len(names))
    ]
    for box in boxes:
        pygame.draw.rect(surface, paint.PANEL, box, border_radius=4)
    for action, name in _spaced(names, step * len(names)).items():
        paint.stamp(surface, name, boxes[action].center)
    if taken is not None:
        name = paint.text(names[taken], paint.PANEL, _SIZE)
        box = boxes[taken].inflate(max(name.width + _GAP - step, 0), 0)
        pygame.draw.rect(surface, paint.AGENT, box, border_radius=4)
        paint.stamp(surface, name, box.center)
    if cursor is not None:
        pygame.draw.rect(surface, paint.INK, boxes[cursor].inflate(4, 4), 2, border_radius=4)


def _spaced(ticks: Sequence[object], room: float) -> dict[int, pygame.Surface]:
    """Every tick, or every 2nd, 5th, 10th and so on, as there is room."""
    widest = max(_text(tick).width for tick in ticks[:: len(ticks) // 50 + 1]) + _GAP
    needed = widest * len(ticks) / room
    power = 10 ** max(math.floor(math.log10(needed)), 0)
    stride = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= needed)
    return {index: _text(ticks[index]) for index in range(0, len(ticks), stride)}


def _text(words: object) -> pygame.Surface:
    return paint.text(
        f"{words:g}" if isinstance(words, float) else str(words), paint.FAINT_INK, _SIZE
    )
