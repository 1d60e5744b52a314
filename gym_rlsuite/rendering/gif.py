"""Writes frames as a small GIF."""

import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from gym_rlsuite import checks

_EXACT_COLOURS, _OTHER_COLOURS = 160, 95
_UNCHANGED = _EXACT_COLOURS + _OTHER_COLOURS  # the palette's last entry, which is transparent
_HOLD_MILLISECONDS = 1500


def write_gif(
    frames: Iterable[np.ndarray], path: str | os.PathLike[str] | BinaryIO, fps: float = 10
) -> None:
    """Write RGB frames as a looping GIF that rests on the last one.

    All frames share one palette, so nothing flickers, and the commonest colours are exact.
    `frames` may be a generator: only what changes between frames is kept while it runs.
    """
    milliseconds = max(20, round(100 / checks.number("fps", fps, 0.01)) * 10)
    shape, places, colours = _changes(frames)
    distinct, counts = np.unique(np.concatenate(colours), return_counts=True)
    palette = _palette(_unpacked(distinct), counts)
    nearest = KDTree(palette).query(_unpacked(distinct))[1]

    def images() -> Iterator[Image.Image]:
        for place, colour in zip(places, colours, strict=True):
            indices = np.full(shape, _UNCHANGED, np.uint8)
            indices.flat[place] = nearest[np.searchsorted(distinct, colour)]
            image = Image.fromarray(indices)
            image.putpalette(palette.tobytes().ljust(3 * 256, b"\0"))
            yield image

    durations = [milliseconds] * (len(places) - 1) + [milliseconds + _HOLD_MILLISECONDS]
    rest = images()
    next(rest).save(
        path,
        "GIF",
        save_all=True,
        append_images=rest,
        duration=durations,
        loop=0,
        transparency=_UNCHANGED,
        disposal=1,  # each frame is laid over the one before
        optimize=False,  # Pillow would search for the unchanged pixels again, and slowly
    )


def _changes(
    frames: Iterable[np.ndarray],
) -> tuple[tuple[int, ...], list[np.ndarray], list[np.ndarray]]:
    """The frames' shape, and for each frame the pixels that change and their packed colours."""
    places, colours, previous = [], [], None
    for frame in frames:
        packed = np.asarray(Image.fromarray(frame).convert("RGBA")).view(np.uint32)[..., 0]
        if previous is None:
            previous = ~packed
        if packed.shape != previous.shape:
            raise ValueError(f"Frames must have one size, not {previous.shape} and {packed.shape}")
        places.append(np.flatnonzero(packed != previous).astype(np.int32))
        colours.append(packed.ravel()[places[-1]])
        previous = packed
    if previous is None:
        raise ValueError("A GIF needs at least one frame")
    return previous.shape, places, colours


def _unpacked(packed: np.ndarray) -> np.ndarray:
    return packed.view(np.uint8).reshape(-1, 4)[:, :3]


def _palette(colours: np.ndarray, counts: np.ndarray) -> np.ndarray:
    commonest, others = np.split(colours[np.argsort(-counts)], [_EXACT_COLOURS])
    if len(others) > _OTHER_COLOURS:
        blended = Image.fromarray(others[None]).quantize(_OTHER_COLOURS).getpalette()
        others = np.array(blended, np.uint8).reshape(-1, 3)[:_OTHER_COLOURS]
    return np.vstack([commonest, others])
