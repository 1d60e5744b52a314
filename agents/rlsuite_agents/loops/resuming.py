"""A run and its episodes in progress: into a file or a copy, out of it, and back into an env."""

import dataclasses
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from gym_rlsuite.twins import inspect_env
from rlsuite_agents.core.memory import Memory
from rlsuite_agents.loops import sub_envs
from rlsuite_agents.loops.episode_history import EpisodeHistory
from rlsuite_agents.loops.state import RunState, Step
from rlsuite_agents.loops.watch import EnvWatch


def for_copy(state: RunState, env: VecEnv | None) -> RunState:
    """What a pickle or a copy of the model takes."""
    state.notice_env_use()
    # A watch holds on to its env, which someone may have taken off the model to pickle it.
    watch = state.env_watch if state.env_watch and state.env_watch.vec_env is env else None
    needs_reset = state.needs_reset or state.is_mid_step or watch is not state.env_watch
    return dataclasses.replace(state, env_watch=watch, needs_reset=needs_reset, is_mid_step=False)


def as_plain_data(state: RunState, env: VecEnv | None, is_normalized: bool) -> dict[str, Any]:
    return {
        "planned_episodes": state.planned_episodes,
        "history": state.history.as_plain_data(),
        "episodes_in_progress": _episodes_in_progress(state, env, is_normalized),
    }


def _episodes_in_progress(
    state: RunState, env: VecEnv | None, is_normalized: bool
) -> dict[str, Any] | None:
    """None if there are none that could go on."""
    state.notice_env_use()
    if state.is_mid_step:
        return None
    envs = state.saved_envs
    if env is not None and state.env_watch is not None:
        found = inspect_env(env)
        is_intact = state.env_watch.vec_env is env and not (state.needs_reset or found.onlooker)
        envs = list(map(sub_envs.snapshot, found.sub_envs)) if is_intact else None
    # The originals of a step under VecNormalize are the env's, which the file does not hold.
    pending = None if is_normalized else state.pending
    if not envs and pending is None:
        return None
    return {
        "envs": envs or None,
        "observation": state.observation,
        "memory": state.memory,
        "needs_start": state.needs_start,
        "pending": pending and pending.as_plain_data(),
    }


def restore(state: RunState, data: dict[str, Any], n_envs: int, force_reset: bool) -> None:
    """Take what `as_plain_data` gave. Episodes go on only with as many sub-environments."""
    state.planned_episodes = data.get("planned_episodes")
    state.history = EpisodeHistory(**data.get("history", {"skipped": state.episodes}))
    if (saved := data["episodes_in_progress"]) is None:
        return
    pending = saved.get("pending") and Step(**saved["pending"])
    if n_envs == len(pending.dones if pending else saved["envs"]):
        state.pending, state.memory = pending, Memory(saved["memory"])
        state.needs_start = saved.get("needs_start", False)
        if not force_reset:
            state.observation, state.saved_envs = saved["observation"], saved["envs"]


def resume(state: RunState, env: VecEnv, grounds: Callable[[], Any]) -> bool:
    """Put `env` where the saved one stood. False if nothing was saved, or it has other rules."""
    if not (saved := state.saved_envs):
        return False
    found = inspect_env(env)
    if found.onlooker or not found.sub_envs or not all(map(sub_envs.fits, found.sub_envs, saved)):
        return False
    env.reset()
    for sub_env, snapshot in zip(found.sub_envs, saved, strict=True):
        sub_envs.resume(sub_env, snapshot)
    state.needs_reset, state.env_watch, state.saved_envs = False, EnvWatch(env), None
    state.env_watch.mark_closely()
    state.grounds = None if state.pending else (grounds(), [])
    return True
