"""The look of every figure. The user's own style is left alone."""

import contextlib
import contextvars
import re
from collections.abc import Iterator, Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter
from matplotlib.transforms import offset_copy

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6f4c9b", "#7f7f7f")
"""Okabe and Ito's, mostly, which stay apart under colour blindness."""
INK, FAINT_INK = "#1f2430", "#667085"
OPTIMUM_LINE: dict[str, Any] = {"color": INK, "linestyle": (0, (4, 3)), "linewidth": 1.1}
VALUE_COLOURS = ListedColormap(mpl.colormaps["YlGnBu_r"](np.linspace(0.24, 0.96, 256)))
"""Light enough for a route to show on it, and for no value to be taken for a hole."""
HALO = [withStroke(linewidth=2.4, foreground="white")]
_DASHES = ("solid", (0, (4, 1.6)), (0, (1, 1.2)), (0, (5, 1.4, 1, 1.4)))
_MARKERS = "osD^PvX*h"
_IS_OFFSCREEN = contextvars.ContextVar("is_offscreen", default=False)

STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#c5cad3",
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 12.5,
    "figure.dpi": 130,
    "font.size": 11,
    "grid.color": "#e9ebf0",
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "svg.hashsalt": "gym-rlsuite",  # equal figures give equal files
    "text.color": INK,
    "text.parse_math": False,  # a $ in a name is a $; so a log axis needs a plain formatter
    "xtick.color": FAINT_INK,
    "ytick.color": FAINT_INK,
}


@contextlib.contextmanager
def figure(width: float = 7.2, height: float = 4.2) -> Iterator[Figure]:
    """A figure of this size in inches. Draw and save it inside the block, where the style holds."""
    with mpl.rc_context(STYLE):
        yield Figure((width, height), layout="constrained")


@contextlib.contextmanager
def offscreen() -> Iterator[None]:
    """Inside, the plots make their figures without pyplot, so that nothing shows or keeps them."""
    token = _IS_OFFSCREEN.set(True)
    try:
        yield
    finally:
        _IS_OFFSCREEN.reset(token)


def new_figure(width: float, height: float) -> Figure:
    """One that a notebook or `plt.show()` shows."""
    if _IS_OFFSCREEN.get():
        return Figure((width, height), layout="compressed")
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="compressed")


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """A block, or a decorated function, in which the style holds."""
    if not _IS_OFFSCREEN.get():
        from matplotlib import pyplot

        # A notebook's back end turns interactive mode on as it loads, which the block would undo.
        pyplot.get_backend()
        pyplot.draw_if_interactive()
    with mpl.rc_context(STYLE):
        yield


@styled()
def subplots(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, Any]:
    """`pyplot.subplots` in this style. `size` is in inches."""
    fig = new_figure(*size or (2.6 + 4.8 * columns, 0.8 + 3.7 * rows))
    fig.set_layout_engine("constrained")
    return fig, fig.subplots(rows, columns, **options)


def line_style(index: int) -> dict[str, Any]:
    """Lines differ in colour, dashes and markers, so that each shows in print and under another."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": _DASHES[(index + index // len(COLOURS)) % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)],
    }


def legend_below(ax: Axes, handles: Mapping[str, Artist], gap: float = 36) -> None:
    """In as many columns as fit, `gap` points under the axes."""
    fig: Any = ax.get_figure()
    labels = [re.sub(r"(.{46}).{2,}(.{9})", r"\1…\2", label) for label in handles]  # by line
    letters = ax.get_position(original=True).width * fig.bbox.width / fig.dpi * 15.5
    columns = max(int(letters // (max(map(len, "\n".join(labels).split("\n"))) + 7)), 1)
    rows = -(-len(labels) // columns)
    ax.legend(
        list(handles.values()),
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=offset_copy(ax.transAxes, fig.figure, y=-gap, units="points"),
        ncols=-(-len(labels) // max(rows, 1)) or 1,
        fontsize=10,
        columnspacing=1.2,
        handlelength=2.6,
    )


def count_ticks() -> EngFormatter:
    """Writes 2500000 as 2.5M."""
    return EngFormatter(sep="")
