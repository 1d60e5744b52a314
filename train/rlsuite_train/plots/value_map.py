"""A model's values and greedy actions over a two-dimensional state space."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from gym_rlsuite.rows import RowIndex
from rlsuite_agents.sb3_policy import SB3Policy
from rlsuite_train.playback.gymnasium_envs import action_names, axis_names, grid_rows
from rlsuite_train.plots.style import COLOURS, figure

_RESOLUTION = 100


class Plane(NamedTuple):
    xs: np.ndarray
    ys: np.ndarray
    observations: np.ndarray  # row by row
    names: tuple[str, str]
    action_names: list[str]
    rows: list[str] | None = None  # of a grid, which is drawn from the top


def plane_of(env: gym.Env) -> Plane | None:
    """Observations that cover the state space, if it has two bounded dimensions."""
    space = env.observation_space
    if rows := grid_rows(env):
        xs, ys = np.arange(len(rows[0])), np.arange(len(rows))
        return Plane(
            xs, ys, np.arange(xs.size * ys.size), ("Column", "Row"), action_names(env), rows
        )
    if isinstance(space, spaces.Box) and space.shape == (2,) and space.is_bounded():
        axes = list(np.linspace(space.low, space.high, _RESOLUTION, dtype=space.dtype).T)
    elif isinstance(space, spaces.MultiDiscrete | spaces.Tuple) and len(space) == 2:
        if not all(isinstance(space[axis], spaces.Discrete) for axis in (0, 1)):
            return None
        index = RowIndex(space)
        ranges = zip(index.starts, index.sizes, strict=True)
        axes = [np.arange(start, start + size, size // 500 + 1) for start, size in ranges]
    else:
        return None
    observations = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    return Plane(axes[0], axes[1], observations, axis_names(env), action_names(env))


def draw_value_map(plane: Plane, model: Any, path: Path) -> None:
    shape = (len(plane.ys), len(plane.xs))
    values = SB3Policy(model).state_values(plane.observations).reshape(shape)
    actions = model.predict(plane.observations, deterministic=True)[0].reshape(*shape, -1)[..., 0]
    symbols = np.array([list(row) for row in plane.rows]) if plane.rows else np.full(shape, ".")
    has_no_choice = ~np.isin(symbols, [".", "S"])
    with figure(9.6, 4.0) as sheet:
        panels = sheet.subplots(1, 2, sharey=True)
        layers = [("Value", values, {}), ("Greedy action", actions, _action_colours(model))]
        for axes, (title, layer, colours) in zip(panels, layers, strict=True):
            mesh = axes.pcolormesh(
                plane.xs, plane.ys, np.ma.array(layer, mask=has_no_choice), **colours
            )
            key = sheet.colorbar(mesh, ticks=MaxNLocator(integer=bool(colours)))
            if colours and plane.action_names:
                key.set_ticks(range(len(plane.action_names)), labels=plane.action_names)
            axes.set(title=title, xlabel=plane.names[0])
            axes.grid(False)
            axes.locator_params(integer=plane.xs.dtype.kind == "i")
        for axes, (y, x) in itertools.product(panels, np.argwhere(symbols != ".")):
            axes.text(x, y, symbols[y, x], ha="center", va="center", fontweight="bold")
        panels[0].set(ylabel=plane.names[1])
        panels[0].yaxis.set_inverted(plane.rows is not None)
        sheet.savefig(path)


def _action_colours(model: Any) -> dict[str, Any]:
    space = model.action_space
    if not isinstance(space, spaces.Discrete) or space.n > len(COLOURS):
        return {}
    first, colours = space.start - 0.5, ListedColormap(COLOURS[: space.n])
    return {"cmap": colours, "vmin": first, "vmax": first + space.n}
