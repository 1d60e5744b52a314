"""Hands steps that an env made in Python to the learner, one sub-environment at a time."""

import array
import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from gym_rlsuite.jit import Compiled, compiled, pin, unpin
from rlsuite_agents.core.learner import BAD_REWARD, Learner
from rlsuite_agents.loops.masks import ActionMasks, Mask
from rlsuite_agents.loops.state import RunState, Setup, Step

_LARGEST_REWARD = float(np.finfo(np.float32).max)

ByMask = dict[bool, Callable[..., Any]]
"""A function by `mask is None`, since compiled code has a version for each."""


@compiled
def _start(learner: Learner, env: int, observation: Any, mask: Mask) -> int:
    return unpin(learner).start(env, observation, mask)


@compiled
def _step(
    learner: Learner,
    env: int,
    reward: float,
    observation: Any,
    mask: Mask,
    terminated: bool,
    truncated: bool,
) -> int:
    return unpin(learner).step(env, reward, observation, mask, terminated, truncated)


class Feeder:
    def __init__(self, setup: Setup, state: RunState) -> None:
        self.setup, self.state, self.encode = setup, state, setup.encode
        self.record_infos, self.settle = setup.record_infos, setup.settle
        self.actions = state.next_actions(setup.env.num_envs)
        self.n_actions, self.first_action = int(setup.action_space.n), int(setup.action_space.start)
        self.masks = (
            ActionMasks(setup.env, self.n_actions, state.infos) if setup.uses_masks else None
        )
        learner = setup.learner
        self.starts, self.steps = (
            bind(learner, _start, _step)
            if setup.is_compiled
            else [in_python(learner.start), in_python(learner.step)]
        )
        self._float32 = array.array("f", [0.0])  # rounds a number faster than NumPy does

    def start_episodes(self) -> None:
        """Choose the first action in every sub-environment."""
        for env, observation in enumerate(unbatch(self.state.observation)):
            self.start_episode(env, observation, self.first_mask(env))
        self.state.needs_start, self.state.grounds = False, None

    def note_grounds(self) -> None:
        """Note what the next actions were chosen by, before a user's code runs between steps."""
        state, masks = self.state, self.masks
        if state.pending is None and not (state.needs_reset or state.needs_start):
            asked = range(len(self.actions)) if masks is not None and masks.has_method else ()
            state.grounds = self.setup.grounds(), [masks.now(env).tolist() for env in asked]  # type: ignore[union-attr]

    def choose_again(self) -> None:
        """After that code: choose the next actions again if it has changed what was noted."""
        before = self.state.grounds
        if before is not None:
            self.note_grounds()
            if before != self.state.grounds:
                for env, observation in enumerate(unbatch(self.state.observation)):
                    self.start_episode(env, observation, self.masks and self.masks.now(env))  # type: ignore[arg-type]
        self.state.grounds = None

    def first_mask(self, env: int) -> Mask:
        return None if self.masks is None else self.masks.at_start(env)

    def start_episode(self, env: int, observation: Any, mask: Mask) -> None:
        action = self.starts[mask is None](env, self.encode(observation), mask)
        self.actions[env] = action if 0 <= action < self.n_actions else self.fail(action)

    def learn_from(self, step: Step, may_be_edited: bool = True) -> None:
        state = self.state
        masks: Any = step.masks
        state.pending, state.is_mid_step = None, True
        goes_on = not (state.needs_reset or state.needs_start)
        if may_be_edited and (
            self.first_action or step.actions.tobytes() != self.actions.tobytes()
        ):
            self._replace_actions(step.actions - self.first_action)
        if self.record_infos is not None:
            self.record_infos(step.infos, step.dones)
        new_obs, is_read = step.new_obs, type(masks) is list
        is_flat = type(new_obs) is np.ndarray and new_obs.ndim == 1
        for env, observation in enumerate(new_obs.tolist() if is_flat else unbatch(new_obs)):
            done, info, mask = bool(step.dones.item(env)), step.infos[env], None
            if is_read:
                mask = masks[env][0]
            elif masks is not None and (masks.are_used or "action_mask" in info):
                mask = masks.after_step(env, info, done)
            self.feed(env, observation, float(step.rewards.item(env)), done, info, mask)
            if done and goes_on:
                self.start_episode(
                    env, observation, masks[env][1] if is_read else self.first_mask(env)
                )
        if goes_on:
            state.observation = new_obs
        state.is_mid_step = False

    def feed(
        self,
        env: int,
        observation: Any,
        reward: float,
        done: bool,
        info: dict[str, Any],
        mask: Mask,
    ) -> None:
        """One transition. After an ending, `observation` is the next episode's first."""
        if not abs(reward) <= _LARGEST_REWARD:
            self.fail(BAD_REWARD)
        self._float32[0], truncated = reward, False  # as a VecEnv hands it over
        if done:
            truncated = bool(info.get("TimeLimit.truncated"))
            if info.get("terminal_observation") is not None:
                observation = info["terminal_observation"]
        action = self.steps[mask is None](
            env, self._float32[0], self.encode(observation), mask, done and not truncated, truncated
        )
        if self.settle is not None:
            self.settle()
        self.actions[env] = action if 0 <= action < self.n_actions else self.fail(action)
        if done:
            self._count_episode(info)

    def fail(self, fault: int) -> NoReturn:
        self.state.needs_reset = True
        raise self.setup.error_for(fault)

    def _count_episode(self, info: dict[str, Any]) -> None:
        state = self.state
        state.episodes += 1
        state.history.add(info, state.steps)
        if self.record_infos is None:
            if info.get("episode") is not None:
                state.recent_episodes.append(info["episode"])
            if info.get("is_success") is not None:
                state.recent_successes.append(info["is_success"])

    def _replace_actions(self, played: np.ndarray) -> None:
        if not ((played >= 0) & (played < self.n_actions)).all():
            raise ValueError(f"The actions were edited to ones outside {self.setup.action_space}")
        for env in np.flatnonzero(played != self.actions).tolist():
            self.actions[env] = played[env]
            self.setup.replace_action(env, self.actions.item(env))


def bind(first: object, *entries: Compiled) -> list[ByMask]:
    """Each entry with `first` as its first argument.

    It is compiled for the arguments of its first call, and after that checks no types.
    """
    pinned = functools.cache(lambda: pin(first))  # the fused loop may never call one
    return [_Bindings(entry, pinned) for entry in entries]


def in_python(function: Callable[..., Any]) -> ByMask:
    return {True: function, False: function}


class _Bindings(ByMask):
    def __init__(self, entry: Compiled, pinned: Callable[[], Any]) -> None:
        self.entry, self.pinned = entry, pinned

    def __missing__(self, key: bool) -> Callable[..., Any]:
        def first_call(*arguments: Any) -> Any:
            machine_code = self.entry.specialise(self.pinned(), *arguments)
            self[key] = functools.partial(machine_code, self.pinned())
            return self[key](*arguments)

        return first_call


def unbatch(observations: Any) -> Any:
    """A VecEnv's observations, one by one."""
    if isinstance(observations, np.ndarray):
        return observations.tolist() if observations.ndim == 1 else observations
    if isinstance(observations, tuple):
        return zip(*map(unbatch, observations), strict=True)
    parts = zip(*map(unbatch, observations.values()), strict=True)
    return [dict(zip(observations, each, strict=True)) for each in parts]
