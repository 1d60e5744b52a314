"""Any observation as one row of float32: its numbers first, then its images, four bytes a word."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.preprocessing import is_image_space

Observations = np.ndarray | dict[str, np.ndarray]

_SUPPORTED = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class _Part(NamedTuple):
    key: str | None
    start: int
    stop: int
    shape: tuple[int, ...]
    is_image: bool


class Packing:
    """Where each part of an observation lies in its row."""

    def __init__(self, space: spaces.Space) -> None:
        self.is_dict = isinstance(space, spaces.Dict)
        parts: dict[Any, Any] = space.spaces if isinstance(space, spaces.Dict) else {None: space}
        self.parts: list[_Part] = []
        self.width = self.n_numbers = 0
        for key, part in sorted(parts.items(), key=lambda item: is_image_space(item[1])):
            _require_supported(part)
            is_image, size = is_image_space(part), math.prod(part.shape)
            start, self.width = self.width, self.width + (-(-size // 4) if is_image else size)
            self.n_numbers += 0 if is_image else size
            self.parts.append(_Part(key, start, self.width, part.shape, is_image))

    def views(self, rows: Any) -> Any:
        """A batch of rows, in NumPy or torch, seen as a batch of observations."""
        byte = torch.uint8 if isinstance(rows, torch.Tensor) else np.uint8
        views = {}
        for key, start, stop, shape, is_image in self.parts:
            words = rows[:, start:stop]
            flat = words.view(byte)[:, : math.prod(shape)] if is_image else words
            views[key] = flat.reshape(len(rows), *shape)
        return views if self.is_dict else views[None]

    def write(self, views: Any, index: Any, observations: Any) -> None:
        if self.is_dict:
            for key, view in views.items():
                view[index] = _shaped(observations[key], view[index])
        else:
            views[index] = _shaped(observations, views[index])

    def row_of(self, observation: Any) -> np.ndarray:
        """Of one observation that has no images."""
        if self.is_dict:
            observation = np.concatenate([observation[each.key] for each in self.parts], axis=None)
        return np.array(observation, np.float32).reshape(self.width)

    def rows_of(self, observations: Any) -> np.ndarray:
        """Of a batch of observations, or of one."""
        key, _, _, shape, _ = self.parts[0]
        count = np.size(observations[key] if self.is_dict else observations) // math.prod(shape)
        rows = np.zeros((count, self.width), np.float32)
        self.write(self.views(rows), ..., observations)
        return rows

    def normalize(
        self, rows: np.ndarray, normalize_obs: Callable[[Observations], Observations]
    ) -> None:
        """Apply a `VecNormalize`'s statistics in place."""
        views = self.views(rows)
        self.write(views, ..., normalize_obs(views))


def _shaped(observations: ArrayLike, place: np.ndarray) -> np.ndarray:
    """SB3's buffers give a discrete observation an axis of its own."""
    return np.asarray(observations).reshape(place.shape)


def _require_supported(space: spaces.Space) -> None:
    is_flat = not isinstance(space, spaces.MultiDiscrete) or space.nvec.ndim == 1
    if not (isinstance(space, _SUPPORTED) and is_flat):
        raise ValueError(
            f"A network cannot read observations of {space}: wrap the env in "
            "gymnasium.wrappers.FlattenObservation"
        )
