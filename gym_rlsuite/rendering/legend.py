"""The key to an overlay, for the right end of the status bar."""

from collections.abc import Mapping

import numpy as np
import pygame

from gym_rlsuite.rendering import paint

SIZE = WIDTH, HEIGHT = 190, 40
_SECOND_LINE = 21


def heat_map(
    title: str, numbers: np.ndarray, *, logarithmic: bool = False
) -> tuple[np.ndarray, pygame.Surface]:
    """A colour for each number, and their legend. Infinities take the ends of the scale."""
    finite = numbers[np.isfinite(numbers)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    scale = np.log1p if logarithmic else np.asarray
    span = scale(high) - scale(low) or 1.0
    colours = paint.heat_colours(np.nan_to_num((scale(numbers) - scale(low)) / span))

    legend = _titled(title)
    first, last = (paint.text(_short(end), paint.INK, 11) for end in (low, high))
    ramp = paint.heat_colours(np.linspace(0, 1, WIDTH - first.width - last.width - 12))
    legend.blit(first, (0, _SECOND_LINE))
    legend.blit(paint.surface_over(np.tile(ramp, (10, 1, 1))), (first.width + 6, _SECOND_LINE + 2))
    legend.blit(last, (WIDTH - last.width, _SECOND_LINE))
    return colours, legend


def symbol_legend(title: str, colours: Mapping[str, paint.Colour]) -> pygame.Surface:
    legend, x = _titled(title), 0.0
    for symbol, colour in colours.items():
        x = paint.draw_text(legend, symbol, (x, _SECOND_LINE - 4), colour, 17)
    return legend


def _titled(title: str) -> pygame.Surface:
    legend = pygame.Surface(SIZE)
    legend.fill(paint.PANEL)
    paint.draw_text(legend, title, (0, 1), paint.FAINT_INK, 12)
    return legend


def _short(number: float) -> str:
    return f"{number:,.0f}" if 100 <= abs(number) < 1e7 else f"{number + 0.0:.3g}"
