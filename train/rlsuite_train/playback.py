"""What the command shows on a `Stage`: a model's overlays, and a route."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from rich.text import Text

from gym_rlsuite.env import KernelEnv
from gym_rlsuite.geometry import Placement
from gym_rlsuite.plot.route_search import Stop
from gym_rlsuite.plot.sources import Source
from gym_rlsuite.rendering.stage import Stage, has_picture
from gym_rlsuite.rollout import Moment
from gym_rlsuite.twins import inspect_env, twin_of
from rlsuite_train.environments import make_env

_STYLES = {"start": "blue", "goal": "green", "hazard": "red"}


def open_stage(
    env_id: str, env_args: Mapping[str, Any], seed: int | None, *, has_window: bool = False
) -> Stage:
    if not has_picture(env := make_env(env_id, env_args)):
        raise ValueError(f"{env_id} has no picture")
    if not isinstance(env.unwrapped, KernelEnv):
        env = make_env(env_id, env_args, "rgb_array")
    return Stage(env, seed, has_window=has_window)


def set_overlays(stage: Stage, model: object) -> None:
    """Give its viewer the model's values, policy and visits, if that can draw them."""
    viewer = stage.viewer
    # The viewer draws the bare env, whose actions and observations a wrapper may rename.
    if not isinstance(viewer.env, KernelEnv) or inspect_env(stage.env).unknown:
        return
    try:
        read = Source(viewer.env, model)
        values = read.values
        actions = read.weights.argmax(axis=1) if read.n_actions else read.played
    except ValueError:  # the states have no cells, or the model sees them through a wrapper
        return
    visits = model.visits.sum(axis=1) if hasattr(model, "visits") else None
    viewer.set_overlays(read.by_row(values), read.by_row(actions) + read.first_action, visits)


def along(stage: Stage, route: list[Stop]) -> Iterator[Moment]:
    """Put the stage's env at each stop in turn."""
    twin, total, drawn = twin_of(stage.env.unwrapped), 0.0, stage.viewer.env
    assert twin.mdp is not None
    for steps, stop in enumerate(route):
        total += twin.mdp.reward.item(stop.outcome) if steps else 0.0
        twin.write(np.array(stop), steps, total)
        drawn.episode_steps, drawn.episode_return = steps, total
        yield Moment(steps, total, steps == len(route) - 1)


def route_text(placement: Placement, route: list[Stop], width: int) -> Text | None:
    """The board with each step's number, mod 10. None without a board that fits in `width`."""
    geometry = placement.geometry
    if geometry.y is None or geometry.y_up or max(geometry.shape) + 2 > width:
        return None
    symbols, styles = geometry.symbols.copy(), np.full(geometry.shape, "dim", object)
    for kind, style in _STYLES.items():
        styles[geometry.kinds()[kind]] = style
    for step, (state, _) in enumerate(route):
        if placement.is_placed[state]:
            cell = placement.y[state], placement.x[state]
            symbols[cell], styles[cell] = str(step % 10), "bold yellow"
    gap = " " * (2 * geometry.shape[1] + 2 <= width)
    rows = zip(np.char.add(symbols, gap).tolist(), styles, strict=True)
    return Text("\n").join(Text.assemble("  ", *zip(*row, strict=True)) for row in rows)
