"""`plot.policy`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from gym_rlsuite.geometry import Geometry, Shape
from gym_rlsuite.plot import labels
from gym_rlsuite.plot.canvas import Canvas, Panels, panels_of
from gym_rlsuite.plot.labels import AxesLike
from gym_rlsuite.plot.sources import EnvLike, Source
from gym_rlsuite.plot.style import COLOURS, INK, styled

_TINTS = (
    "#8ec3e6",
    "#f5b183",
    "#8fd6bd",
    "#e6b8d4",
    "#f3d98b",
    "#b9a5d8",
    "#d9c3a5",
    "#c4e08f",
    "#f29c9c",
)
_TIED = "#d3d7df"
_LONGEST_ROW = 30  # of a chain that is drawn as cells
_UNLIKELY = 0.005
_NONE = "✕"


@styled()
def policy(
    env: EnvLike,
    source: object,
    ax: AxesLike = None,
    *,
    deterministic: bool = True,
    title: str | None = None,
    shape: Shape | None = None,
    panel: Panels = None,
    kind: str | None = None,
    gamma: float | None = None,
) -> Axes:
    """Each state's action, with all that are tied for best, and none that is masked.

    Actions that have a direction are arrows, whose length is their probability. Others are colours.

    :param source: a model, a `Solution`, a Q-table, probabilities, a vector of actions or a
        function. A vector of values gives its greedy policy at `gamma`.
    :param deterministic: as in `predict`. False draws a model's probabilities.

    `title`, `shape`, `panel` and `kind` are as in `values`.
    """
    read = Source(env, source, shape, kind, gamma, deterministic)
    geometry, shown = read.placement.geometry, read.placement.shown
    title = _title(read) if title is None else title
    if needs_chart(geometry):
        return _draw_chart(read, ax, title)
    canvas = Canvas(read.placement, ax, title, panel, panels_of(read.placement, shown))
    if not read.n_actions:
        _draw_continuous(canvas, read)
    elif geometry.has_arrows and not canvas.is_fine:
        _draw_arrows(canvas, read)
    else:
        _draw_colours(canvas, read)
    return canvas.first


def _title(read: Source) -> str:
    name = "Optimal policy" if read.is_optimal else "Greedy policy" if read.is_greedy else "Policy"
    title = f"{name} {read.placement.geometry.shown_as}".strip()
    if read.is_optimal and read.given.gamma < 1:
        return title + labels.discount(read.given.gamma)
    return title + labels.discount(read.gamma) if read.kind == "values" else title


def needs_chart(geometry: Geometry) -> bool:
    """Whether this is a chain whose policy cannot be drawn in a row of cells."""
    has_few_actions = geometry.has_arrows or len(geometry.actions) <= len(_TINTS)
    return geometry.y is None and not (has_few_actions and 1 < geometry.shape[1] <= _LONGEST_ROW)


def initials(geometry: Geometry) -> dict[int, str]:
    """A short sign for each action that has no arrow."""
    names = {a: name for a, name in enumerate(geometry.action_names) if geometry.moves[a] is None}
    signs = {action: name if len(name) < 3 else name[0].upper() for action, name in names.items()}
    signs = signs if len(set(signs.values())) == len(signs) else {a: str(a) for a in names}
    return signs | {action: "●" for action, move in enumerate(geometry.moves) if move == (0, 0)}


def sign_keys(geometry: Geometry, actions: Iterable[int]) -> dict[str, Artist]:
    """Legend entries that say what those actions' signs stand for."""
    signs, names, titles = initials(geometry), geometry.action_names, geometry.action_titles
    return {
        f"{signs[action]}  {titles[action]}": _blank()
        for action in actions
        if geometry.has_arrows or signs[action] != names[action]
    }


def _blank() -> Artist:
    return Line2D([], [], linestyle="")


def _draw_arrows(canvas: Canvas, read: Source) -> None:
    """One arrow runs through the cell's centre, and several fan out from it."""
    geometry, signs = canvas.geometry, initials(canvas.geometry)
    moves = np.array([move or (0, 0) for move in geometry.moves])
    units = moves / np.maximum(np.hypot(*moves.T), 1)[:, None]
    has_shares = not read.is_greedy and geometry.symbols.size * len(canvas.axes) <= 50
    is_crowded = has_shares and not np.isin(read.weights[read.placement.shown], (0, 1)).all()
    width = 0.03 if is_crowded else 0.045 if max(geometry.shape) <= 20 else 0.07
    written = set()
    for ax, states in canvas.panels(read.placement.shown):
        weights, points = read.weights[states], np.column_stack(read.placement.points(states))
        is_taken = weights > _UNLIKELY
        at, action = np.nonzero(is_taken & moves.any(axis=1))
        is_alone, share = is_taken.sum(axis=1)[at] == 1, weights[at, action]
        fanned = (0.24 if is_crowded and geometry.y else 0.42) * share / weights[at].max(axis=1)
        shifts = units[action] * np.where(is_alone, 0.62, fanned)[:, None]
        tails = points[at] - shifts * is_alone[:, None] / 2 * canvas.unit
        canvas.arrows(ax, tails.T, shifts, width)
        if is_crowded:
            aside = units[action] * 0.365 if geometry.y else units[action] * 0.22 + [0, 0.22]
            places = (points[at] + aside * canvas.unit)[~is_alone]
            shares = [f"{each:.0%}" for each in share[~is_alone]]
            canvas.write(ax, places.T, shares, COLOURS[0], letters=12)
        texts = np.array([" ".join(signs[a] for a in signs if row[a]) for row in is_taken], object)
        texts[~is_taken.any(axis=1)] = _NONE
        has_text = texts != ""
        canvas.write(
            ax, points[has_text].T, texts[has_text].tolist(), COLOURS[1], letters=3, weight="bold"
        )
        written |= set(" ".join(texts).split())
    keys = sign_keys(geometry, [action for action, sign in signs.items() if sign in written])
    canvas.legend(
        keys | ({f"{_NONE}  no allowed action has a value": _blank()} if _NONE in written else {})
    )


def _draw_colours(canvas: Canvas, read: Source) -> None:
    """Tied actions share their cell in stripes, as do those of a random policy."""
    geometry, count = canvas.geometry, read.n_actions
    is_scale = count > len(_TINTS) or (geometry.has_numeric_actions and min(geometry.actions) < 0)  # type: ignore[operator]
    numbers = np.array(geometry.actions if geometry.has_numeric_actions else range(count), float)
    if is_scale:
        is_signed = numbers.min() < 0 < numbers.max()
        low, high = (
            np.array([-1, 1]) * abs(numbers).max() if is_signed else (numbers.min(), numbers.max())
        )
        key = ScalarMappable(Normalize(low, high), "RdBu_r" if is_signed else "viridis")
    colours = key.to_rgba(numbers) if is_scale else to_rgba_array(_TINTS[:count])
    palette = ListedColormap([*colours, _TIED])
    scale = ScalarMappable(BoundaryNorm(np.arange(count + 2) - 0.5, count + 1), palette)
    names, has_ties = np.array(geometry.action_names), False
    for ax, states in canvas.panels(read.placement.shown):
        states = states[read.weights[states].any(axis=1)]
        weights = read.weights[states]
        is_taken, likeliest = weights > _UNLIKELY, weights.argmax(axis=1)
        is_mixed = is_taken.sum(axis=1) > 1
        canvas.paint(ax, states, np.where(is_mixed, count, likeliest).astype(float), scale)
        has_ties |= is_mixed.any()
        if canvas.is_fine:
            continue
        _draw_stripes(canvas, ax, states[is_mixed], weights[is_mixed], colours)
        points = np.array(read.placement.points(states[~is_mixed]))
        inks = labels.inks_on(colours[likeliest[~is_mixed]])
        texts = [name.replace("-", labels.MINUS) for name in names[likeliest[~is_mixed]]]
        canvas.write(ax, points, texts, inks, letters=max(map(len, names)))
    handles: dict[str, Artist] = {}
    if is_scale:
        canvas.colour_bar(key, geometry.action_label, ticks=MaxNLocator(11, integer=True))
    else:
        handles = {name: Patch(color=colours[a]) for a, name in enumerate(geometry.action_titles)}
    if has_ties:
        what = "tied" if read.is_greedy else "by probability"
        handles |= (
            {what: Patch(color=_TIED)} if canvas.is_fine else {f"split cell: {what}": _blank()}
        )
    canvas.legend(handles)


def _draw_stripes(
    canvas: Canvas, ax: Axes, states: np.ndarray, weights: np.ndarray, colours: np.ndarray
) -> None:
    shares = weights / weights.sum(axis=1, keepdims=True)
    at, action = np.nonzero(shares)
    right = shares.cumsum(axis=1)[at, action] - 0.5
    left, half = right - shares[at, action], np.full(len(at), 0.5)
    corners = np.transpose([[left, -half], [right, -half], [right, half], [left, half]], (2, 0, 1))
    centres = np.column_stack(canvas.placement.points(states[at]))[:, None]
    stripes = PolyCollection(
        centres + corners * canvas.step, facecolors=colours[action], zorder=0.3
    )
    ax.add_collection(stripes, autolim=False)


def _draw_continuous(canvas: Canvas, read: Source) -> None:
    """One number is a colour, and two are an arrow."""
    space: Any = read.env.action_space
    states, actions = read.placement.shown, read.played.reshape(len(read.played), -1)
    if actions.shape[1] == 1:
        scale = ScalarMappable(Normalize(space.low.item(), space.high.item()), "RdBu_r")
        canvas.paint(canvas.first, states, actions[states, 0], scale)
        canvas.colour_bar(scale, canvas.geometry.action_label)
        return
    if actions.shape[1] > 2:
        raise ValueError(f"A picture can show actions of one or two numbers, not {space}")
    stride = 5 if canvas.is_fine else 1
    states = states[
        (read.placement.x[states] % stride == 0) & (read.placement.y[states] % stride == 0)
    ]
    shifts = actions[states] * [1, -1] / (np.hypot(*actions[states].T).max() or 1) * 0.85 * stride
    canvas.arrows(
        canvas.first, read.placement.points(states), shifts, 0.08 * stride, pivot="middle"
    )


def _draw_chart(read: Source, ax: AxesLike, title: str) -> Axes:
    """A dot for each state and action, whose area is its probability; for one state, bars."""
    geometry, shown = read.placement.geometry, read.placement.shown
    axis, weights = labels.action_axis(geometry), read.weights[shown]
    if geometry.symbols.size == 1:
        ax = labels.chart(ax, title, axis, "Probability" + " (ties share it)" * read.is_greedy)
        ax.bar(axis.centres, weights[0] / weights[0].sum(), 0.7)
        return ax
    ax = labels.chart(ax, title, geometry.x, "")
    at, action = np.nonzero(weights > _UNLIKELY)
    area = np.clip(1500 / max(len(shown), read.n_actions), 12, 130) * weights[at, action]
    ax.scatter(read.placement.points(shown[at])[0], axis.centres[action], area, INK, linewidths=0)
    labels.set_ticks(ax.yaxis, axis)
    margin = max(np.ptp(axis.centres) / 25, 0.5)
    ax.set_ylim(axis.centres[0] - margin, axis.centres[-1] + margin)
    return ax
