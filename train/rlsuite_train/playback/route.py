"""A policy's likeliest way to success, and that way drawn in text."""

import heapq
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from rich.text import Text

from gym_rlsuite.dynamics import NO_OUTCOME, RESTART
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.rollout import Moment
from gym_rlsuite.twins import twin_of
from rlsuite_train.playback.gymnasium_envs import grid_rows
from rlsuite_train.playback.stage import Stage

_STYLES = {"#": "dim", ".": "dim", "S": "blue", "F": "green", "G": "green", "C": "red", "H": "red"}


class Stop(NamedTuple):
    state: int
    outcome: int  # that led to it


def likeliest_route(mdp: FiniteMDP, policy: np.ndarray) -> list[Stop]:
    """Dijkstra's search on -log(probability). It is empty if the policy by row never succeeds."""
    starts = np.flatnonzero(mdp.start).tolist()
    waiting = [(-math.log(mdp.start[each]), 0, Stop(each, NO_OUTCOME), -1) for each in starts]
    heapq.heapify(waiting)
    settled: dict[int, tuple[Stop, int]] = {}
    while waiting:
        cost, steps, stop, previous = heapq.heappop(waiting)
        if stop.outcome != NO_OUTCOME and mdp.terminated[stop.outcome]:
            route = [stop]
            while previous >= 0:
                stop, previous = settled[previous]
                route.append(stop)
            return route[::-1]
        if stop.state not in settled:
            settled[stop.state] = stop, previous
            for chance, following in _ways_on(mdp, stop.state, policy[mdp.rows[stop.state]]):
                heapq.heappush(waiting, (cost - math.log(chance), steps + 1, following, stop.state))
    return []


def _ways_on(mdp: FiniteMDP, state: int, action: int) -> Iterator[tuple[float, Stop]]:
    pair = state * mdp.n_actions + action
    for outcome in range(mdp.offsets[pair], mdp.offsets[pair + 1]):
        fails = mdp.terminated[outcome] and not mdp.success[outcome]
        if mdp.probability[outcome] > 0 and mdp.next_state[outcome] != RESTART and not fails:
            yield mdp.probability.item(outcome), Stop(mdp.next_state.item(outcome), outcome)


def along(stage: Stage, route: list[Stop]) -> Iterator[Moment]:
    """Put the stage's env at each stop in turn."""
    twin, total, drawn = twin_of(stage.env.unwrapped), 0.0, stage.viewer.env
    assert twin.mdp is not None
    for steps, stop in enumerate(route):
        total += twin.mdp.reward.item(stop.outcome) if steps else 0.0
        twin.write(np.array(stop), steps, total)
        drawn.episode_steps, drawn.episode_return = steps, total
        yield Moment(steps, total, steps == len(route) - 1)


def route_text(stage: Stage, route: list[Stop], width: int) -> Text | None:
    """The grid with each step's number, mod 10. None without a grid that fits in `width`."""
    viewer: Any = stage.viewer
    states = np.array([stop.state for stop in route])
    if rows := grid_rows(stage.env):
        ys, xs = np.divmod(states, len(rows[0]))
    elif hasattr(viewer, "geometry"):
        rows, (xs, ys) = list(map("".join, viewer.geometry.symbols)), viewer.cells_of(states)
    if not rows or max(len(rows), len(rows[0])) + 2 > width:
        return None
    gap = " " * (2 * len(rows[0]) + 2 <= width)
    cells = [[(symbol + gap, _STYLES.get(symbol, "")) for symbol in row] for row in rows]
    for step, (x, y) in enumerate(zip(xs, ys, strict=True)):
        cells[y][x] = (f"{step % 10}{gap}", "bold yellow")
    return Text("\n").join(Text.assemble("  ", *row) for row in cells)
