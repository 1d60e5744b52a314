"""The features that a user can ask for, and how each is laid over an observation space."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite import checks
from gym_rlsuite.rows import RowIndex, is_numbered
from rlsuite_agents.files.allowed import storable_record
from rlsuite_agents.linear.maps import CosineMap, FeatureMap, GridMap, UnitCube, Unscaled

MOST_FEATURES = 2**24
MOST_ACTIVE = 2**14
_AUTO_JOINT_FEATURES = 2**22


class Layout(NamedTuple):
    """A feature map fitted to a space."""

    scaler: UnitCube | Unscaled
    map: FeatureMap
    n_inputs: int
    n_features: int
    n_active: int


@dataclass(frozen=True, kw_only=True)
class Bounded:
    """`low` and `high` are numbers, or one per variable, and default to the space's.

    Values beyond them count as at them. A variable with an infinite bound is squashed by
    x / (1 + |x|), which suits values of about unit size.
    """

    low: Any = None
    high: Any = None

    def cube(self, space: spaces.Space) -> UnitCube:
        low, high = _bounds(space)
        low, high = _per_axis("low", self.low, low), _per_axis("high", self.high, high)
        if not (low <= high).all():
            raise ValueError(f"low must not be above high, but they are {low} and {high}")
        # Some envs write the largest float32 for "unbounded".
        widths = np.where(np.maximum(abs(low), abs(high)) < 1e30, high - low, np.inf)
        return UnitCube(low, np.where(widths > 0, widths, 1.0))


@storable_record
@dataclass(frozen=True)
class Tiles(Bounded):
    """Tile coding: `tilings` grids of `tiles` cells a side, shifted by odd multiples.

    `joint=False` tiles each variable by itself. None does so only where joint grids would be huge.
    """

    tilings: int = 8
    tiles: Any = 8
    joint: bool | None = None

    def layout(self, space: spaces.Space) -> Layout:
        tilings = checks.integer("tilings", self.tilings, 1, MOST_ACTIVE)
        return _grids(self, self.cube(space), "tiles", tilings, self.joint)


@storable_record
@dataclass(frozen=True)
class Bins(Bounded):
    """Equal bins: one feature per combination of them, or with `joint=False`, one per bin."""

    bins: Any = 10
    joint: bool = True

    def layout(self, space: spaces.Space) -> Layout:
        return _grids(self, self.cube(space), "bins", 1, self.joint)


@storable_record
@dataclass(frozen=True)
class OneHot:
    """A feature per observation of a discrete space: a table."""

    def layout(self, space: spaces.Space) -> Layout:
        if isinstance(space, spaces.Box):
            raise ValueError(
                f'one-hot needs discrete observations: use "bins" or "tiles" on {space}'
            )
        low, high = _bounds(space)
        return Bins((high - low).astype(int).tolist()).layout(space)


@storable_record
@dataclass(frozen=True)
class Fourier(Bounded):
    """The Fourier basis (Konidaris, Osentoski and Thomas 2011): (order + 1) ** variables cosines.

    `joint=False` keeps only those of a single variable.
    """

    order: int = 3
    joint: bool = True

    def layout(self, space: spaces.Space) -> Layout:
        cube, order = self.cube(space), checks.integer("order", self.order, 1)
        n_axes = len(cube.lows)
        joint = checks.choice("joint", self.joint, [True, False])
        count = (order + 1) ** n_axes if joint else 1 + order * n_axes
        require_fitting(self, count, count)
        if joint:
            frequencies = np.array(list(itertools.product(range(order + 1), repeat=n_axes)), float)
        else:
            multiples = [np.eye(n_axes) * multiple for multiple in range(1, order + 1)]
            frequencies = np.vstack([np.zeros(n_axes), *multiples])
        step_sizes = 1 / np.maximum(np.linalg.norm(frequencies, axis=1), 1)
        return Layout(cube, CosineMap(frequencies, step_sizes), n_axes, count, count)


Features = Tiles | Bins | OneHot | Fourier | Callable[[Any], Any]
FeatureSpec = Features | str | dict[str, Any] | None
KINDS: dict[str, Any] = {"tiles": Tiles, "bins": Bins, "fourier": Fourier, "one-hot": OneHot}


def as_features(features: Any, space: spaces.Space) -> Features:
    """Features from a name, from a dict with a "kind" and its arguments, or as they are."""
    if features is None:
        return Tiles() if isinstance(space, spaces.Box) else OneHot()
    if isinstance(features, tuple(KINDS.values())) or callable(features):
        return features
    arguments = dict(features) if isinstance(features, dict) else {"kind": features}
    kind = KINDS[checks.choice("features", arguments.pop("kind", "tiles"), KINDS)]
    for name in arguments:
        checks.choice(f"argument of {kind.__name__}:", name, [each.name for each in fields(kind)])
    return kind(**arguments)


def require_fitting(features: Any, n_features: int, n_active: int) -> None:
    if n_features > MOST_FEATURES or n_active > MOST_ACTIVE:
        raise ValueError(
            f"{features} makes {_shown(n_features)} features, {_shown(n_active)} of them active. "
            f"The limits are {MOST_FEATURES:,} and {MOST_ACTIVE:,}: use fewer, or joint=False."
        )


def _shown(count: int) -> str:
    return f"{count:,}" if count < 10**18 else f"about 1e{int(math.log10(count))}"


def _grids(features: Any, cube: UnitCube, name: str, tilings: int, joint: bool | None) -> Layout:
    n_axes = len(cube.lows)
    counts = _per_axis(name, getattr(features, name), np.ones(n_axes)).tolist()
    cells = [checks.integer(name, each, 1) for each in counts]
    sizes = [each + (tilings > 1) for each in cells]  # a shifted grid reaches into one more cell
    if checks.choice("joint", joint, [True, False, None]) is None:
        joint = tilings * math.prod(sizes) <= _AUTO_JOINT_FEATURES
    grid_sizes = [math.prod(sizes)] if joint else sizes
    n_features, n_active = tilings * sum(grid_sizes), tilings * len(grid_sizes)
    require_fitting(features, n_features, n_active)
    # Shifting every axis alike would leave stripes along the diagonal (Miller and Glanz 1996).
    shifts = np.outer(2 * np.arange(n_axes) + 1, np.arange(tilings)) % tilings / tilings
    strides = [math.prod(sizes[axis + 1 :]) if joint else 1 for axis in range(n_axes)]
    groups = np.arange(n_axes) * (0 if joint else tilings)
    bases = np.cumsum([0, *np.repeat(grid_sizes, tilings)[:-1]])
    integers = (np.array(each, np.uint32) for each in (strides, groups, bases))
    grid = GridMap(np.array(cells, float), shifts, *integers)
    return Layout(cube, grid, n_axes, n_features, n_active)


def _bounds(space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(space, spaces.Box):
        return space.low.ravel().astype(float), space.high.ravel().astype(float)
    if not is_numbered(space):
        raise ValueError(
            f"Features need a Box or a discrete space, not {space}. Wrap the env in "
            "gym.wrappers.FlattenObservation"
        )
    index = RowIndex(space)
    low = np.array(index.starts) - 0.5
    return low, low + index.sizes


def _per_axis(name: str, value: Any, default: np.ndarray) -> np.ndarray:
    try:
        return default if value is None else np.broadcast_to(value, default.shape).astype(float)
    except (TypeError, ValueError):
        wanted = f"a number, or one for each of the {len(default)} variables"
        raise ValueError(f"{name} must be {wanted}, not {value!r}") from None
