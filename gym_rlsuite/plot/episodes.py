"""`plot.animation`."""

import base64
import contextlib
import copy
import html
import io
import itertools
import os
from pathlib import Path
from typing import Any

import gymnasium as gym

from gym_rlsuite import checks, exact
from gym_rlsuite.geometry import Shape
from gym_rlsuite.gridworld.changing import ChangingGridworldEnv
from gym_rlsuite.plot.sources import EnvLike, Source
from gym_rlsuite.rendering.gif import write_gif


class Animation:
    """A looping GIF, which plays when it is the result of a notebook's cell."""

    def __init__(self, gif: bytes, description: str) -> None:
        self.gif, self.description = gif, description

    def save(self, path: str | os.PathLike[str]) -> None:
        checks.choice("animation format", Path(path).suffix.lower(), [".gif"])
        Path(path).write_bytes(self.gif)

    def __repr__(self) -> str:
        return f"Animation({self.description})"

    def _repr_html_(self) -> str:
        source = f"data:image/gif;base64,{base64.b64encode(self.gif).decode()}"
        return f'<img src="{source}" alt="{html.escape(self.description)}">'


def animation(
    env: EnvLike,
    policy: Any,
    *,
    episodes: int = 1,
    seed: int = 0,
    max_frames: int = 300,
    shape: Shape | None = None,
) -> Animation:
    """A policy at play, on a copy of the env. `policy` is any source that `plot.policy` takes.

    An env that cannot draw itself is shown on its board, as is one that is given a `shape`.
    """
    from gym_rlsuite.rendering.stage import Stage, has_picture  # pygame loads only when needed

    read, most = Source(env, policy, shape), checks.integer("max_frames", max_frames, 1)
    env, count = read.env, checks.integer("episodes", episodes, 1)
    name = env.spec.id if env.spec else getattr(env.unwrapped, "name", type(env.unwrapped).__name__)
    drawn = copy_of(env) if has_picture(env) and shape is None else _on_its_board(read)
    with contextlib.closing(Stage(drawn, seed)) as stage:
        stage.viewer.caption, gif = str(name), io.BytesIO()
        played = (stage.episode(read.chooser(seed + episode)) for episode in range(count))
        write_gif(stage.frames(itertools.chain.from_iterable(played), most), gif, stage.gif_fps)
    return Animation(gif.getvalue(), f"a policy playing {name}")


def copy_of(env: gym.Env) -> gym.Env:
    """A copy that opens no window, and whose episodes leave `env` and its records as they are."""
    while type(env).__name__.endswith("Monitor"):
        env = env.env  # type: ignore[attr-defined]
    try:
        twin = _as_it_stands(copy.deepcopy(env))
    except TypeError:  # it holds a window or a clock
        if env.spec is None:
            raise ValueError("This env cannot be copied: pass one that has not drawn yet") from None
        twin = gym.make(env.spec)
    twin.unwrapped.render_mode = None
    return twin


def _as_it_stands(env: gym.Env) -> gym.Env:
    """A maze that has changed would go back to its first map at a seeded reset."""
    if isinstance(env, gym.Wrapper):
        env.env = _as_it_stands(env.env)
    return env.after if isinstance(env, ChangingGridworldEnv) and env.has_changed else env


def _on_its_board(read: Source) -> gym.Env:
    """The env's table, which `BoardViewer` draws."""
    table = exact.FiniteEnv(read.model_for("The picture of an env that cannot draw itself"))
    table.geometry, table.metadata = read.placement.restated(), table.metadata | {"render_fps": 4}
    limit = exact.model_of(read.env).time_limit
    return gym.wrappers.TimeLimit(table, limit) if limit else table
