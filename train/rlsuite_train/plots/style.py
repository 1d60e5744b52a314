"""The look of every figure. It needs no pyplot or display, and leaves the user's style alone."""

import contextlib
from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6f4c9b", "#7f7f7f")
"""Okabe and Ito's, mostly, which stay apart under colour blindness."""
INK, FAINT_INK = "#1f2430", "#667085"
OPTIMUM_LINE: dict[str, Any] = {"color": INK, "linestyle": (0, (4, 3)), "linewidth": 1.1}

STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#c5cad3",
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 12,
    "figure.dpi": 130,
    "font.size": 10,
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


def count_ticks() -> EngFormatter:
    """Writes 2500000 as 2.5M."""
    return EngFormatter(sep="")
