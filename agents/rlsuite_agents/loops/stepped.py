"""The stepped loop: any env, wrapper and callback, with the learner called once per step."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from gym_rlsuite.jit import compiled
from rlsuite_agents.core.lean import LeanVecEnv
from rlsuite_agents.core.learner import BAD_REWARD, Learner
from rlsuite_agents.loops import pacing

if TYPE_CHECKING:
    from rlsuite_agents.core.learning import LearningAgent

_LARGEST_REWARD = float(np.finfo(np.float32).max)


@compiled
def _start(learner: Learner, env: int, observation: Any, mask: Any) -> int:
    return learner.start(env, observation, mask)


@compiled
def _step(
    learner: Learner,
    env: int,
    reward: float,
    observation: Any,
    mask: Any,
    terminated: bool,
    truncated: bool,
) -> int:
    rounded = np.float64(np.float32(reward))  # as a VecEnv hands it over
    return learner.step(env, rounded, observation, mask, terminated, truncated)


class SteppedLoop:
    def __init__(self, model: "LearningAgent", learner: Learner, callback: BaseCallback) -> None:
        self.model, self.learner = model, learner
        self.env: Any = model.env
        self.callback = None if pacing.is_idle(callback) else callback
        self.encode, self.masks = model._encoder(), model._action_masks()
        self.pending = model._pending_actions
        self.first_action = int(model.action_space.start)  # type: ignore[attr-defined]
        self.is_alone = type(self.env) is LeanVecEnv
        self.unbatched: Any = None
        self.is_mid_step = False

    def start_episodes(self) -> None:
        """Choose the first action in every sub-environment, just after a reset."""
        for env, observation in enumerate(unbatch(self.model._last_obs)):
            self._start_episode(env, observation)

    def advance(self, step: float, episode: float) -> None:
        """One step of every sub-environment."""
        model, env = self.model, self.env
        actions = self.pending.copy()
        if self.first_action:
            actions += self.first_action
        self.is_mid_step = True
        if self.is_alone:
            observation, reward, done, info = env.step_alone(actions.item())
            model.num_timesteps += 1
            self.feed(0, observation, float(reward), done, info)
            if self.callback is None:  # nobody would read the arrays, which are slow to make
                self.unbatched, self.is_mid_step = observation, False
                return
            new_obs, rewards, dones, infos = env.batch_step(observation, reward, done, info)
        else:
            new_obs, rewards, dones, infos = env.step(actions)
            model.num_timesteps += len(infos)
            self.feed_all(new_obs, rewards, dones, infos)
        model._last_obs, self.is_mid_step = new_obs, False
        if self.callback is not None:
            self.callback.update_locals(
                {
                    "actions": actions,
                    "buffer_actions": actions,
                    "new_obs": new_obs,
                    "rewards": rewards,
                    "dones": dones,
                    "infos": infos,
                }
            )

    def feed_all(self, new_obs: Any, rewards: np.ndarray, dones: np.ndarray, infos: Any) -> None:
        steps = zip(unbatch(new_obs), rewards.tolist(), dones.tolist(), infos, strict=True)
        for env, (observation, reward, done, info) in enumerate(steps):
            self.feed(env, observation, reward, done, info)

    def feed(self, env: int, observation: Any, reward: float, done: bool, info: Any) -> None:
        """Hand one transition to the learner. After an ending, `observation` is the next start."""
        if not abs(reward) <= _LARGEST_REWARD:
            self.model._fail(BAD_REWARD)
        mask = self.masks and self.masks.after_step(env, info, done)
        if not done:
            action = self._step(env, reward, self.encode(observation), mask, False, False)
            self.pending[env] = action if action >= 0 else self.model._fail(action)
            return
        truncated = bool(info.get("TimeLimit.truncated"))
        last = self.encode(info["terminal_observation"])
        self._keep(env, self._step(env, reward, last, mask, not truncated, truncated))
        self.model._count_episode(info)
        self._start_episode(env, observation)

    def finish(self) -> None:
        if self.is_mid_step:  # an error or Ctrl-C came between the env and the learner
            self.model._last_obs = None
        elif self.unbatched is not None:
            self.model._last_obs = self.env.batch(self.unbatched)

    def _start_episode(self, env: int, observation: Any) -> None:
        mask = self.masks and self.masks.at_start(env)
        self._keep(env, self._start(env, self.encode(observation), mask))

    def _keep(self, env: int, action: int) -> None:
        self.pending[env] = action if action >= 0 else self.model._fail(action)

    # Each of these two runs once, and leaves in its place a call that skips all type checks.

    def _start(self, *arguments: Any) -> int:
        return self._bind("_start", _start, arguments)(*arguments)

    def _step(self, *arguments: Any) -> int:
        return self._bind("_step", _step, arguments)(*arguments)

    def _bind(self, name: str, entry: Any, arguments: tuple[Any, ...]) -> Callable[..., int]:
        is_compiled = isinstance(self.learner, tuple)
        function = entry.specialise(self.learner, *arguments) if is_compiled else entry.function
        setattr(self, name, bound := functools.partial(function, self.learner))
        return bound


def unbatch(observations: Any) -> Any:
    """A VecEnv's observations, one by one."""
    if isinstance(observations, np.ndarray):
        return observations.tolist() if observations.ndim == 1 else observations
    if isinstance(observations, tuple):
        return zip(*map(unbatch, observations), strict=True)
    parts = zip(*map(unbatch, observations.values()), strict=True)
    return [dict(zip(observations, each, strict=True)) for each in parts]
