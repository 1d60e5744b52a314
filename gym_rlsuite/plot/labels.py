"""Numbers, ticks and texts that fit their cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as Side
from matplotlib.axis import XAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from gym_rlsuite.geometry import Axis, Geometry
from gym_rlsuite.plot.style import FAINT_INK, INK, new_figure

_LARGEST, _SMALLEST = 17, 4.5  # points
_MOST_TICKS = 24
AxesLike = Axes | Sequence[Axes] | np.ndarray | None
MINUS = "\N{MINUS SIGN}"


class CellText(Text):
    """A text sized so that `letters` characters fit a cell, and left out if that is too small.

    The size is found while drawing, since only then is the size of the Axes known.
    """

    def __init__(
        self,
        x: float,
        y: float,
        text: str,
        cell: np.ndarray,
        letters: float,
        largest: float = _LARGEST,
        **look: Any,
    ) -> None:
        super().__init__(x, y, text, in_layout=False, ha="center", va="center_baseline", zorder=4)
        self.set(**look)
        self._cell, self._letters, self._largest = cell, max(letters, 3), largest

    def draw(self, renderer: RendererBase) -> None:
        corners = self.get_transform().transform(np.outer([0, 1], self._cell))
        width = np.ptp(corners, axis=0).min() / renderer.points_to_pixels(1)
        if (size := min(width * 1.3 / self._letters, self._largest)) >= _SMALLEST:
            self.set_fontsize(size)
            super().draw(renderer)


def number_texts(numbers: np.ndarray, digits: int | None = None) -> list[str]:
    """The numbers with `digits` decimals, or three figures of the largest: more if all are near."""
    finite = numbers[np.isfinite(numbers)]
    if digits is None:
        largest = abs(finite).max(initial=0)
        if largest >= 1e6 or 0 < largest < 1e-3:
            return [_signed(f"{each:.1e}") for each in numbers]
        is_whole = np.allclose(finite, finite.round(), 0, 1e-6)
        digits = 0 if is_whole else int((largest < np.array([100, 10, 0.1, 0.01])).sum())
        if not is_whole and (spread := np.ptp(finite)) > 1e-6 * largest:
            digits += int((spread * 10**digits < np.array([10, 1, 0.1])).sum())
    return [_signed(f"{each:z.{digits}f}") for each in numbers]


def _signed(text: str) -> str:
    return text.replace("-", MINUS).replace("inf", "∞").replace("nan", "")


def inks_on(colours: np.ndarray) -> list[str]:
    """Dark text for light cells, and white for dark ones."""
    return np.where(colours[:, :3] @ [0.3, 0.59, 0.11] > 0.5, INK, "white").tolist()


def set_ticks(side: Side, axis: Axis | None) -> None:
    """Give Matplotlib's x or y axis the name and the ticks of ours."""
    side.set_tick_params(length=0, labelcolor=FAINT_INK, labelsize=9.5)
    if axis is None:
        side.set_ticks([])
        return
    side.set_label_text(axis.name)
    if axis.is_scale and len(axis.ticks) > _MOST_TICKS // 2:
        is_whole = axis.centres.dtype.kind in "iu"
        side.set_major_locator(MaxNLocator("auto", integer=is_whole, steps=[1, 2, 5, 10]))
        return
    stride = len(axis.ticks) // (_MOST_TICKS + 1) + 1
    labels = [
        f"{tick:g}" if isinstance(tick, float) else str(tick) for tick in axis.ticks[::stride]
    ]
    is_long = isinstance(side, XAxis) and sum(map(len, labels)) > 60
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if is_long else {}
    side.set_ticks(axis.centres[::stride], labels, **slant)


def chart(ax: AxesLike, title: str, x: Axis | None, ylabel: str) -> Axes:
    """Axes for a plot of numbers against states, actions or steps."""
    if not isinstance(ax, Axes):
        ax = new_figure(7.4, 4.2).add_subplot() if ax is None else np.array(ax, object).item()
    ax.set_title(title, loc="center", wrap=True)  # where the user's own set_title replaces it
    ax.set_ylabel(ylabel)
    if x is not None:
        set_ticks(ax.xaxis, x)
        ax.grid(False, axis="x")
    return ax


def action_axis(geometry: Geometry) -> Axis:
    ticks: Sequence[Any] = (
        geometry.actions if geometry.has_numeric_actions else geometry.action_names
    )
    return Axis(geometry.action_label, ticks)


def discount(gamma: float) -> str:
    return f", \N{GREEK SMALL LETTER GAMMA} = {gamma:g}"
