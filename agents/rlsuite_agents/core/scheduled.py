"""SB3's attributes for the step size and for exploration, kept in step with the compiled clock."""

import math
from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import Schedule

from gym_rlsuite import checks
from gym_rlsuite.stock import replaced_method
from rlsuite_agents.core.agent import Agent
from rlsuite_agents.core.clock import EXPLORATION, LEARNING_RATE
from rlsuite_agents.core.schedules import (
    Reader,
    ReportingConstant,
    ReportingFloat,
    ReportingLinear,
    Schedules,
)
from rlsuite_agents.core.settings import Default

_ENDS = ("exploration_initial_eps", "exploration_final_eps")


class ScheduledAgent(Agent):
    epsilon: float | None = None
    exploration_initial_eps: float
    exploration_final_eps: float
    exploration_fraction: float
    exploration_decay: float | None
    learning_rate_decay: float | None

    _schedules: Schedules
    _own_exploration: Schedule | None = None
    _default_lr_schedule: Schedule | None = None
    _clock_revision: int = -1
    """The revision whose settings the clock holds."""

    @property
    def _largest_learning_rate(self) -> float:
        return math.inf

    def _prepare(self) -> None:
        has_default_end = isinstance(getattr(self, "exploration_final_eps", None), Default)
        super()._prepare()
        if has_default_end:
            self.exploration_final_eps = min(getattr(self, name) for name in _ENDS)
        self._schedules = Schedules()
        self._setup_lr_schedule()
        if not callable(self.learning_rate):
            self._set_clock()
        self._aim_exploration()

    def _begin_run(self, steps: int, is_new_run: bool) -> None:
        state, now = self.run_state, self._schedules.now
        has_run, old_plan = state.steps > 0, (self._total_timesteps, state.planned_episodes)
        super()._begin_run(steps, is_new_run)
        if has_run and is_new_run:
            now["exploration_factor"] = now["learning_rate_factor"] = 1
        if has_run and (is_new_run or (self._total_timesteps, state.planned_episodes) != old_plan):
            now["pace"] = 1  # which ends `hold_progress`
        self._update_schedules()
        if not replaced_method(self, ["_on_step"]):  # which then sets the exploration rate itself
            self._schedules.clock.settle()

    def _update_schedules(self) -> None:
        """At the start of `learn`, for its callbacks, and again whenever a user's code has run."""
        self._follow_settings()
        self._plan_schedules()
        self._schedules.read_ahead(self.n_envs)

    def _follow_settings(self) -> None:
        """Check the settings and give them to the clock, if any has changed."""
        if self._clock_revision != self.run_state.revision:
            self._check_settings()
            self._set_clock()
            vars(self)["_clock_revision"] = self.run_state.revision

    def _on_new_setting(self, name: str) -> None:
        super()._on_new_setting(name)
        if name == "learning_rate":
            self._setup_lr_schedule()
        elif name.startswith("exploration") or name in ("epsilon", "temperature", "ucb_c"):
            if name in _ENDS and self.epsilon is not None:  # which would hide the new value
                ends = {end: self.epsilon for end in _ENDS if end != name}
                vars(self).update(ends, epsilon=None)
            self._schedules.now["held_exploration"] = np.nan
            self._aim_exploration()

    def _setup_lr_schedule(self) -> None:
        rate = 1.0 if self.learning_rate is None else self.learning_rate
        inner = rate if callable(rate) else ReportingConstant(rate).reporting_to(self._on_lr_edit)
        schedule = ReportingFloat(inner).reporting_to(self._on_lr_edit)
        self.lr_schedule = self._default_lr_schedule = schedule

    def _on_lr_edit(self, name: str, value: object) -> None:
        self._default_lr_schedule = None

    def _on_exploration_edit(self, name: str, value: object) -> None:
        settings = {"start": "initial_eps", "end": "final_eps", "end_fraction": "fraction"}
        setattr(self, f"exploration_{settings[name]}", value)

    def _plan_schedules(self) -> None:
        state = self.run_state
        if state.planned_episodes is not None:
            self._schedules.plan(state.episodes, state.planned_episodes, by_episodes=True)
        else:
            learned_from = state.steps - (0 if state.pending is None else self.n_envs)
            self._schedules.plan(learned_from, self._total_timesteps)

    def _set_clock(self) -> None:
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
        if cls.exploration_rate is not ScheduledAgent.exploration_rate:
            raise ValueError(
                f"{cls.__name__}.exploration_rate would never be read in training: assign to it, "
                "or define exploration_schedule(self, progress_remaining)"
            )
        is_overridden = cls.exploration_schedule is not ScheduledAgent.exploration_schedule
        return self.exploration_schedule if is_overridden else self._own_exploration

    def _exploration_range(self) -> tuple[float, float, float]:
        initial, final = self.exploration_initial_eps, self.exploration_final_eps
        if self.epsilon is not None:
            initial, final = self.epsilon, final if self.exploration_decay else self.epsilon
        return initial, final, self.exploration_fraction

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
        if self.run_state.planned_episodes is None:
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
        self._log_exploration()
        super().dump_logs()

    def _log_exploration(self) -> None:
        self.logger.record("rollout/exploration_rate", self.exploration_rate)

    def _stored_settings(self) -> dict[str, Any]:
        settings = super()._stored_settings()
        if callable(self.learning_rate) or self.lr_schedule is not self._default_lr_schedule:
            reader = Reader("learning_rate", self.lr_schedule, self._largest_learning_rate)
            settings["learning_rate"] = reader.storable(self._schedules.clock, LEARNING_RATE)
        return settings

    def _state(self) -> dict[str, Any]:
        own, clock = self._own_exploration, self._schedules.clock
        reader = own and Reader("exploration_schedule", own, math.inf)
        schedule = reader and reader.storable(clock, EXPLORATION)
        return super()._state() | {"exploration_schedule": schedule}

    def _restore(self, state: dict[str, Any], force_reset: bool) -> None:
        super()._restore(state, force_reset)
        self._own_exploration = state.get("exploration_schedule")
