"""The picture of where a policy's regret comes from."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from rlsuite_train.grading.board import Board
from rlsuite_train.grading.grade import Blame, Mistake
from rlsuite_train.plots.style import COLOURS, INK, figure

_GROUND = {"": "#f4f5f7", "#": "#b4bac6", "CH": "#3b4252", "S": "#bcdcf5", "FG": "#a9e2c8"}
_HEAT = ListedColormap(colormaps["YlOrRd"](np.linspace(0, 0.72)))  # dark arrows show on all of it
_TAKEN, _BEST = INK, COLOURS[0]
_HALO = [withStroke(linewidth=2.2, foreground="white")]
_LARGEST_BOARD, _LARGEST_CELL, _LEGIBLE_CELL = np.array([6.0, 9.0]), 0.8, 0.12  # inches


def draw_regret_map(found: Blame, title: str, path: Path) -> None:
    """Where states have no place on a board, the costliest are drawn as bars."""
    blame, mistakes, _, board = found
    # An endless loop has infinite blame, and takes the darkest colour.
    blame = np.minimum(blame, 2 * blame[np.isfinite(blame)].sum() or 1.0)
    shape = np.array((4, 7) if board.symbols is None else board.symbols.shape)
    cell = min(_LARGEST_CELL, *(_LARGEST_BOARD / shape))
    with figure(max(shape[1] * cell + 1.8, 6.4), max(shape[0] * cell + 1.4, 2.8)) as sheet:
        axes = sheet.add_subplot()
        sheet.suptitle(title, x=0.01, ha="left")
        if board.symbols is None:
            names = [board.state_name(each.state) for each in mistakes]
            axes.barh(names, [blame[each.state] for each in mistakes], color=COLOURS[1])
            axes.set(xlabel="Regret", ylabel="State")
            axes.invert_yaxis()
        else:
            _draw_cells(axes, board, blame, is_legible=cell >= _LEGIBLE_CELL)
            _mark(axes, board, mistakes, reach=max(0.45, 0.26 / cell))
        path.parent.mkdir(parents=True, exist_ok=True)
        sheet.savefig(path)


def _draw_cells(axes: Axes, board: Board, blame: np.ndarray, is_legible: bool) -> None:
    assert board.symbols is not None
    assert board.cells is not None
    ground = sum(kind * np.isin(board.symbols, list(each)) for kind, each in enumerate(_GROUND))
    colours = ListedColormap(list(_GROUND.values()))
    axes.imshow(ground, cmap=colours, vmin=-0.5, vmax=len(_GROUND) - 0.5, interpolation="nearest")
    by_cell = np.zeros(board.symbols.shape)
    np.add.at(by_cell, tuple(board.cells.T[::-1]), blame)
    if by_cell.any():
        heat = np.ma.masked_equal(by_cell, 0)
        image = axes.imshow(heat, _HEAT, PowerNorm(0.5, 0), interpolation="nearest")
        axes.figure.colorbar(image, label="Regret from this cell", shrink=0.8)
    for y, x in np.argwhere(is_legible & ~np.isin(board.symbols, [".", "#"])):
        axes.text(x, y, board.symbols[y, x], ha="center", va="center", size=8, color="#8790a3")
    axes.grid(False)
    axes.locator_params(integer=True)
    axes.spines[:].set_visible(False)
    if not board.has_scale:
        axes.set(xticks=[], yticks=[])


def _mark(axes: Axes, board: Board, mistakes: list[Mistake], reach: float) -> None:
    """Each cell's costliest state: its place in the list, the action taken and the best one."""
    assert board.cells is not None
    ranked = list(enumerate(mistakes, 1))
    worst = {tuple(board.cells[each.state]): (rank, each) for rank, each in reversed(ranked)}
    for cell, (rank, mistake) in worst.items():
        for action, colour in ((mistake.action, _TAKEN), (mistake.best_action, _BEST)):
            move = np.array(board.moves[action])
            if not move.any():
                axes.plot(*cell, "o", mfc="none", mec=colour, mew=1.5, ms=15)
                continue
            tip = tuple(cell + move / np.hypot(*move) * reach)
            style = {"arrowstyle": "-|>", "color": colour, "lw": 1.5, "path_effects": _HALO}
            axes.annotate("", tip, cell, arrowprops=style, annotation_clip=False)
        badge = {"boxstyle": "circle,pad=0.15", "fc": "white", "ec": "none"}
        axes.annotate(str(rank), cell, ha="center", va="center", size=7, bbox=badge, zorder=5)
    if worst:
        keys = [Line2D([], [], color=colour, marker=">") for colour in (_TAKEN, _BEST)]
        labels = ["Action taken", "Best action"]
        if (0, 0) in board.moves:
            keys.append(Line2D([], [], ls="none", marker="o", mfc="none", mec=_TAKEN, ms=10))
            labels.append("An action with no direction")
        axes.figure.legend(keys, labels, loc="outside lower left", ncols=3)
