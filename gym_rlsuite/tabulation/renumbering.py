"""Noticing a wrapper that renumbers the actions, but passes on the mask of the env under it."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from weakref import WeakSet

import gymnasium as gym
import numpy as np

from gym_rlsuite.stock import replaced_method
from gym_rlsuite.tabulation.errors import Interruption
from gym_rlsuite.tabulation.peeking import isolated
from gym_rlsuite.twins.inspection import has_own_masks, wrappers_of

_STEPS = 400
_TRIES = 10  # a wrapper that only adds noise does not give one other action so often
_PASSED: WeakSet[gym.Env] = WeakSet()


def check_mask_numbering(env: gym.Env) -> None:
    """Raise a `ValueError` if the env's masks speak of other actions than its own."""
    if not isinstance(env, gym.Wrapper) or env in _PASSED:
        return
    suspects = [
        type(each).__name__
        for each in wrappers_of(env)
        if isinstance(each, gym.ActionWrapper) or replaced_method(each, ["step"])
    ]
    if suspects and (pair := _renumbered(env)):
        raise ValueError(
            f"{' or '.join(suspects)} turns action {pair[0]} into {pair[1]}, but passes on the "
            "action mask of the env under it. Have it reorder the mask too, or drop it: in "
            'info["action_mask"] at reset() and step(), and in any action_masks()'
        )
    _PASSED.add(env)


def _renumbered(env: gym.Env) -> tuple[int, int] | None:
    """An action that always arrives as one other action, under masks that are the inner ones."""
    arrivals, is_restricted = defaultdict(list), False
    with contextlib.suppress(Exception, Interruption), isolated(env) as copied:
        for action, arrived, mask, inner_mask in _steps(copied):
            if not np.array_equal(mask, inner_mask):
                return None
            arrivals[action].append(arrived)
            is_restricted |= not mask.all()
    for action, inner in arrivals.items():
        if is_restricted and len(inner) >= _TRIES and {*inner} == {inner[0]} != {action}:
            return action, inner[0]
    return None


def _steps(env: Any) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
    """Random steps: the action and the mask before it, outside the wrappers and inside."""
    arrived: list[Any] = []
    base, inner = env.unwrapped, {}

    def noting(method: Any) -> Any:
        def call(*arguments: Any, **options: Any) -> Any:
            arrived.extend(arguments)
            inner["mask"] = _mask(base, (result := method(*arguments, **options))[-1])
            return result

        return call

    base.step, base.reset, info = noting(base.step), noting(base.reset), None
    for _ in range(_STEPS):
        info = env.reset()[1] if info is None else info
        masks, info = (_mask(env, info), inner["mask"]), None
        action, arrived[:] = int(env.action_space.sample(masks[0].astype(np.int8))), []
        with contextlib.suppress(Exception):  # the env may refuse what arrives
            *_, terminated, truncated, given = env.step(action)
            info = None if terminated or truncated else given
        if arrived:
            yield action, int(arrived[0]), *masks


def _mask(env: Any, info: dict[str, Any]) -> np.ndarray:
    mask = np.ones(env.action_space.n, bool) & np.asarray(info.get("action_mask", True), bool)
    masker: Any = next(filter(has_own_masks, [*wrappers_of(env), env.unwrapped]), None)
    return mask if masker is None else mask & np.asarray(masker.action_masks(), bool)
