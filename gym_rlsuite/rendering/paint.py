"""Colours, text and smooth shapes. None of it needs pygame to be initialised."""

import functools
import importlib.metadata
from collections.abc import Sequence

import numpy as np
import pygame
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Point = Sequence[float] | pygame.Vector2

BACKGROUND = (24, 28, 37)
PANEL = (15, 18, 24)
INK = (236, 239, 244)
FAINT_INK = (148, 157, 173)
TRAIL = (255, 200, 70)
DANGER = (255, 84, 84)
AGENT = (255, 122, 41)

# Pillow sets the text, because pygame's fonts die when any other env calls `pygame.quit()`.
_FONT_FILE = importlib.metadata.distribution("matplotlib").locate_file(
    "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"
)
_HEAT_STOPS = np.array(
    [(36, 28, 84), (52, 74, 148), (38, 134, 164), (78, 190, 160), (200, 240, 180)]
)


def surface_over(pixels: np.ndarray) -> pygame.Surface:
    """A surface that draws straight into a (height, width, 3) array of bytes."""
    return pygame.image.frombuffer(pixels.data, (pixels.shape[1], pixels.shape[0]), "RGB")


def heat_colours(fractions: np.ndarray) -> np.ndarray:
    """Colours for numbers from 0 (dark) to 1 (light), along a new last axis."""
    stops = np.linspace(0, 1, len(_HEAT_STOPS))
    channels = [np.interp(fractions, stops, channel) for channel in _HEAT_STOPS.T]
    return np.stack(channels, axis=-1).astype(np.uint8)


def draw_text(
    surface: pygame.Surface, words: str, at: Point, colour: Colour = INK, size: int = 13
) -> float:
    """Write one line from its top left corner. Returns the x at which it ends."""
    x, y = at
    # Word by word, since a status line is new in each frame but its words are not.
    for word in words.replace("\n", " ").split(" "):
        picture = text(word + " ", colour, size)
        surface.blit(picture, (x, y))
        x += picture.width
    return x


@functools.lru_cache(maxsize=4096)
def text(words: str, colour: Colour = INK, size: int = 13) -> pygame.Surface:
    font = _font(size)
    image = Image.new("RGBA", (round(font.getlength(words)), sum(font.getmetrics())), (*colour, 0))
    ImageDraw.Draw(image).text((0, 0), words, colour, font)
    return pygame.image.frombytes(image.tobytes(), image.size, "RGBA")


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(_FONT_FILE), size)


def stamp(surface: pygame.Surface, sprite: pygame.Surface, centre: Point) -> None:
    surface.blit(sprite, sprite.get_rect(center=centre))


def draw_line(
    surface: pygame.Surface, colour: Colour, start: Point, end: Point, width: float = 2
) -> None:
    """A smooth line of any width."""
    along = pygame.Vector2(end) - start
    if along:
        aside = along.normalize().rotate(90) * (width - 1) / 2
        draw_polygon(surface, colour, [aside + start, aside + end, -aside + end, -aside + start])


def draw_polygon(surface: pygame.Surface, colour: Colour, corners: Sequence[Point]) -> None:
    pygame.draw.aalines(surface, colour, True, corners)
    pygame.draw.polygon(surface, colour, [(round(x), round(y)) for x, y in corners])


def draw_arrow(
    surface: pygame.Surface, colour: Colour, start: Point, end: Point, width: float = 2
) -> None:
    along = pygame.Vector2(end) - start
    if along:
        head = along.normalize() * min(3 + 2.5 * width, 0.6 * along.length())
        neck, aside = -head + end, head.rotate(90) * 0.55
        draw_line(surface, colour, start, neck, width)
        draw_polygon(surface, colour, [end, neck + aside, neck - aside])


def draw_cross(surface: pygame.Surface, centre: Point, radius: float) -> None:
    """The mark of a crash or a fall."""
    x, y = centre
    for colour, width in [(PANEL, radius / 2 + 3), (DANGER, radius / 2 + 1)]:
        for slant in (radius, -radius):
            draw_line(surface, colour, (x - radius, y - slant), (x + radius, y + slant), width)
