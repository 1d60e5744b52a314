"""Which callbacks let the fused loop run, and how long it may run before each is due."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common import callbacks as sb3
from stable_baselines3.common.callbacks import BaseCallback

from gym_rlsuite.stock import replaced_method
from rlsuite_agents.loops.rollout import EPISODE

_STOCK = (
    sb3.CallbackList,
    sb3.CheckpointCallback,
    sb3.EvalCallback,
    sb3.EveryNTimesteps,
    sb3.LogEveryNTimesteps,
    sb3.ProgressBarCallback,
    sb3.StopTrainingOnMaxEpisodes,
    sb3.StopTrainingOnNoModelImprovement,
    sb3.StopTrainingOnRewardThreshold,
)
_STEP_HOOKS = ("on_step", "_on_step", "update_locals", "update_child_locals")
_ROLLOUT_HOOKS = ("on_rollout_start", "_on_rollout_start", "on_rollout_end", "_on_rollout_end")


class PacedCallback(BaseCallback):
    """A callback that says when it is next due, so that the fused loop can run until then.

    Each class must set `fuses = True` itself: a subclass may have added work at every step.
    `_on_step` is called when due, and at other times too. `n_calls` counts the skipped calls.
    """

    fuses = False

    def calls_until_due(self) -> float:
        """1 if the very next call matters."""
        return math.inf

    def episodes_until_due(self) -> float:
        return math.inf

    def ended_episodes(self) -> np.ndarray:
        """The episodes since the last call, on either loop and with any SB3 algorithm.

        The fields are return, length, success (NaN if unknown), step and env. Copy to keep.
        """
        if self.locals.get("episodes") is not None:
            return self.locals["episodes"]
        ended = [
            (each["r"], each["l"], info.get("is_success", np.nan), self.num_timesteps, env)
            for env, info in enumerate(self.locals.get("infos", ()))
            if (each := info.get("episode"))
        ]
        return np.array(ended, EPISODE)

    def stop_with_this_policy(self) -> bool:
        """Return this from `_on_step` to stop before the present step is learned from."""
        if hasattr(self.model, "run_state"):  # SB3's own algorithms always stop so
            self.model.run_state.keeps_policy = True
        return False


def calls_until_multiple(callback: BaseCallback, period: int) -> float:
    """For a callback that fires when `n_calls % period == 0`."""
    if period <= 0:
        return math.inf
    return period - callback.n_calls % period if period == int(period) else 1


def is_idle(callback: BaseCallback) -> bool:
    """Whether this is what SB3 makes of `callback=None`."""
    is_empty = type(callback) is sb3.ConvertCallback and callback.callback is None
    return is_empty and not replaced_method(callback, _STEP_HOOKS)


def watches_rollouts(callback: BaseCallback) -> bool:
    return any(
        replaced_method(each, [hook]) and not _does_nothing(getattr(each, hook))
        for each in family(callback)
        for hook in _ROLLOUT_HOOKS
    )


def _does_nothing(method: object) -> bool:
    """SB3's template for a callback defines every hook, as `pass`."""
    code = getattr(method, "__code__", None)
    return code is not None and not code.co_names and not code.co_freevars


def why_every_step(callback: BaseCallback) -> str | None:
    """Why the callback cannot wait until it is due, if it cannot."""
    for each in family(callback):
        if vars(type(each)).get("fuses"):
            is_known = not vars(each).keys() & _STEP_HOOKS and getattr(each, "fuses", False)
        else:
            is_stock = type(each) in _STOCK and not replaced_method(each, _STEP_HOOKS)
            is_known = is_stock or is_idle(each)
        if not is_known:
            name = "function" if type(each) is sb3.ConvertCallback else type(each).__name__
            return f"the callback {name} may need to see every step"
    return "a callback watches every rollout" if watches_rollouts(callback) else None


def family(callback: BaseCallback) -> Iterator[BaseCallback]:
    """A callback and all that it calls."""
    yield callback
    children: list[Any] = []
    if isinstance(callback, sb3.CallbackList):
        children = callback.callbacks
    elif isinstance(callback, sb3.EventCallback) and type(callback) is not sb3.LogEveryNTimesteps:
        children = [callback.callback, getattr(callback, "callback_on_new_best", None)]
    for child in filter(None, children):
        yield from family(child)


def until_due(callback: BaseCallback | None) -> tuple[float, float]:
    """The calls, and the episodes, after which `on_step` must be called."""
    match callback:
        case sb3.CallbackList():
            dues = [until_due(each) for each in callback.callbacks] or [(math.inf, math.inf)]
            return min(calls for calls, _ in dues), min(episodes for _, episodes in dues)
        case PacedCallback():
            return max(callback.calls_until_due(), 1), callback.episodes_until_due()
        case sb3.EvalCallback():
            return calls_until_multiple(callback, callback.eval_freq), math.inf
        case sb3.CheckpointCallback():
            return calls_until_multiple(callback, callback.save_freq), math.inf
        case sb3.EveryNTimesteps():
            steps = callback.last_time_trigger + callback.n_steps - callback.model.num_timesteps
            return max(math.ceil(steps / callback.model.n_envs), 1), math.inf
        case sb3.StopTrainingOnMaxEpisodes():
            episodes = callback._total_max_episodes - callback.n_episodes
            return math.inf if episodes > 0 else 1, episodes
        case sb3.StopTrainingOnRewardThreshold() | sb3.StopTrainingOnNoModelImprovement():
            return 1, math.inf  # outside an EvalCallback they object at once
    return math.inf, math.inf


def skip(callback: Any, calls: int, episodes: int) -> None:
    """Count the calls that were left out, and the episodes that ended in them."""
    callback.n_calls += calls
    match callback:
        case sb3.CallbackList():
            for each in callback.callbacks:
                skip(each, calls, episodes)
        case sb3.ProgressBarCallback():
            callback.pbar.update(calls * callback.model.n_envs)
        case sb3.StopTrainingOnMaxEpisodes():
            callback.n_episodes += episodes
