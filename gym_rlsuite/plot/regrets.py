"""`plot.regret`."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.lines import Line2D

from gym_rlsuite import exact
from gym_rlsuite.exact.envs import as_env
from gym_rlsuite.geometry import Placement, Shape
from gym_rlsuite.plot import labels
from gym_rlsuite.plot.canvas import Canvas, Panels, panels_of
from gym_rlsuite.plot.labels import AxesLike
from gym_rlsuite.plot.policies import initials, sign_keys
from gym_rlsuite.plot.sources import EnvLike, Source, placement_of
from gym_rlsuite.plot.style import COLOURS, HALO, INK, styled

_HEAT = ListedColormap(colormaps["YlOrRd"](np.linspace(0, 0.72)))  # dark arrows show on all of it
_TAKEN, _BEST = INK, COLOURS[0]
_BADGE = {"boxstyle": "circle,pad=0.15", "fc": "white", "ec": "none"}
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center_baseline", "zorder": 5}


@styled()
def regret(
    env: EnvLike,
    source: object,
    ax: AxesLike = None,
    *,
    gamma: float | None = None,
    deterministic: bool = True,
    count: int = 10,
    title: str | None = None,
    shape: Shape | None = None,
    panel: Panels = None,
    kind: str | None = None,
) -> Axes:
    """Where a policy loses against the optimum: each cell's share of the regret.

    The `count` costliest states show the action taken beside the best one.

    :param source: anything that `policy` takes, or an `exact.Diagnosis`.
    :param gamma: the discount, as in `exact.diagnose`.
    :param title: to stand before the regret.
    """
    if isinstance(source, exact.Diagnosis):
        placement, found = placement_of(as_env(env), shape), source
        if len(found.blame) != placement.n_rows:
            raise ValueError(
                f"This diagnosis has {len(found.blame):,} rows, so it is another env's"
            )
    else:
        read = Source(env, source, shape, kind, gamma, deterministic)
        read.model_for("Regret")
        placement = read.placement
        gamma = read.gamma if isinstance(source, exact.Solution) else gamma
        found = exact.diagnose(read.env, read.policy, gamma=gamma, deterministic=deterministic)
    # Several states may have one row, whose blame must count once.
    states = np.unique(placement.rows, return_index=True)[1]
    states = states[np.argsort(-found.blame[placement.rows[states]], kind="stable")]
    states = states[found.blame[placement.rows[states]] > 0]
    blame, first = found.blame[placement.rows], placement.mdp.first_action if placement.mdp else 0
    found = found._replace(action=found.action - first, best_action=found.best_action - first)
    title = f"{title}: regret" if title else "Regret"
    title += f" {found.regret:,.4g}".replace("inf", "∞")
    if found.gamma < 1:
        title += labels.discount(found.gamma)
    if max(0.01 * found.regret, 1e-9) < abs(rest := found.time_limit_regret) < np.inf:
        title += f"\n{found.blame.sum():,.4g} from states, {rest:+,.4g} from the time limit"
    if elsewhere := blame[states[~placement.is_placed[states]]].sum():
        title += f" ({elsewhere:.3g} from states not shown)"
    states = states[placement.is_placed[states]]
    # An endless loop has infinite blame, and takes the darkest colour.
    blame = np.minimum(blame, 2 * blame[np.isfinite(blame)].sum() or 1.0)
    if placement.geometry.y is None:
        return _draw_bars(placement, found, blame, states, ax, title)
    panels = panels_of(placement, placement.shown)
    if len(panels) > 2:
        panels = list(dict.fromkeys(placement.panel[states].tolist()))[:6] or panels[:1]
        if len(set(placement.panel[states])) > 6 and panel is None:
            title += " (the 6 costliest panels)"
    canvas = Canvas(placement, ax, title, panel, panels)
    _draw_cells(canvas, blame, states, np.isinf(found.blame).any())
    _mark(canvas, found, states[:count])
    return canvas.first


def _draw_cells(canvas: Canvas, blame: np.ndarray, states: np.ndarray, is_endless: bool) -> None:
    if not len(states):
        return
    placement = canvas.placement
    cells = np.column_stack([placement.panel, placement.y, placement.x])[states]
    cell = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
    totals = np.zeros(len(blame))
    totals[states] = np.bincount(cell, blame[states])[cell]
    scale = ScalarMappable(PowerNorm(0.5, 0, totals.max()), _HEAT)
    for ax, here in canvas.panels(states):
        canvas.paint(ax, here, totals[here], scale)
    bar = canvas.colour_bar(scale, "Regret from this cell")
    if is_endless:
        ticks = [tick for tick in bar.get_ticks() if tick <= blame.max() / 2]
        bar.set_ticks([*ticks, totals.max()], labels=[*(f"{tick:g}" for tick in ticks), "∞"])


def _mark(canvas: Canvas, found: exact.Diagnosis, worst: np.ndarray) -> None:
    """Each cell's costliest state: its place in the list, the action taken and the best one."""
    if not len(worst):
        return
    placement, geometry, signed = canvas.placement, canvas.geometry, set()
    for ax, states in canvas.panels(worst):
        for point, state in {placement.points(each): each for each in states[::-1]}.items():
            row = placement.rows[state]
            for action, colour in ((found.action[row], _TAKEN), (found.best_action[row], _BEST)):
                if any(geometry.moves[action] or ()):
                    _draw_arrow(canvas, ax, point, action, colour)
                else:
                    _draw_sign(canvas, ax, point, action, colour)
                    signed.add(int(action))
            if geometry.has_arrows:
                rank, size = worst.tolist().index(state) + 1, 8 if max(geometry.shape) <= 20 else 6
                ax.annotate(str(rank), point, size=size, bbox=_BADGE, **_CENTRED)
    look: dict[str, Any] = {"marker": ">"} if geometry.has_arrows else {"marker": "s", "ls": ""}
    keys = {"Action taken": _TAKEN, "Best action": _BEST}
    handles = {name: Line2D([], [], color=colour, **look) for name, colour in keys.items()}
    canvas.legend(handles | sign_keys(geometry, sorted(signed)))


def _draw_arrow(canvas: Canvas, ax: Axes, point: Any, action: int, colour: str) -> None:
    move = np.array([canvas.geometry.moves[action]])
    reach = max(0.48, max(canvas.geometry.shape) / 34)
    shift = move / np.linalg.norm(move) * reach
    canvas.arrows(ax, point, shift, reach / 11, color=colour, clip_on=False, path_effects=HALO)


def _draw_sign(canvas: Canvas, ax: Axes, point: Any, action: int, colour: str) -> None:
    """The action taken is on the left and the best on the right, clear of any arrows."""
    shift = [-0.25 if colour == _TAKEN else 0.25, 0.26 * canvas.geometry.has_arrows]
    at, sign = tuple(point + canvas.step * shift), initials(canvas.geometry)[action]
    ax.annotate(sign, at, color=colour, size=9, weight="bold", path_effects=HALO, **_CENTRED)


def _draw_bars(
    placement: Placement,
    found: exact.Diagnosis,
    blame: np.ndarray,
    states: np.ndarray,
    ax: AxesLike,
    title: str,
) -> Axes:
    geometry, x = placement.geometry, placement.points(states)[0]
    ax = labels.chart(ax, title, geometry.x, "Regret from this state")
    centres, names = geometry.centres[0], geometry.action_names
    if len(centres) > 200:
        ax.vlines(x, 0, blame[states], COLOURS[1])
    else:
        ax.bar(x, blame[states], 0.7, color=COLOURS[1])
    for at, state in zip(x[: 12 if len(centres) <= 8 else 1], states, strict=False):
        row = placement.rows[state]
        text = f"takes {names[found.action[row]]}\nbest: {names[found.best_action[row]]}"
        ax.annotate(
            text, (at, blame[state]), (0, 3), textcoords="offset points", ha="center", size=9
        )
    ax.set(
        xlim=(centres[0] - 0.7, centres[-1] + 0.7),
        ylim=(0, 1.2 * blame[states].max(initial=0) or 1),
    )
    if np.isinf(found.blame).any():
        ax.set(yticks=[0, blame.max()], yticklabels=["0", "∞"])
    return ax
