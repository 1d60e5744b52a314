"""`plot.route` and `plot.routes`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from gym_rlsuite.exact.envs import as_env
from gym_rlsuite.geometry import Placement, Shape
from gym_rlsuite.plot import labels
from gym_rlsuite.plot.canvas import Canvas
from gym_rlsuite.plot.episodes import copy_of
from gym_rlsuite.plot.route_search import likeliest_ending, likeliest_route, likeliest_steps
from gym_rlsuite.plot.sources import EnvLike, Source, placement_of
from gym_rlsuite.plot.style import COLOURS, styled
from gym_rlsuite.plot.value_maps import value_scale
from gym_rlsuite.rollout import rollout
from gym_rlsuite.rows import RowIndex

_LONGEST = 2000  # steps of an episode that is played
_ALL_PANELS = [-1]


@styled()
def route(
    env: EnvLike,
    source: object,
    ax: Axes | None = None,
    *,
    start: Any = None,
    values: bool = False,
    seed: int = 0,
    shape: Shape | None = None,
    kind: str | None = None,
    gamma: float | None = None,
) -> Axes:
    """The policy's likeliest way to the goal, or where it goes instead if it never gets there.

    It begins at the observation `start`, if that is given.
    An env with no exact model plays one episode from `seed`, on a copy. With `values`, the cells
    are coloured by the source's values. `source` and the other arguments are as in `policy`.
    """
    read = Source(env, source, shape, kind, gamma)
    if (mdp := read.mdp) is None:
        if start is not None:
            read.model_for("A route from a chosen start")
        points = _played(read, seed)
        title = f"One episode: {_steps(len(points[0]) - 1)}"
    else:
        actions = read.by_row(read.played.argmax(axis=1))
        first = None if start is None else read.state_of(start)
        if stops := likeliest_route(mdp, actions, first):
            title = f"Likeliest route to the goal: {_steps(len(stops) - 1)}"
        else:
            stops = likeliest_steps(mdp, actions, first)
            if not (mdp.success.any() or mdp.terminated[stops[-1].outcome]):
                stops = likeliest_ending(mdp, actions, first) or stops
            title = "Never reaches a goal" if mdp.success.any() else "Likeliest steps"
            has_ended = mdp.terminated[stops[-1].outcome]
            title += f": {'ends' if has_ended else 'repeats'} after {_steps(len(stops) - 1)}"
        if not np.isin(read.played[[stop.state for stop in stops[:-1]]], (0, 1)).all():
            title = f"If it always takes its likeliest action\n{title}"
        if name := read.placement.geometry.panels[read.placement.panel[stops[0].state]]:
            title += f" (from {name})"
        points = _points(read.placement, [stop.state for stop in stops])
    return _draw(
        read.placement, ax, title, [(points, 2.2)], COLOURS[1], read.values if values else None
    )


@styled()
def routes(
    env: EnvLike,
    states: Sequence[Sequence[int]],
    ax: Axes | None = None,
    *,
    color: ColorType | None = None,
) -> Axes:
    """Several routes, each a list of the model's states. The commoner one is, the thicker."""
    placement, counts = placement_of(as_env(env)), Counter(map(tuple, states))
    paths = [(_points(placement, each), 1 + 1.5 * n / len(states)) for each, n in counts.items()]
    return _draw(placement, ax, "", paths, color or COLOURS[1])


def _steps(count: int) -> str:
    return f"{count:,} step{'s' * (count != 1)}"


def _points(placement: Placement, states: Sequence[int]) -> np.ndarray:
    return np.array(placement.points([state for state in states if placement.is_placed[state]]))


def _played(read: Source, seed: int) -> np.ndarray:
    """The points of one episode."""
    seen = []

    def record(observation: Any) -> Any:
        seen.append(np.copy(observation))
        return observation

    env: gym.Env = gym.wrappers.TransformObservation(copy_of(read.env), record, None)
    for now in rollout(env, read.chooser(seed), seed):
        if now.steps == _LONGEST:
            break
    if read.placement.observations.dtype.kind == "f":
        return np.transpose(seen)
    return _points(read.placement, RowIndex(env.observation_space).rows(seen).tolist())


def _draw(
    placement: Placement,
    ax: Axes | None,
    title: str,
    paths: Sequence[tuple[np.ndarray, float]],
    colour: ColorType,
    values: np.ndarray | None = None,
) -> Axes:
    geometry = placement.geometry
    if geometry.y is None:
        ax = labels.chart(ax, title, None, "")
        for (x, _), width in paths:
            ax.plot(x, "o"[: len(x) <= 50] + "-", color=colour, linewidth=width)
        labels.set_ticks(ax.yaxis, geometry.x)
        ax.set_xlabel("Step")
        ax.locator_params("x", integer=True)
        return ax
    canvas = Canvas(placement, ax, title, None, _ALL_PANELS)
    ax, shown = canvas.first, placement.shown
    if values is not None and len(geometry.panels) == 1:
        canvas.paint(ax, shown, values[shown], scale := value_scale(values[shown]))
        canvas.colour_bar(scale, f"Value {geometry.shown_as}")
    for index, (points, width) in enumerate(paths):
        if not points.size:
            continue
        x, y = points + (canvas.step * 0.4 * ((index + 0.5) / len(paths) - 0.5))[:, None]
        size = width * (2.4 if max(geometry.shape) <= 40 else 0)
        look: dict[str, Any] = {
            "color": colour,
            "alpha": 1 if len(paths) == 1 else 0.7,
            "zorder": 5,
        }
        ax.plot(x, y, "o-", linewidth=width, markersize=size, markeredgewidth=0, **look)
        if len(paths) == 1:
            ax.plot(x[0], y[0], "o", markersize=10, mfc="white", mew=2, **look)
            if len(moved := np.flatnonzero((x != x[-1]) | (y != y[-1]))):
                head = {"arrowstyle": "-|>", "mutation_scale": 22, "color": colour, "shrinkB": 0}
                tail = x[moved[-1]], y[moved[-1]]
                ax.annotate("", (x[-1], y[-1]), tail, arrowprops=head | {"shrinkA": 0}, zorder=5)
    return ax
