"""The routes that the agents learned, on the env's board."""

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes

from gym_rlsuite import plot
from gym_rlsuite.plot.style import line_style
from rlsuite_train.sweeps.findings import Findings
from rlsuite_train.sweeps.page import CHART_WIDTH, Chart, Section
from rlsuite_train.sweeps.plan import KEPT_ROUTES
from rlsuite_train.sweeps.run import Result
from rlsuite_train.sweeps.wording import shortened

_MOST_CHARTS = 12
_NEGLIGIBLE = 0.0005  # a probability that the tables show as 0.0%


def route_section(found: Findings) -> Section:
    text = (
        "The greedy policy's likeliest way from the start to the goal, for each of the last seeds, "
        "with a dot for every step. The more seeds share a route, the thicker it is. Where moves "
        "can fail, episodes take longer on average."
    )
    return Section("Learned routes", [text] * bool(charts := route_charts(found)), charts=charts)


def route_charts(found: Findings) -> list[Chart]:
    """A chart for each agent, if the env has a board and a goal, and any agent may finish."""
    sweep, charts = found.sweep, []
    if all(map(found.never_finishes, sweep.labels)):
        return []
    for label in sweep.labels[:_MOST_CHARTS]:
        kept = found.results_of(found.best[label], found.scoring[-KEPT_ROUTES:])
        if not (kept := [result for result in kept if result.route is not None]):
            continue
        last = sweep.job(kept[-1].number).experiment
        if not (last.scorer.task.mdp.success.any() and plot.has_board(last.scorer.env)):  # type: ignore[union-attr]
            break
        runs = kept[-1:] if sweep.arms[0].has_env_per_seed else kept
        charts.append(_chart(found, label, last.scorer.env, runs))
    return charts


def _chart(found: Findings, label: str, env: gym.Env, runs: list[Result]) -> Chart:
    index = found.sweep.labels.index(label)
    routes = [each.route for each in runs if each.route and not _is_negligible(each)]

    def draw(ax: Axes) -> None:
        plot.routes(env, routes, ax, color=line_style(index)["color"]).set_title(shortened(label))
        if ax.get_aspect() != "auto":  # a board, which needs only its own height
            shape = abs(np.ptp(ax.get_ylim()) / np.ptp(ax.get_xlim()))
            ax.get_figure(root=True).set_figheight(min(CHART_WIDTH * shape, 3.4) + 0.7)  # type: ignore[union-attr]

    caption = _caption(runs, routes, len(runs) == len(found.scoring))
    return Chart(f"route-{index + 1}", caption, f"The routes of {label}. {caption}", draw)


def _is_negligible(run: Result) -> bool:
    return run.final["success"] is not None and run.final["success"] < _NEGLIGIBLE


def _caption(runs: list[Result], routes: list[list[int]], is_all: bool) -> str:
    """How often the goal is reached, by the exact probability: a route may be all but unused."""
    success = np.array([each.final["success"] or 0.0 for each in runs])
    seeds = f"{len(runs)} seeds" if is_all else f"the last {len(runs)} seeds"
    on_seeds = f"on {len(routes)} of {seeds}"
    if len(runs) == 1:
        on_seeds = "on the one seed" if is_all else "on the last seed"
    if runs[0].final["success"] is None:  # the env does not say what its goal is
        return f"An ending that pays well can be reached {on_seeds}." if routes else "No route."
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
