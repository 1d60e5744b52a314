"""The base of every agent that learns from experience: `learn()`, schedules and resuming."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NoReturn, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import ConstantSchedule, FloatSchedule, LinearSchedule

from gym_rlsuite import checks
from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.twins import Twin
from rlsuite_agents.core import learner
from rlsuite_agents.core.agent import Agent
from rlsuite_agents.core.clock import (
    SCHEDULE_POINTS,
    Clock,
    SampledSchedule,
    first_reading,
    tabulate,
)
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.core.memory import Memory
from rlsuite_agents.loops.copies import EnvCopy, copies_of, fingerprint
from rlsuite_agents.loops.masks import ActionMasks
from rlsuite_agents.loops.training import Training

_FAULTS = {
    learner.BAD_OBSERVATION: "an observation",
    learner.BAD_REWARD: "a reward",
    learner.BAD_LOSS: "the loss",
}


class NotFiniteError(ValueError, FloatingPointError):
    """Training met a NaN or an infinity, and stopped before it reached the weights."""


class LearningAgent(Agent):
    """A subclass supplies `_build_learner()`; both loops and exact resuming come from here.

    Arrays that the learner changes belong to the policy, to `_memory`, or, if they concern the
    episodes in progress, to `_episode_memory`, which is emptied whenever the env is reset.
    """

    fused: bool | Literal["auto"]
    gamma: float
    exploration_initial_eps: float
    exploration_final_eps: float
    exploration_fraction: float
    exploration_decay: float | None
    learning_rate_decay: float | None

    _largest_learning_rate: ClassVar[float] = math.inf
    _exploration_override: float | None = None

    def _build_learner(self) -> Learner:
        """Called at the start of each `learn`, and again whenever `_room()` is used up."""
        raise NotImplementedError

    def _room(self) -> float:
        """How many steps the learner just built may take."""
        return math.inf

    def _longest_chunk(self) -> float:
        """The most rounds in one compiled call, where past rounds say little of the next ones."""
        return math.inf

    def _why_not_fused(self) -> str | None:
        return None

    def _is_between_rollouts(self) -> bool:
        return True

    def _encoder(self) -> Callable[[Any], Any]:
        """Turns one observation into what the learner takes: by default, a flat array."""
        space = self.observation_space
        dtype, size = space.dtype or np.int64, math.prod(space.shape or ()) if space.dtype else -1
        return lambda observation: np.ascontiguousarray(observation, dtype).reshape(size)

    def _adapt(self, twin: Twin) -> Dynamics:
        """The env's dynamics, observing what `_encoder` would give."""
        if twin.mdp is None:
            return twin.dynamics
        observations = twin.mdp.observations.reshape(twin.mdp.n_states, -1)
        return twin.mdp.dynamics._replace(observations=observations)

    def _action_masks(self) -> ActionMasks | None:
        assert self.env is not None
        return ActionMasks.of(self.env, self.n_actions)

    @property
    def n_actions(self) -> int:
        return int(self.action_space.n)  # type: ignore[attr-defined]

    def _prepare(self) -> None:
        super()._prepare()
        if not isinstance(self.action_space, spaces.Discrete):
            raise ValueError(
                f"{type(self).__name__} needs Discrete actions, not {self.action_space}. "
                "For continuous ones use SB3's SAC or PPO."
            )
        self._memory, self._episode_memory = Memory(clock=first_reading()), Memory()
        self._saved_episodes: dict[str, Any] | None = None
        self._env_fingerprint: list[Any] = []
        self._learning_rates = np.zeros(SCHEDULE_POINTS + 2)
        self._setup_lr_schedule()
        if not callable(self.learning_rate):
            self._tabulate_learning_rate()
        self._clock().settle()

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = None,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train, as in SB3. It logs about 200 times, or every `log_interval` episodes."""
        if log_interval is not None:
            log_interval = checks.integer("log_interval", log_interval, 1)
        tb_log_name = tb_log_name or type(self).__name__
        planned_before = self._total_timesteps
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        assert self.env is not None
        if reset_num_timesteps or fingerprint(self.env) != self._env_fingerprint:
            self._last_obs = None
        self._plan_schedules(reset_num_timesteps, planned_before)
        training = Training(self, callback, log_interval)
        callback.on_training_start(dict(locals()), globals())
        try:
            training.run()
        finally:
            self._env_fingerprint = fingerprint(self.env)
            self._current_progress_remaining = 1 - self.num_timesteps / max(total_timesteps, 1)
            callback.on_training_end()
        return self

    def _plan_schedules(self, restart: bool, planned_before: int) -> None:
        reading = self._memory["clock"]
        if restart:
            reading[:] = first_reading()
        if restart or self._total_timesteps != planned_before:
            # What is left of each schedule is spread over the steps to come; none rewinds.
            steps = max(self._total_timesteps - self.num_timesteps, 1)
            reading["pace"] = (1 - reading["progress"]) / steps
        if self.learning_rate is not self._scheduled_learning_rate:
            self._setup_lr_schedule()
        if self.lr_schedule is not self._tabulated_schedule:
            self._tabulate_learning_rate()
        self._exploration_override = None
        self._clock().settle()

    def _setup_lr_schedule(self) -> None:
        self._scheduled_learning_rate = self.learning_rate
        self.lr_schedule = FloatSchedule(1.0 if self.learning_rate is None else self.learning_rate)
        self._tabulated_schedule: Any = None

    def _tabulate_learning_rate(self) -> None:
        self._learning_rates[:] = tabulate(self.lr_schedule, self._largest_learning_rate)
        self._tabulated_schedule = self.lr_schedule

    def _stored_settings(self) -> dict[str, Any]:
        schedule = self.learning_rate
        if callable(schedule) and type(schedule) not in (ConstantSchedule, LinearSchedule):
            schedule = SampledSchedule(tabulate(schedule, self._largest_learning_rate))
        return self.settings | {"learning_rate": schedule}

    def _exploration_range(self) -> tuple[float, float, float]:
        return self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction

    def _clock(self) -> Clock:
        initial, final, fraction = self._exploration_range()
        if self.exploration_decay is not None:  # it replaces the schedule by steps
            final = initial if self.exploration_decay == 1 else min(initial, final)
        decays = self.exploration_decay or 1.0, self.learning_rate_decay or 1.0
        return Clock(self._memory["clock"], self._learning_rates, initial, final, fraction, *decays)

    @property
    def exploration_rate(self) -> float:
        """Epsilon, or the softmax temperature. Setting it steers `predict` until `learn`."""
        if self._exploration_override is not None:
            return self._exploration_override
        return self._memory["clock"]["exploration"].item()

    @exploration_rate.setter
    def exploration_rate(self, rate: float) -> None:
        self._exploration_override = rate

    def scale_learning_rate(self, factor: float) -> None:
        """Multiply the step size for the rest of this run."""
        self._memory["clock"]["learning_rate_factor"] *= checks.number("factor", factor, 0, 1)

    def hold_progress(self, share: float) -> None:
        """Set the schedules to this share of the run, and stop them from moving by steps."""
        clock = self._clock()
        clock.reading["progress"], clock.reading["pace"] = checks.number("share", share, 0, 1), 0
        clock.settle()

    def dump_logs(self) -> None:
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
        if self.learning_rate is not None:
            self.logger.record("train/learning_rate", float(self._clock().learning_rate()))
        super().dump_logs()

    def _reset_env(self) -> None:
        assert self.env is not None
        self._episode_memory, self._saved_episodes = Memory(), None
        self._last_obs = self.env.reset()  # type: ignore[assignment]
        self._pending_actions = self._episode_memory.array("actions", (self.n_envs,), np.int64)

    def _count_episode(self, info: dict[str, Any]) -> None:
        self._episode_num += 1
        self._update_info_buffer([info], [True])  # type: ignore[arg-type]

    def _fail(self, fault: int) -> NoReturn:
        self._last_obs = None
        if fault == learner.DIVERGED:
            raise NotFiniteError(
                f"The weights diverged at step {self.num_timesteps:,}: "
                f"lower the step size ({self._step_sizes()})"
            )
        raise NotFiniteError(
            f"Training stopped at step {self.num_timesteps:,}: {_FAULTS[fault]} is NaN or "
            "infinite. The weights are the last good ones."
        )

    def _step_sizes(self) -> str:
        rates = [name for name in self.settings if name.endswith("learning_rate")]
        return ", ".join(f"{name}={getattr(self, name)}" for name in rates)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        if not force_reset:
            self._resume_episodes()

    def _state(self) -> dict[str, Any]:
        episodes = self._saved_episodes
        if self.env is not None and self._last_obs is not None:
            with contextlib.suppress(ValueError):  # other envs' episodes cannot be stored
                copies = copies_of(self.env)
                episodes = {
                    "envs": [copy.snapshot() for copy in copies],
                    "observation": self._last_obs,
                    "memory": self._episode_memory,
                }
        return super()._state() | {"memory": self._memory, "episodes_in_progress": episodes}

    def _restore(self, state: dict[str, Any], force_reset: bool) -> None:
        super()._restore(state, force_reset)
        self._memory = Memory(state["memory"])
        self._memory.array("clock", (1,), first_reading().dtype)
        self._clock().settle()
        self._saved_episodes = None if force_reset else state["episodes_in_progress"]
        if self.env is not None and not self._resume_episodes():
            self._seed_env()

    def _resume_episodes(self) -> bool:
        assert self.env is not None
        saved = self._saved_episodes
        try:
            copies = copies_of(self.env)
        except ValueError:
            return False
        if saved is None or len(saved["envs"]) != len(copies):
            return False
        if not all(map(EnvCopy.fits, copies, saved["envs"])):
            return False
        self._reset_env()
        for copy, snapshot in zip(copies, saved["envs"], strict=True):
            copy.resume(snapshot)
        self._last_obs, self._episode_memory = saved["observation"], Memory(saved["memory"])
        self._pending_actions = self._episode_memory.array("actions", (self.n_envs,), np.int64)
        self._env_fingerprint = fingerprint(self.env)
        return True
