"""Hands steps that an env made in Python to the learner, one sub-environment at a time."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from gym_rlsuite.jit import compiled, pin, unpin
from rlsuite_agents.core.learner import BAD_REWARD, Learner
from rlsuite_agents.loops.masks import ActionMasks, Mask
from rlsuite_agents.loops.state import RunState, Setup, Step

_LARGEST_REWARD = float(np.finfo(np.float32).max)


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
    rounded = np.float64(np.float32(reward))  # as a VecEnv hands it over
    return unpin(learner).step(env, rounded, observation, mask, terminated, truncated)


class Feeder:
    def __init__(self, setup: Setup, state: RunState) -> None:
        self.setup, self.state, self.encode = setup, state, setup.encode
        self.actions = state.next_actions(setup.env.num_envs)
        self.n_actions, self.first_action = int(setup.action_space.n), int(setup.action_space.start)
        self.masks = ActionMasks(setup.env, self.n_actions) if setup.uses_masks else None
        learner = functools.cache(lambda: pin(setup.learner))  # the fused loop may need none
        self.starts, self.steps = (
            _Bindings(_start, setup, learner),
            _Bindings(_step, setup, learner),
        )

    def start_episodes(self) -> None:
        """Choose the first action in every sub-environment."""
        for env, observation in enumerate(unbatch(self.state.observation)):
            self.start_episode(env, observation, self.first_mask(env))
        self.state.needs_start = False

    def first_mask(self, env: int) -> Mask:
        return None if self.masks is None else self.masks.at_start(env)

    def start_episode(self, env: int, observation: Any, mask: Mask) -> None:
        action = self.starts[mask is None](env, self.encode(observation), mask)
        self.actions[env] = action if 0 <= action < self.n_actions else self.fail(action)

    def learn_from(self, step: Step) -> None:
        state, masks = self.state, step.masks
        state.pending, state.is_mid_step = None, True
        goes_on = not (state.needs_reset or state.needs_start)
        played = step.actions - self.first_action if self.first_action else step.actions
        if played.tolist() != self.actions.tolist():
            self._replace_actions(played)
        if self.setup.record_infos is not None:
            self.setup.record_infos(step.infos, step.dones)
        rewards, dones, infos = step.rewards.tolist(), step.dones.tolist(), step.infos
        for env, observation in enumerate(unbatch(step.new_obs)):
            done, info = dones[env], infos[env]
            if isinstance(masks, ActionMasks):
                mask = masks.after_step(env, info, done)
                first_mask = masks.at_start(env) if done and goes_on else None
            else:
                mask, first_mask = masks[env] if masks else (None, None)
            self.feed(env, observation, rewards[env], done, info, mask)
            if done and goes_on:
                self.start_episode(env, observation, first_mask)
        if goes_on:
            state.observation = step.new_obs
        state.is_mid_step = False

    def feed(
        self, env: int, observation: Any, reward: float, done: bool, info: Any, mask: Mask
    ) -> None:
        """One transition. After an ending, `observation` is the next episode's first."""
        if not abs(reward) <= _LARGEST_REWARD:
            self.fail(BAD_REWARD)
        truncated = False
        if done:
            truncated = bool(info.get("TimeLimit.truncated"))
            if info.get("terminal_observation") is not None:
                observation = info["terminal_observation"]
        action = self.steps[mask is None](
            env, reward, self.encode(observation), mask, done and not truncated, truncated
        )
        self.actions[env] = action if 0 <= action < self.n_actions else self.fail(action)
        if done:
            self._count_episode(info)

    def fail(self, fault: int) -> NoReturn:
        self.state.needs_reset = True
        raise self.setup.error_for(fault)

    def _count_episode(self, info: dict[str, Any]) -> None:
        state = self.state
        state.episodes += 1
        if self.setup.record_infos is None:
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


class _Bindings(dict[bool, Callable[..., int]]):
    """The machine code of one entry for one learner, with masks and without. It checks no types."""

    def __init__(self, entry: Any, setup: Setup, pinned: Callable[[], Learner]) -> None:
        self.entry, self.pinned = entry, pinned
        if not setup.is_compiled:
            self[True] = self[False] = functools.partial(entry.function, setup.learner)

    def __missing__(self, key: bool) -> Callable[..., int]:
        def bind(*arguments: Any) -> int:
            machine_code = self.entry.specialise(self.pinned(), *arguments)
            self[key] = functools.partial(machine_code, self.pinned())
            return self[key](*arguments)

        return bind


def unbatch(observations: Any) -> Any:
    """A VecEnv's observations, one by one."""
    if isinstance(observations, np.ndarray):
        return observations.tolist() if observations.ndim == 1 else observations
    if isinstance(observations, tuple):
        return zip(*map(unbatch, observations), strict=True)
    parts = zip(*map(unbatch, observations.values()), strict=True)
    return [dict(zip(observations, each, strict=True)) for each in parts]
