"""The panels of one picture: their ground, ticks, colours, arrows and texts."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import to_rgba

from gym_rlsuite import checks
from gym_rlsuite.geometry import Geometry, Placement
from gym_rlsuite.plot.labels import MINUS, AxesLike, CellText, set_ticks
from gym_rlsuite.plot.style import FAINT_INK, HALO, INK, legend_below, new_figure

GROUND = {"wall": "#aab1bf", "start": "#cfe6f8", "goal": "#1d8a5b", "hazard": "#3b4252"}
_PALE = {"goal": "#a9e2c8", "hazard": "#f6c1b8"}  # for such cells, if the agent acts in them
_FREE, _UNUSED, _SEAM = "#ffffff", "#eceef2", "#d3d7df"
_LARGEST_BOARD, _LARGEST_CELL = (9.6, 5.6), 1.05  # inches
_MOST_PANELS, _MOST_TEXTS = 25, 2000
FINE = 64
"""With more cells than this along a side, a cell is just a colour."""
Panels = str | int | Sequence[str | int] | None


class Canvas:
    """The Axes of a board's panels, on `ax` or on a new figure, with the empty cells drawn.

    :param ax: one Axes, whose place is divided if there are several panels, or one for each.
    :param panel: the titles or numbers of the panels to draw, in place of `default`.
    """

    def __init__(
        self, placement: Placement, ax: AxesLike, title: str, panel: Panels, default: Sequence[int]
    ) -> None:
        self.placement, self.geometry = placement, placement.geometry
        self.xs, self.ys = self.geometry.centres
        self.step = np.array([_step(self.xs), _step(self.ys)])
        self.unit = self.step * [1, -1 if self.geometry.y_up else 1]
        """One cell to the right and one down the page, in the axes' coordinates."""
        self.is_fine = max(self.geometry.shape) > FINE
        panels = panels_named(self.geometry, panel) if panel is not None else list(default)
        if panel is None and len(panels) > _MOST_PANELS:
            title += f" (6 of {len(panels):,} panels; choose with panel=)"
            panels = panels[:6]
        self._owns_figure = ax is None
        self.axes = dict(zip(panels, self._make_axes(ax, len(panels)), strict=True))
        self.first = self.axes[panels[0]]
        self.fig: Any = self.first.get_figure()
        for number, each in self.axes.items():
            self._draw_ground(each, number)
        self._set_titles(title)

    def panels(self, states: np.ndarray) -> Iterator[tuple[Axes, np.ndarray]]:
        """Each panel's Axes, and those of `states` that lie in it."""
        for number, ax in self.axes.items():
            yield ax, states[self.placement.panel[states] == number]

    def paint(
        self, ax: Axes, states: np.ndarray, numbers: np.ndarray, scale: ScalarMappable
    ) -> None:
        """Colour the states' cells. Infinities take the ends of the scale."""
        image = np.full(self.geometry.shape, np.nan)
        ends = scale.get_clim()
        finite = np.nan_to_num(numbers, nan=np.nan, neginf=ends[0], posinf=ends[1])
        image[self.placement.y[states], self.placement.x[states]] = finite
        self._show(ax, image, cmap=scale.cmap, norm=scale.norm, zorder=0.2)

    def write(
        self, ax: Axes, points: Any, texts: Sequence[str], inks: Any = INK, **fit: Any
    ) -> None:
        """A text at each point, all of one size, where the cells turn out large enough."""
        if self.is_fine or len(texts) > _MOST_TEXTS:
            return
        fit = {"letters": max(map(len, texts), default=1)} | fit
        colours = [inks] * len(texts) if isinstance(inks, str) else inks
        for x, y, text, ink in zip(*points, texts, colours, strict=True):
            ax.add_artist(CellText(x, y, text, self.step, color=ink, **fit))

    def arrows(self, ax: Axes, points: Any, shifts: np.ndarray, width: float, **look: Any) -> None:
        """Arrows from `points`. `shifts` are in cells, to the right and down the page."""
        u, v = (shifts * self.unit).T
        exact: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "x"}
        head: dict[str, Any] = {"headwidth": 4, "headlength": 3.6, "headaxislength": 3.3}
        head |= {"color": INK, "zorder": 3}
        ax.quiver(*points, u, v, width=width * self.step[0], **exact | head | look)

    def grid_lines(self, ax: Axes, colour: str, width: float, **look: Any) -> None:
        """Lines between the cells, unless those are too many."""
        if max(self.geometry.shape) <= 40:
            (left, top), (right, bottom) = self._corners()
            ax.vlines(self.xs[1:] - self.step[0] / 2, top, bottom, colour, linewidth=width, **look)
            ax.hlines(self.ys[1:] - self.step[1] / 2, left, right, colour, linewidth=width, **look)

    def colour_bar(self, scale: ScalarMappable, label: str = "", **options: Any) -> Colorbar:
        height, width = self.geometry.shape
        if not self._owns_figure and len(self.axes) == 1 and self.first.get_aspect() != "auto":
            box = self.first.get_position(original=True).transformed(self.fig.transSubfigure)
            options["shrink"] = min(max(0.85 * box.width * height / width / box.height, 0.3), 1)
        thickness = 20 * min(max(height / width, 0.5), 1)
        bar = self.fig.colorbar(
            scale, ax=list(self.axes.values()), label=label, pad=0.025, aspect=thickness, **options
        )
        bar.outline.set_visible(False)
        bar.ax.tick_params(colors=FAINT_INK, length=2)
        return bar

    def legend(self, handles: Mapping[str, Artist]) -> None:
        if handles and self._owns_figure and len(self.axes) > 1:
            self.fig.legend(handles.values(), handles, loc="outside lower center", ncols=5)
        elif handles:
            legend_below(self.first, handles, 34 if self.geometry.x.name else 16)

    def _make_axes(self, ax: AxesLike, count: int) -> list[Axes]:
        columns = count if count <= 3 else math.ceil(math.sqrt(count))
        rows, (height, width) = math.ceil(count / columns), self.geometry.shape
        if ax is None:
            room = np.multiply(_LARGEST_BOARD, (1, 1.3 if rows > 1 else 1))
            cell = min(_LARGEST_CELL, *(room / [columns * width, rows * height]))
            size = np.array([columns * width, rows * height]) * cell
            size = (6.0, 4.2) if self._is_stretched else size
            fig = new_figure(max(size[0] + 1.6, 5.4), size[1] + 1.0 + 0.3 * rows)
            return [fig.add_subplot(rows, columns, at + 1) for at in range(count)]
        if not isinstance(ax, Axes):
            if len(given := list(np.array(ax, object).flat)) != count:
                raise ValueError(f"This picture has {count} panels, but ax has {len(given)} Axes")
            return given
        if count == 1:
            return [ax]
        if (place := ax.get_subplotspec()) is None:
            raise ValueError(
                f"This picture has {count} panels: give a subplot, or an Axes for each"
            )
        grid, parent = place.subgridspec(rows, columns), ax.get_figure()
        ax.set_subplotspec(grid[0])
        return [ax, *(parent.add_subplot(grid[at]) for at in range(1, count))]  # type: ignore[union-attr]

    @property
    def _is_stretched(self) -> bool:
        """A fine plane of two quantities need not have square cells."""
        return self.is_fine and bool(self.geometry.y and self.geometry.y.name)

    def _show(self, ax: Axes, image: np.ndarray, **options: Any) -> None:
        (left, top), (right, bottom) = self._corners()
        extent = (left, right, bottom, top)
        aspect: Any = "auto" if self._is_stretched else self.step[0] / self.step[1]
        ax.imshow(image, extent=extent, aspect=aspect, interpolation="nearest", **options)
        ax.set(xlim=(left, right), ylim=(top, bottom) if self.geometry.y_up else (bottom, top))

    def _corners(self) -> np.ndarray:
        return np.array([(self.xs[0], self.ys[0]), (self.xs[-1], self.ys[-1])]) + np.outer(
            [-0.5, 0.5], self.step
        )

    def _draw_ground(self, ax: Axes, panel: int) -> None:
        geometry, placement, kinds = self.geometry, self.placement, self.geometry.kinds()
        used = np.flatnonzero(
            placement.acts & placement.is_placed & ((placement.panel == panel) | (panel < 0))
        )
        is_used = np.zeros(geometry.shape, bool)
        is_used[placement.y[used], placement.x[used]] = True
        ground = np.where(is_used[..., None], to_rgba(_FREE), to_rgba(_UNUSED))
        for kind, is_kind in kinds.items():
            ground[is_kind] = to_rgba(GROUND[kind])
        for kind, colour in _PALE.items():
            ground[kinds[kind] & is_used] = to_rgba(colour)
        self._show(ax, ground, zorder=0.1)
        self.grid_lines(ax, _SEAM, 0.6, zorder=0.5, alpha=0.7)
        for wall in geometry.walls:
            ax.plot(*np.transpose(wall), color=INK, linewidth=1.8, scalex=False, scaley=False)
        self._draw_marks(ax, is_used, (kinds["hazard"] | kinds["goal"]) & ~is_used)
        ax.grid(False)
        ax.spines[:].set(visible=True, color=GROUND["wall"])
        set_ticks(ax.xaxis, geometry.x)
        set_ticks(ax.yaxis, geometry.y)

    def _draw_marks(self, ax: Axes, is_used: np.ndarray, is_dark: np.ndarray) -> None:
        """In the corner of a cell that may get a number or an arrow, and else in its middle."""
        for x, y, text in self.geometry.marks()[:_MOST_TEXTS] if not self.is_fine else ():
            at = np.array([self.xs[x], self.ys[y]], float)
            look: dict[str, Any] = {"letters": len(text) + 1}
            ink = "white" if is_dark[y, x] else INK
            if is_used[y, x]:
                at -= 0.46 * self.unit
                look = {"letters": max(6, 2.3 * len(text)), "ha": "left", "va": "top"}
                look |= {"path_effects": HALO, "largest": 12}
            text = re.sub(r"-(?=\d)", MINUS, text)
            ax.add_artist(
                CellText(at[0], at[1], text, self.step, color=ink, weight="bold", zorder=6, **look)
            )

    def _set_titles(self, title: str) -> None:
        names = {
            ax: self.geometry.panels[number] for number, ax in self.axes.items() if number >= 0
        }
        if len(self.axes) == 1:
            self.first.set_title(
                ": ".join(filter(None, [title, names.get(self.first)])), loc="center", wrap=True
            )
            return
        is_crowded = len(names) > 4
        for ax, name in names.items():
            ax.set_title(name, size=9.5 if is_crowded else 11, pad=4, loc="center")
            if is_crowded:
                ax.tick_params(labelleft=False, labelbottom=False)
                ax.set(xlabel="", ylabel="")
            elif ax is not self.first:
                ax.set_ylabel("")
        if is_crowded and self.geometry.y and self.geometry.y.name:
            way = "up" if self.geometry.y_up else "down"
            title += f" ({self.geometry.x.name} across, {self.geometry.y.name} {way})"
        if self._owns_figure:
            self.fig.suptitle(title, size=12.5)
        else:
            self.first.set_title(f"{title}\n{names[self.first]}", size=11, pad=4, loc="center")


def panels_of(placement: Placement, states: np.ndarray) -> list[int]:
    """The panels in which any of `states` lies."""
    return np.unique(placement.panel[states]).tolist() or [0]


def panels_named(geometry: Geometry, panel: str | int | Sequence[str | int]) -> list[int]:
    """The numbers of the panels that `panel=` asks for."""
    titles = list(geometry.panels)
    return [
        titles.index(checks.choice("panel", each, titles))
        if isinstance(each, str)
        else checks.integer("panel", each, 0, len(titles) - 1)
        for each in np.array(panel, object, ndmin=1)
    ]


def _step(centres: np.ndarray) -> float:
    return float(centres[1] - centres[0]) if len(centres) > 1 else 1.0
