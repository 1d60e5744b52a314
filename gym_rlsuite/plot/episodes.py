"""`plot.animation`."""

import base64
import contextlib
import copy
import html
import io
import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite import checks, exact
from gym_rlsuite.exact.envs import as_env
from gym_rlsuite.plot.sources import Source, normalizer_of
from gym_rlsuite.rendering.gif import write_gif
from gym_rlsuite.rollout import Chooser, greedy
from gym_rlsuite.rows import as_numbers, unstacked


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
    env: Any,
    policy: Any,
    *,
    episodes: int = 1,
    seed: int = 0,
    max_frames: int = 300,
    shape: tuple[int, int] | None = None,
) -> Animation:
    """A policy at play, on a copy of the env. `policy` is any source that `plot.policy` takes.

    An env that cannot draw itself is shown on its board, as is one that is given a `shape`.
    """
    from gym_rlsuite.rendering.stage import Stage, has_picture  # pygame loads only when needed

    normalize = normalizer_of(env, policy)
    env, most = as_env(env), checks.integer("max_frames", max_frames, 1)
    name = env.spec.id if env.spec else getattr(env.unwrapped, "name", type(env.unwrapped).__name__)
    if has_picture(env) and shape is None:
        drawn = copy_of(env)
        choose = chooser_of(env, policy, seed, lambda: Source(env, policy), normalize)
    else:
        drawn, choose = _on_its_board(env, policy, seed, shape)
    with contextlib.closing(Stage(drawn, seed)) as stage:
        stage.viewer.caption, gif = str(name), io.BytesIO()
        played = (stage.episode(choose) for _ in range(checks.integer("episodes", episodes, 1)))
        write_gif(stage.frames(itertools.chain.from_iterable(played), most), gif, stage.gif_fps)
    return Animation(gif.getvalue(), f"a policy playing {name}")


def copy_of(env: gym.Env) -> gym.Env:
    """One that opens no window, and whose episodes leave `env` and its records as they are."""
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


def _as_it_stands(env: Any) -> gym.Env:
    """A maze that has changed would go back to its first map at a seeded reset."""
    if isinstance(env, gym.Wrapper):
        env.env = _as_it_stands(env.env)
    elif isinstance(after := getattr(env, "after", None), exact.FiniteEnv):
        return after if after.geometry is getattr(env, "geometry", ()) else env
    return env


def chooser_of(
    env: gym.Env, policy: Any, seed: int, read: Callable[[], Source], normalize: Any
) -> Chooser:
    """`read` is called only for a table, since a model can play where no picture has its states."""
    if hasattr(policy, "predict"):
        return greedy(policy, normalize)
    generator, space = np.random.default_rng(seed), env.observation_space
    count, first = getattr(env.action_space, "n", 0), getattr(env.action_space, "start", 0)

    def drawn(answer: Any) -> Any:
        if not count or np.shape(answer) != (count,):
            return answer
        return int(
            first + generator.choice(count, p=np.divide(answer, np.sum(answer, dtype=float)))
        )

    if callable(policy):
        return lambda observation, _: drawn(policy(observation))
    source = read()
    if source.mdp is None and isinstance(space, gym.spaces.Box):
        raise ValueError("No table can play a continuous env: pass a model or a function")
    every = (unstacked(space, each) for each in source.placement.observations)
    states = {_key(space, each): state for state, each in enumerate(every)}
    return lambda observation, _: drawn(source.played[states[_key(space, observation)]])


def _key(space: gym.Space, observation: Any) -> tuple[float, ...]:
    return tuple(as_numbers(space, observation).tolist())


def _on_its_board(env: gym.Env, policy: Any, seed: int, shape: Any) -> tuple[gym.Env, Chooser]:
    source = Source(env, policy, shape)
    source.model_for("The picture of an env that cannot draw itself")
    mdp, limit = exact.model_of(env)
    table, generator = exact.FiniteEnv(mdp), np.random.default_rng(seed)
    table.geometry, table.metadata = source.placement.restated(), table.metadata | {"render_fps": 4}
    return (
        gym.wrappers.TimeLimit(table, limit) if limit else table,
        lambda *_: (
            mdp.first_action + generator.choice(mdp.n_actions, p=source.played[table.state[0]])
        ),
    )
