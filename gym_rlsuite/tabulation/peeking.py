"""Noticing a policy that looks at an env's present state, rather than at its observation."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite.tabulation.constants import IsolatedThawer
from gym_rlsuite.tabulation.errors import Interruption
from gym_rlsuite.tabulation.patches import LOCK, Sandbox
from gym_rlsuite.tabulation.unread import Call
from gym_rlsuite.tabulation.workspace import Workspace
from gym_rlsuite.twins.inspection import has_own_masks

_STEPS = 60
_FIXED = ("env", "spec", "metadata", "observation_space", "action_space", "np_random")


@contextlib.contextmanager
def attributes_read() -> Iterator[dict[int, tuple[gym.Env, set[str]]]]:
    """Yields each env whose own attributes this thread reads inside, with their names."""
    found: dict[int, tuple[gym.Env, set[str]]] = {}
    thread, plain = threading.get_ident(), object.__getattribute__

    def noting(env: gym.Env, name: str) -> Any:
        is_data = name in plain(env, "__dict__") and name.lstrip("_") not in _FIXED
        if is_data and threading.get_ident() == thread:
            found.setdefault(id(env), (env, set()))[1].add(name)
        return plain(env, name)

    with LOCK, contextlib.ExitStack() as stack:
        if outer := vars(gym.Env).get("__getattribute__"):  # a policy may itself call `exact`
            stack.callback(setattr, gym.Env, "__getattribute__", outer)
        else:
            stack.callback(delattr, gym.Env, "__getattribute__")
        gym.Env.__getattribute__ = noting  # type: ignore[method-assign,assignment]
        yield found


def changes_in_play(env: gym.Env, is_changed: Callable[[], bool]) -> bool:
    """Whether `is_changed()` comes true during some random steps, which leave `env` as it was."""
    with contextlib.suppress(Exception, Interruption), isolated(env) as copied:
        return any(is_changed() for _ in _random_steps(copied))
    return False  # an env that cannot be played so


@contextlib.contextmanager
def isolated(env: gym.Env) -> Iterator[gym.Env]:
    """The env on a copy of its values, with its own generators and with its output swallowed."""
    with LOCK:
        workspace, sandbox = Workspace(env), Sandbox(None)
        with workspace.entered(), sandbox.entered():
            workspace.fill(IsolatedThawer(workspace.kept, sandbox.generators, Call()))
            yield workspace.env


def _random_steps(env: Any) -> Iterator[None]:
    has_ended, has_method = True, has_own_masks(env.unwrapped)
    for _ in range(_STEPS):
        if has_ended:
            has_ended, info = False, env.reset()[1]
        else:
            mask = env.unwrapped.action_masks() if has_method else info.get("action_mask")
            allowed = None if mask is None else np.asarray(mask, bool).astype(np.int8)
            *_, terminated, truncated, info = env.step(env.action_space.sample(allowed))
            has_ended = terminated or truncated
        yield
