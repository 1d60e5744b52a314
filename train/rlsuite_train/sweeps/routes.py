"""The routes that the agents learned, drawn over the env's map."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from gym_rlsuite import plot
from gym_rlsuite.maze.env import MazeEnv
from rlsuite_train.sweeps.charts import short, style_of
from rlsuite_train.sweeps.comparison import Comparison
from rlsuite_train.sweeps.page import CHART_WIDTH, Chart
from rlsuite_train.sweeps.run import Result

_WALL, _FREE, _START, _FINISH, _DANGER = "#c9cdd6", "#f7f8fa", "#b9d8f0", "#a9dfbf", "#f3b7ae"
_CELLS = {
    "#": _WALL,
    ".": _FREE,
    "S": _START,
    "F": _FINISH,
    "G": _FINISH,
    "C": _DANGER,
    "H": _DANGER,
}
_MOST_CHARTS = 12
_NEGLIGIBLE = 0.0005  # a probability that the tables show as 0.0%


class Ground(NamedTuple):
    draw: Callable[[Axes], object]
    points_of: Callable[[np.ndarray], Any]  # the x and y of states
    shape: tuple[float, float]  # height and width
    cell: float


def route_charts(comparison: Comparison) -> list[Chart]:
    """One for each agent, if the env has a map and there may be a route to show."""
    sweep, charts = comparison.sweep, []
    if all(map(comparison.never_finishes, sweep.labels)):
        return []
    for index, label in enumerate(sweep.labels[:_MOST_CHARTS]):
        results = comparison.results(label)
        kept = [result for result in results if result.route is not None]
        if not kept:
            continue
        last = sweep.job(kept[-1].number).experiment
        if (ground := _ground_of(last.make_env().unwrapped)) is None:
            break
        runs = [
            each for each in kept if sweep.job(each.number).experiment.env_args == last.env_args
        ]
        charts.append(_chart(index, label, ground, runs, len(runs) == len(results)))
    return charts


def _caption(runs: list[Result], routes: list[list[int]], is_all: bool) -> str:
    """By the exact probability of success, since a route may exist and yet never be taken."""
    success = np.array([each.final["success"] or 0.0 for each in runs])
    seeds = f"{len(runs)} seeds" if is_all else f"the last {len(runs)} seeds"
    on_seeds = f"on {len(routes)} of {seeds}"
    if len(runs) == 1:
        on_seeds = "on the one seed" if is_all else "on the last seed"
    if not routes:
        how = "almost never" if success.any() else "never"
        return f"The goal is {how} reached {f'on any of {seeds}' if len(runs) > 1 else on_seeds}."
    lengths = sorted(len(route) - 1 for route in routes)
    span = " to ".join(dict.fromkeys(map(str, (lengths[0], lengths[-1]))))
    if np.count_nonzero(success > 1 - _NEGLIGIBLE) == len(routes):
        return f"The goal is reached {on_seeds}, in {span} steps."
    over = f"over {seeds}" if len(runs) > 1 else on_seeds
    caption = f"The goal is reached in {success.mean():.1%} of episodes {over}."
    caption += f" When all goes well, it takes {span} steps."
    if undrawn := len(runs) - len(routes):
        caption += f" No route is drawn for {undrawn} of the seeds, whose success rate is 0.0%."
    return caption


def _chart(index: int, label: str, ground: Ground, runs: list[Result], is_all: bool) -> Chart:
    routes = [
        each.route for each in runs if each.route and (each.final["success"] or 0) >= _NEGLIGIBLE
    ]
    counts = Counter(map(tuple, routes))

    def draw(sheet: Figure) -> None:
        axes = sheet.subplots()
        ground.draw(axes)
        axes.set(aspect="equal", title=short(label), autoscale_on=False)
        axes.set_axis_off()
        for place, (route, count) in enumerate(counts.items()):
            nudge = ground.cell * 0.4 * ((place + 0.5) / len(counts) - 0.5)
            x, y = np.add(ground.points_of(np.array(route)), nudge)
            width = 1 + 1.5 * count / len(runs)
            look = {"color": style_of(index)["color"], "alpha": 0.7, "markersize": 2.2 * width}
            axes.plot(x, y, "o-", linewidth=width, markeredgewidth=0, **look)

    height = min((CHART_WIDTH - 0.1) * ground.shape[0] / ground.shape[1], 3.4) + 0.4
    return Chart(f"route-{index + 1}", _caption(runs, routes, is_all), draw, height)


def _ground_of(env: Any) -> Ground | None:
    if isinstance(env, MazeEnv):
        places = env.mdp.observations
        return Ground(lambda axes: _draw_maze(env, axes), lambda at: places[at].T, (1, 1), 0.02)
    if not plot.has_board(env):
        return None
    placed = plot.sources.placement_of(env)
    return _grid_ground(list(map("".join, placed.geometry.symbols)), placed.points)


def _grid_ground(rows: list[str], points_of: Callable[[np.ndarray], Any]) -> Ground:
    colours = {symbol: to_rgb(colour) for symbol, colour in _CELLS.items()}
    pixels = np.array([[colours.get(symbol, colours["."]) for symbol in row] for row in rows])
    height, width, _ = pixels.shape

    def draw(axes: Axes) -> None:
        axes.imshow(pixels, interpolation="nearest")
        if max(height, width) <= 60:
            rule: dict[str, Any] = {"colors": "#e0e3ea", "linewidth": 0.5}
            axes.hlines(np.arange(height + 1) - 0.5, -0.5, width - 0.5, **rule)
            axes.vlines(np.arange(width + 1) - 0.5, -0.5, height - 0.5, **rule)

    return Ground(draw, points_of, (height, width), 1)


def _draw_maze(env: MazeEnv, axes: Axes) -> None:
    axes.add_patch(Rectangle((0, 0), 1, 1, color=_WALL))
    for left, bottom, right, top in env.maze.rooms:
        axes.add_patch(Rectangle((left, bottom), right - left, top - bottom, color=_FREE))
    x, y = np.transpose([env.maze.start, env.maze.goal])
    axes.scatter(x, y, s=170, c=[_START, _FINISH])
    axes.set(xlim=(0, 1), ylim=(0, 1))
