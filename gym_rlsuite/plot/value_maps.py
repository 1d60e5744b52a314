"""`plot.values`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize

from gym_rlsuite import checks
from gym_rlsuite.geometry import COMPASS, DIRECTIONS, Shape
from gym_rlsuite.plot import labels
from gym_rlsuite.plot.canvas import Canvas, Panels, panels_named, panels_of
from gym_rlsuite.plot.labels import AxesLike
from gym_rlsuite.plot.sources import EnvLike, Source
from gym_rlsuite.plot.style import (
    COLOURS,
    HALO,
    INK,
    VALUE_COLOURS,
    legend_below,
    line_style,
    styled,
)

_MOST_NUMBERS = 12  # on a chart


@styled()
def values(
    env: EnvLike,
    source: object,
    ax: AxesLike = None,
    *,
    actions: bool = False,
    digits: int | None = None,
    title: str | None = None,
    shape: Shape | None = None,
    panel: Panels = None,
    kind: str | None = None,
    gamma: float | None = None,
) -> Axes:
    """Each state's value: in colour and as a number on a board, or as a line along a chain.

    :param source: a model, a `Solution`, a Q-table or a vector of values. A policy (a function,
        integer actions or probabilities) gives its exact values at `gamma`.
    :param actions: draw every action's value; on a board, as a triangle on each side of a cell.
    :param digits: the decimals of the numbers.
    :param title: in place of the usual one. Panels keep their names under it.
    :param shape: (rows, columns), for an env whose observations count the cells row by row.
    :param panel: the title or number of the panel to draw, or a list of them.
    :param kind: what an array holds, if it could be read two ways: "q-values", "probabilities",
        "actions" or "values".
    """
    read = Source(env, source, shape, kind, gamma, prefers_values=True)
    geometry, shown = read.placement.geometry, read.placement.shown
    digits = None if digits is None else checks.integer("digits", digits, 0, 12)
    is_bandit = geometry.symbols.size == 1 and read.kind != "values" and read.q_values is not None
    title = _title(read, actions or is_bandit) if title is None else title
    if actions and (read.kind == "values" or read.q_values is None):
        raise ValueError("actions=True needs action values, and this source has only state values")
    if is_bandit or (actions and geometry.symbols.size == 1):
        return _draw_bars(read, ax, title, digits)
    if geometry.y is None:
        return (_draw_chain_actions if actions else _draw_chain)(read, ax, title, digits)
    if actions and not {DIRECTIONS[name] for name in COMPASS} >= set(geometry.moves):
        return _draw_by_action(read, ax, title, panel, digits)
    canvas = Canvas(read.placement, ax, title, panel, panels_of(read.placement, shown))
    if actions:
        _draw_triangles(canvas, read, digits)
    else:
        _draw_cells(canvas, read.values, digits)
    return canvas.first


def _title(read: Source, of_actions: bool) -> str:
    name = (
        f"{'action values' if of_actions else 'values'} {read.placement.geometry.shown_as}".strip()
    )
    if read.is_optimal:
        return f"Optimal {name}" + labels.discount(read.given.gamma) * (read.given.gamma < 1)
    if read.kind in ("model", "q-values", "values"):
        return name.capitalize()
    return f"{name.capitalize()} of the policy{labels.discount(read.gamma)}"


def value_scale(numbers: np.ndarray) -> ScalarMappable:
    finite = numbers[np.isfinite(numbers)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    pad = (abs(high) / 10 or 1.0) * np.isclose(low, high, 1e-9, 0)
    return ScalarMappable(Normalize(low - pad, high + pad), VALUE_COLOURS)


def _inks(scale: ScalarMappable, numbers: np.ndarray) -> list[str]:
    return labels.inks_on(scale.to_rgba(np.nan_to_num(np.clip(numbers, *scale.get_clim()))))


def _draw_cells(canvas: Canvas, numbers: np.ndarray, digits: int | None) -> None:
    shown = canvas.placement.shown
    scale, texts = value_scale(numbers[shown]), np.full(len(numbers), "", object)
    if not canvas.is_fine:
        texts[shown] = labels.number_texts(numbers[shown], digits)
    letters = max(map(len, texts[shown]), default=1)
    for ax, states in canvas.panels(shown):
        canvas.paint(ax, states, numbers[states], scale)
        points, inks = canvas.placement.points(states), _inks(scale, numbers[states])
        canvas.write(ax, points, texts[states].tolist(), inks, letters=letters)
    canvas.colour_bar(scale)


def _draw_triangles(canvas: Canvas, read: Source, digits: int | None) -> None:
    assert read.q_values is not None
    geometry, shown = canvas.geometry, read.placement.shown
    every, best = value_scale(read.q_values[shown]), value_scale(read.values[shown])
    # A fall from the cliff would leave all other actions one colour.
    low = max(every.get_clim()[0], 2 * best.get_clim()[0] - best.get_clim()[1])
    scale = ScalarMappable(Normalize(low, every.get_clim()[1]), VALUE_COLOURS)
    sides = np.array(geometry.moves) * np.sign(canvas.unit)
    for ax, states in canvas.panels(shown):
        at, action = np.nonzero(read.allowed[states])
        numbers, side = read.q_values[states[at], action], sides[action]
        centres, across = np.column_stack(read.placement.points(states[at])), side[:, ::-1]
        corners = np.stack([0 * side, side + across, side - across], axis=1) * canvas.step / 2
        colours = scale.to_rgba(np.clip(numbers, *scale.get_clim()))
        look: dict[str, Any] = {"edgecolors": "#ffffffb0", "linewidths": 0.6 * (not canvas.is_fine)}
        triangles = PolyCollection(
            centres[:, None] + corners, facecolors=colours, zorder=0.6, **look
        )
        ax.add_collection(triangles, autolim=False)
        canvas.grid_lines(ax, INK, 1.2 if max(geometry.shape) <= 20 else 0.5, zorder=0.7)
        texts = labels.number_texts(numbers, digits)
        points = (centres + side * canvas.step * np.where(side[:, :1], 0.29, 0.35)).T
        letters = 2.2 * max(map(len, texts), default=1)
        canvas.write(ax, points, texts, _inks(scale, numbers), letters=max(letters, 7))
    canvas.colour_bar(scale, extend="min" if low > every.get_clim()[0] else "neither")


def _draw_by_action(
    read: Source, ax: AxesLike, title: str, panel: Panels, digits: int | None
) -> Axes:
    """Where the actions are not four sides, each gets a board of its own."""
    assert read.q_values is not None
    geometry, panels = read.placement.geometry, panels_of(read.placement, read.placement.shown)
    chosen = panels if panel is None else panels_named(geometry, panel)
    if len(chosen) > 1:
        raise ValueError(
            "Each action takes a panel, so choose one of the env's own, such as "
            f"panel={geometry.panels[chosen[0]]!r}"
        )
    pairs = read.placement.by_action(chosen[0])
    title = ": ".join(filter(None, [title, geometry.panels[chosen[0]]]))
    canvas = Canvas(pairs, ax, title, None, range(read.n_actions))
    _draw_cells(canvas, np.where(read.allowed, read.q_values, np.nan).ravel(), digits)
    return canvas.first


def _draw_chain(read: Source, ax: AxesLike, title: str, digits: int | None) -> Axes:
    shown = read.placement.shown
    x, y = read.placement.points(shown)[0], read.values[shown]
    ax = labels.chart(ax, title, read.placement.geometry.x, "Value")
    is_joined = read.placement.geometry.x.is_scale or read.placement.geometry.has_arrows
    gaps = np.flatnonzero(np.diff(read.placement.x[shown]) > 1) + 1  # states that have no value
    style = "o"[: len(x) <= 50] + "-" * is_joined
    broken = (np.insert(each.astype(float), gaps, np.nan) for each in (x, y))
    ax.plot(*broken, style if len(x) <= 50 or (style and not len(gaps)) else f".{style}")
    if len(x) <= _MOST_NUMBERS:
        for point, text in zip(zip(x, y, strict=True), labels.number_texts(y, digits), strict=True):
            ax.annotate(
                text, point, (0, 7), textcoords="offset points", ha="center", path_effects=HALO
            )
        ax.margins(0.07, 0.14)
    edge: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": COLOURS[1]}
    ends = (f"{labels.MINUS}∞", y == -np.inf, 0.03, "v"), ("∞", y == np.inf, 0.97, "^")
    marks = {
        name: ax.plot(x[at], np.full(at.sum(), height), marker, **edge)[0]
        for name, at, height, marker in ends
        if at.any()
    }
    if marks:
        legend_below(ax, marks)
    if not np.isfinite(y).any():
        ax.set_yticks([])
    return ax


def _draw_chain_actions(read: Source, ax: AxesLike, title: str, digits: int | None) -> Axes:
    assert read.q_values is not None
    geometry, shown = read.placement.geometry, read.placement.shown
    x, q_values = read.placement.points(shown)[0], np.ma.masked_invalid(read.q_values[shown])
    if read.n_actions <= len(COLOURS):
        ax, handles = labels.chart(ax, title, geometry.x, "Value"), {}
        for action, name in enumerate(geometry.action_titles):
            look: dict[str, Any] = line_style(action) | {"markevery": len(x) // 30 + 1}
            (handles[name],) = ax.plot(x, q_values[:, action], **look)
        legend_below(ax, handles)
        return ax
    ax, axis = labels.chart(ax, title, geometry.x, ""), labels.action_axis(geometry)
    image = np.full((read.n_actions, geometry.shape[1]), np.nan)
    image[:, read.placement.x[shown]] = q_values.filled(np.nan).T
    mesh = ax.pcolormesh(
        geometry.centres[0], axis.centres, image, cmap=VALUE_COLOURS, rasterized=True
    )
    labels.set_ticks(ax.yaxis, axis)
    ax.grid(False)
    ax.figure.colorbar(mesh, ax=ax).outline.set_visible(False)
    return ax


def _draw_bars(read: Source, ax: AxesLike, title: str, digits: int | None) -> Axes:
    assert read.q_values is not None
    axis, heights = labels.action_axis(read.placement.geometry), read.q_values[0]
    ax, is_known = labels.chart(ax, title, axis, "Value"), np.isfinite(heights)
    bars = ax.bar(axis.centres[is_known], heights[is_known], 0.7)
    if len(heights) <= _MOST_NUMBERS:
        ax.bar_label(bars, labels.number_texts(heights[is_known], digits), padding=2)
        ax.margins(y=0.12)
    return ax
