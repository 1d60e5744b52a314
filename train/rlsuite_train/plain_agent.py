"""A plain `learn`/`predict` agent, with as much of an SB3 model as callbacks and scoring need."""

import contextlib
import itertools
from typing import Any, Self

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import set_random_seed

from gym_rlsuite.rollout import takes_masks
from gym_rlsuite.rows import parts_of
from rlsuite_agents.core.lean import LeanMonitor
from rlsuite_agents.probes.agents import (
    answers_of,
    default_gamma,
    make_plain_agent,
    usual_action,
)


class _BudgetSpent(BaseException):
    """Ends the agent's own loop, also through an `except Exception`."""


class PlainAgent:
    """The agent runs its own loop, so its env counts the steps and calls the callbacks."""

    verbose, tensorboard_log = 0, None

    def __init__(self, maker: Any, env: gym.Env, seed: int, **settings: Any) -> None:
        self.gamma: float = settings.pop("gamma", default_gamma(maker))
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.seed, self.num_timesteps, self.logger = seed, 0, Logger(None, [])
        self._last_step, self._callback = 0, CallbackList([])
        self.monitor = LeanMonitor(env)
        set_random_seed(seed)
        # Other seeds than the agent's, or an agent and its env would draw the same numbers.
        env_seed, space_seed = np.random.SeedSequence(seed).generate_state(2).tolist()
        self.monitor.reset(seed=env_seed)
        env.action_space.seed(space_seed)
        counted = _Counted(self.monitor, self)
        self.agent = make_plain_agent(maker, counted, self.gamma, seed, **settings)
        self.action_masking = takes_masks(self.agent, self.agent.predict)

    def learn(
        self, total_timesteps: int, callback: BaseCallback | None = None, **_: object
    ) -> Self:
        self._last_step = self.num_timesteps + total_timesteps
        self._callback = CallbackList([callback] if callback else [])
        self._callback.init_callback(self)  # type: ignore[arg-type]
        self._callback.on_training_start({}, {})
        with contextlib.suppress(_BudgetSpent):
            self.agent.learn(total_timesteps)
        self._callback.on_training_end()
        return self

    def predict(
        self, observation: Any, deterministic: bool = True, action_masks: Any = None
    ) -> tuple[Any, None]:
        """The greedy action for one observation, or for each of a batch."""
        space = self.observation_space
        if not _is_batch(observation, space):
            return usual_action(self.agent, observation, action_masks), None
        if isinstance(observation, np.ndarray):
            batch = observation.tolist() if observation.ndim == 1 else observation
            batch = map(tuple, observation.tolist()) if space.shape is None else batch
        else:
            batch = gym.vector.utils.iterate(gym.vector.utils.batch_space(space), observation)
        masks = itertools.repeat(None) if action_masks is None else action_masks
        return np.array(
            [usual_action(self.agent, *each) for each in zip(batch, masks, strict=False)]
        ), None

    def set_logger(self, logger: Logger) -> None:
        self.logger = logger

    def dump_logs(self) -> None:
        if returns := self.monitor.get_episode_rewards():
            self.logger.record("rollout/ep_rew_mean", float(np.mean(returns)))
        self.logger.dump(self.num_timesteps)

    def before_step(self) -> None:
        if self.num_timesteps >= self._last_step:
            raise _BudgetSpent if self._last_step else ValueError("It stepped before learn()")

    def after_step(self, info: dict[str, Any]) -> None:
        self.num_timesteps += 1
        self._callback.update_locals({"infos": [info]})
        if not self._callback.on_step():
            self._last_step = self.num_timesteps  # it may still learn from this step


class Unvoted:
    """A plain agent for `exact`, which takes its own vote among answers that vary."""

    may_explore = True  # its own `predict` need not take `deterministic`

    def __init__(self, model: PlainAgent) -> None:
        self.agent, self.action_masking = model.agent, model.action_masking
        self.observation_space = model.observation_space

    def predict(self, observation: Any, deterministic: bool, action_masks: Any = None) -> Any:
        if _is_batch(observation, self.observation_space):
            raise TypeError("It takes one observation at a time")
        return next(answers_of(self.agent, observation, action_masks)).item()


def _is_batch(observation: Any, space: gym.Space) -> bool:
    if space.shape is None and isinstance(observation, np.ndarray):  # a Tuple's parts in a row
        return observation.ndim > 1
    part, value = parts_of(space, observation)[0]
    return np.ndim(value) > len(part.shape or ())


class _Counted(gym.Wrapper):
    def __init__(self, env: gym.Env, model: PlainAgent) -> None:
        super().__init__(env)
        self._model = model

    def step(self, action: Any) -> Any:
        self._model.before_step()
        result = self.env.step(action)
        self._model.after_step(result[-1])
        return result

    def __getattr__(self, name: str) -> Any:
        """An agent that was written for a bare env may read that env's attributes."""
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return self.env.get_wrapper_attr(name)
