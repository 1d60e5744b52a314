"""What every agent that learns from experience shares: `learn()`, schedules and resuming."""

import dataclasses
import math
from typing import Any, ClassVar, Literal, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule

from gym_rlsuite import checks
from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.stock import replaced_method
from gym_rlsuite.twins import Twin, inspect_env
from rlsuite_agents.core.agent import Agent
from rlsuite_agents.core.clock import EXPLORATION, LEARNING_RATE
from rlsuite_agents.core.learner import error_for
from rlsuite_agents.core.memory import Memory
from rlsuite_agents.core.schedules import (
    Reader,
    ReportingConstant,
    ReportingFloat,
    ReportingLinear,
    Schedules,
)
from rlsuite_agents.loops import sub_envs
from rlsuite_agents.loops.log_timer import LogInterval, LogTimer
from rlsuite_agents.loops.state import Setup, Step
from rlsuite_agents.loops.training import Training
from rlsuite_agents.loops.watch import EnvWatch


class UnsupportedSpaceError(ValueError, AssertionError):
    """SB3 refuses a space by an assertion."""


class LearningAgent(Agent):
    """A subclass supplies `_make_setup()`; the loops and exact resuming come from here.

    Arrays that the learner changes belong to the policy, to `_memory`, or, if they concern the
    episodes in progress, to `run_state.memory`, which is emptied whenever those start afresh.
    """

    fused: bool | Literal["auto"]
    gamma: float
    exploration_initial_eps: float
    exploration_final_eps: float
    exploration_fraction: float
    exploration_decay: float | None
    learning_rate_decay: float | None
    action_space: spaces.Discrete
    saw_normalized_observations: bool

    _schedules: Schedules
    _memory: Memory
    _own_exploration: Schedule | None = None
    _default_lr_schedule: Schedule | None = None
    _saved_envs: list[dict[str, Any]] | None
    """From a model file: the sub-environments' episodes, until an env comes to go on with them."""
    _last_verdict: str
    _wound_at: int = -1
    """The revision whose settings the clock holds."""

    _largest_learning_rate: ClassVar[float] = math.inf
    _stops_before_learning: ClassVar[bool] = False

    def _make_setup(self) -> Setup | None:
        """For the agent as it now stands. None if it must run on a loop of its own."""
        raise NotImplementedError

    def _grounds(self) -> Any:
        """See `Setup.grounds`."""
        raise NotImplementedError

    def _setup_with(self, **parts: Any) -> Setup:
        """The parts of a `Setup` that are the same for all agents, and these."""
        owns_logs = replaced_method(self, ["dump_logs"]) or replaced_method(self.logger, ["dump"])
        is_read = self.logger.output_formats or owns_logs or type(self.logger) is not Logger
        parts["why_not_fused"] = parts["why_not_fused"] or self._schedules.why_live()
        common: dict[str, Any] = {
            "env": self.env,
            "action_space": self.action_space,
            "is_compiled": isinstance(parts["learner"], tuple),
            "adapt": self._adapt,
            "most_steps": math.inf,
            "longest_chunk": math.inf,
            "fused": self.fused,
            "publish": None,
            "record_infos": None,
            "dump_logs": (lambda: self.dump_logs()) if is_read else None,
            "error_for": self._error_for,
        }
        return Setup(**common | parts)

    def _adapt(self, twin: Twin) -> Dynamics | str:
        """The env's dynamics, observing flat arrays."""
        if twin.mdp is None:
            return twin.dynamics
        observations = twin.mdp.observations.reshape(twin.mdp.n_states, -1)
        return twin.mdp.dynamics._replace(observations=observations)

    def _error_for(self, fault: int) -> ValueError:
        rates = [f"{name}={each}" for name, each in self.settings.items() if name.endswith("_rate")]
        return error_for(fault, self.num_timesteps, ", ".join(rates))

    @property
    def n_actions(self) -> int:
        return int(self.action_space.n)

    def _prepare(self) -> None:
        super()._prepare()
        if not isinstance(self.action_space, spaces.Discrete):
            raise UnsupportedSpaceError(
                f"{type(self).__name__} needs Discrete actions, not {self.action_space}. "
                "For continuous ones use SB3's SAC or PPO."
            )
        self._schedules, self._memory, self._saved_envs = Schedules(), Memory(), None
        self.run_state.pending, self._last_obs = None, None
        self.saw_normalized_observations = False
        self._setup_lr_schedule()
        if not callable(self.learning_rate):
            self._wind_clock()
        self._aim_exploration()

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: LogInterval = "auto",
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train, as in SB3. It logs about 200 times, every `log_interval` episodes, or never."""
        if log_interval not in ("auto", None):
            log_interval = checks.integer("log_interval", log_interval, 1)
        tb_log_name = tb_log_name or type(self).__name__
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        callback.on_training_start(dict(locals()), globals())
        state = self.run_state
        try:
            state.notice_env_use()
            self._train_until(callback, LogTimer(state, total_timesteps, log_interval))
        finally:
            if state.pending is not None:
                state.pending.read_masks()
            state.env_watch.mark_closely()  # type: ignore[union-attr]
            callback.on_training_end()
        return self

    def _train_until(self, callback: BaseCallback, logs: LogTimer) -> bool:
        """Whether no callback said stop."""
        self.run_state.keeps_policy = self._stops_before_learning
        training = Training(self.run_state, self.current_setup, callback, logs, self._announce)
        training.run()
        return training.goes_on

    def _announce(self, verdict: str) -> None:
        if self.verbose and verdict != self._last_verdict:
            print(f"Using the {verdict}.")
        vars(self)["_last_verdict"] = verdict

    def _begin_run(self, steps: int, is_new_run: bool) -> None:
        state, planned_before, now = self.run_state, self._total_timesteps, self._schedules.now
        vars(self)["_last_verdict"] = ""
        state.notice_env_use()
        self._catch_up(is_new_run)
        has_run = state.steps > 0
        super()._begin_run(steps, is_new_run)
        state.needs_reset |= is_new_run
        if has_run and is_new_run:
            now["exploration_factor"] = now["learning_rate_factor"] = 1
        if has_run and (is_new_run or self._total_timesteps != planned_before):
            now["pace"] = 1
        self._plan_schedules()
        self._follow_settings()
        self._schedules.read_ahead(self.n_envs)
        if not replaced_method(self, ["_on_step"]):  # which then sets the exploration rate itself
            self._schedules.clock.settle()
        self._ready_env()

    def _catch_up(self, is_new_run: bool) -> None:
        """Learn from the step that a checkpoint or a stop left pending."""
        if self.run_state.pending is not None:
            self._train_until(ConvertCallback(None), LogTimer(self.run_state, 0, None))

    def current_setup(self) -> Setup | None:
        """What a loop needs to train the agent as it now stands. It resets the env if it must."""
        self._ready_env()
        self._follow_settings()
        self._plan_schedules()
        self._schedules.read_ahead(self.n_envs)
        return self._make_setup()

    def _follow_settings(self) -> None:
        if self._wound_at != self.run_state.revision:
            self._check_settings()
            self._wind_clock()
            vars(self)["_wound_at"] = self.run_state.revision

    def _ready_env(self) -> None:
        """Reset the env if it needs that, and no step of the old episodes is still pending."""
        state = self.run_state
        self._watch_env()
        if state.pending is None and state.needs_reset:
            self._reset_env()
        if state.pending is None and state.needs_start:
            state.memory = Memory()

    def _watch_env(self) -> None:
        """Also takes in an env that was assigned to `model.env`."""
        state, watch = self.run_state, self.run_state.env_watch
        if watch is None or watch.vec_env is not self.env or watch.has_other_envs():
            if watch is not None:
                state.needs_reset = True
                if state.pending is not None and watch.step_needs_env(None):
                    state.pending = None
            self._attach_env(self.env)  # type: ignore[arg-type]
            if self.env.num_envs != self.n_envs:  # type: ignore[union-attr]
                raise ValueError(f"The env must have the model's {self.n_envs} sub-environments")
            self._seed_env(is_known=False, insists=False)
        elif not watch.was_rebuilt():
            watch.mark()
            return
        state.env_watch = EnvWatch(self.env)  # type: ignore[arg-type]

    def _reset_env(self) -> None:
        assert self.env is not None
        self._saved_envs, self._last_obs = None, self.env.reset()
        if (normalizer := self._vec_normalize_env) is not None:
            self._last_original_obs = normalizer.get_original_obs()
            self.saw_normalized_observations = normalizer.norm_obs

    @property
    def _last_obs(self) -> Any:
        return self.run_state.observation

    @_last_obs.setter
    def _last_obs(self, observation: Any) -> None:
        """In SB3, None asks for a reset, and anything else is what the env now shows."""
        state = self.run_state
        state.observation, state.needs_reset, state.needs_start = (
            observation,
            observation is None,
            True,
        )
        if state.pending is not None:
            state.pending.is_overtaken = True
        if state.env_watch is not None:
            state.env_watch.mark()

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        if not force_reset and self._saved_envs is not None:
            self._resume_episodes()

    # Schedules.

    def _on_new_setting(self, name: str) -> None:
        super()._on_new_setting(name)
        if name == "learning_rate":
            self._setup_lr_schedule()
        elif name.startswith("exploration") or name == "temperature":
            self._schedules.now["held_exploration"] = np.nan
            self._aim_exploration()

    def _setup_lr_schedule(self) -> None:
        rate = 1.0 if self.learning_rate is None else self.learning_rate
        inner = rate if callable(rate) else ReportingConstant(rate).reporting_to(self._on_lr_edit)
        schedule = ReportingFloat(inner).reporting_to(self._on_lr_edit)
        self.lr_schedule = self._default_lr_schedule = schedule

    def _on_lr_edit(self, name: str, value: Any) -> None:
        self._default_lr_schedule = None

    def _on_exploration_edit(self, name: str, value: Any) -> None:
        settings = {"start": "initial_eps", "end": "final_eps", "end_fraction": "fraction"}
        setattr(self, f"exploration_{settings[name]}", value)

    def _plan_schedules(self) -> None:
        state = self.run_state
        learned_from = state.steps - (0 if state.pending is None else self.n_envs)
        self._schedules.plan(learned_from, self._total_timesteps)

    def _wind_clock(self) -> None:
        schedules = self._schedules
        self._plan_schedules()
        schedules.now["learning_rate_decay"] = self.learning_rate_decay or 1.0
        largest, rate = self._largest_learning_rate, self.learning_rate
        if self.lr_schedule is self._default_lr_schedule and not callable(rate):
            constant = 1.0 if rate is None else checks.number("learning_rate", rate, 0, largest)
            reader: Any = constant
        else:
            reader = schedules.reader_for(LEARNING_RATE, "learning_rate", self.lr_schedule, largest)
        schedules.follow(LEARNING_RATE, reader)
        own = self._users_exploration()
        reader = own and schedules.reader_for(EXPLORATION, "exploration_schedule", own, math.inf)
        schedules.follow(EXPLORATION, reader)
        self._aim_exploration()

    def _users_exploration(self) -> Schedule | None:
        cls = type(self)
        if cls.exploration_rate is not LearningAgent.exploration_rate:
            raise ValueError(
                f"{cls.__name__}.exploration_rate would never be read in training: assign to it, "
                "or define exploration_schedule(self, progress_remaining)"
            )
        is_overridden = cls.exploration_schedule is not LearningAgent.exploration_schedule
        return self.exploration_schedule if is_overridden else self._own_exploration

    def _exploration_range(self) -> tuple[float, float, float]:
        return self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction

    def _aim_exploration(self) -> None:
        initial, final, fraction = self._exploration_range()
        if self.exploration_decay is not None:  # it replaces the schedule by steps
            final = initial if self.exploration_decay == 1 else min(initial, final)
        self._schedules.aim_exploration(initial, final, fraction, self.exploration_decay or 1.0)

    @property
    def exploration_schedule(self) -> Schedule:
        """Epsilon, or the temperature, by the share of the run that remains. It may be replaced."""
        line = ReportingLinear(*self._exploration_range())
        return self._own_exploration or line.reporting_to(self._on_exploration_edit)

    @exploration_schedule.setter
    def exploration_schedule(self, schedule: Schedule) -> None:
        if not callable(schedule):
            raise ValueError(f"exploration_schedule must be a function, not {schedule!r}")
        self._own_exploration, self._schedules.now["held_exploration"] = schedule, np.nan

    @property
    def exploration_rate(self) -> float:
        """Epsilon, or the softmax temperature."""
        return float(self._schedules.now["exploration"])

    @exploration_rate.setter
    def exploration_rate(self, rate: float) -> None:
        self._set_exploration_rate(checks.number("exploration_rate", rate, 0))

    def _set_exploration_rate(self, rate: float) -> None:
        self._schedules.now["held_exploration"] = rate
        self._aim_exploration()

    @property
    def _current_progress_remaining(self) -> float:
        return 1 - float(self._schedules.now["progress"])

    @_current_progress_remaining.setter
    def _current_progress_remaining(self, remaining: float) -> None:
        if hasattr(self, "_schedules"):
            now = self._schedules.now
            now["progress"], now["segment"] = min(max(1 - remaining, 0.0), 1.0), 0

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        self._schedules.plan(max(num_timesteps, 0), total_timesteps)

    def scale_learning_rate(self, factor: float) -> None:
        """Multiply the step size for the rest of this run."""
        self._schedules.now["learning_rate_factor"] *= checks.number("factor", factor, 0, 1)

    def hold_progress(self, share: float) -> None:
        """Set the schedules to this share of the run, and stop them from moving by steps."""
        self._schedules.hold(checks.number("share", share, 0, 1))
        self._schedules.read_ahead(math.inf)
        self._schedules.clock.settle()

    def dump_logs(self) -> None:
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
        super().dump_logs()

    # Files and copies.

    def __getstate__(self) -> dict[str, Any]:
        state = self.run_state
        state.notice_env_use()
        # A watch holds on to its env, which someone may have taken off the model to pickle it.
        watch = state.env_watch if state.env_watch and state.env_watch.vec_env is self.env else None
        needs_reset = state.needs_reset or state.is_mid_step or watch is not state.env_watch
        copied = dataclasses.replace(
            state, env_watch=watch, needs_reset=needs_reset, is_mid_step=False
        )
        return super().__getstate__() | {"run_state": copied}

    def _stored_settings(self) -> dict[str, Any]:
        settings = super()._stored_settings()
        if callable(self.learning_rate) or self.lr_schedule is not self._default_lr_schedule:
            reader = Reader("learning_rate", self.lr_schedule, self._largest_learning_rate)
            settings["learning_rate"] = reader.storable(self._schedules.clock, LEARNING_RATE)
        return settings

    def _state(self) -> dict[str, Any]:
        own, clock = self._own_exploration, self._schedules.clock
        reader = own and Reader("exploration_schedule", own, math.inf)
        return super()._state() | {
            "memory": self._memory | {"clock": clock.reading},
            "exploration_schedule": reader and reader.storable(clock, EXPLORATION),
            "saw_normalized_observations": self.saw_normalized_observations,
            "episodes_in_progress": self._episodes_in_progress(),
        }

    def _episodes_in_progress(self) -> dict[str, Any] | None:
        state, envs = self.run_state, self._saved_envs
        state.notice_env_use()
        if state.is_mid_step:
            return None
        if self.env is not None and state.env_watch is not None:
            found = inspect_env(self.env)
            is_intact = state.env_watch.vec_env is self.env and not state.needs_reset
            envs = (
                list(map(sub_envs.snapshot, found.sub_envs))
                if is_intact and not found.onlooker
                else None
            )
        # The originals of a step under VecNormalize are the env's, which the file does not hold.
        pending = None if self._vec_normalize_env else state.pending
        if not envs and pending is None:
            return None
        return {
            "envs": envs or None,
            "observation": state.observation,
            "memory": state.memory,
            "needs_start": state.needs_start,
            "pending": pending and pending.as_plain_data(),
        }

    def _restore(self, state: dict[str, Any], force_reset: bool) -> None:
        super()._restore(state, force_reset)
        self._memory, run = Memory(state["memory"]), self.run_state
        self._schedules.restore(self._memory.pop("clock"))
        self._own_exploration = state.get("exploration_schedule")
        self.saw_normalized_observations = state.get("saw_normalized_observations", False)
        if (episodes := state["episodes_in_progress"]) is not None:
            pending = episodes.get("pending") and Step(**episodes["pending"])
            if self.n_envs == len(pending.dones if pending else episodes["envs"]):
                run.pending, run.memory = pending, Memory(episodes["memory"])
                run.needs_start = episodes.get("needs_start", False)
                if not force_reset:
                    run.observation, self._saved_envs = episodes["observation"], episodes["envs"]
        self._wind_clock()
        if self.env is not None and not (self._saved_envs and self._resume_episodes()):
            self._seed_env(inspect_env(self.env).unknown is None, insists=True)

    def _resume_episodes(self) -> bool:
        assert self.env is not None
        found, saved, state = inspect_env(self.env), self._saved_envs or [], self.run_state
        if (
            found.onlooker
            or not found.sub_envs
            or not all(map(sub_envs.fits, found.sub_envs, saved))
        ):
            return False
        self.env.reset()
        for sub_env, snapshot in zip(found.sub_envs, saved, strict=True):
            sub_envs.resume(sub_env, snapshot)
        state.needs_reset, state.env_watch, self._saved_envs = False, EnvWatch(self.env), None
        state.env_watch.mark_closely()
        state.grounds = None if state.pending else (self._grounds(), [])
        return True
