"""What every agent that learns from experience shares: `learn()`, and readying its env."""

from typing import Any, ClassVar, Literal, Self

from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback

from gym_rlsuite import checks
from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.stock import replaced_method
from gym_rlsuite.twins import Twin, inspect_env
from rlsuite_agents.core.learner import error_for
from rlsuite_agents.core.memory import Memory
from rlsuite_agents.core.scheduled import ScheduledAgent
from rlsuite_agents.core.settings import NEVER
from rlsuite_agents.loops import resuming
from rlsuite_agents.loops.log_timer import LogInterval, LogTimer
from rlsuite_agents.loops.state import Setup, observing_vectors
from rlsuite_agents.loops.training import Training
from rlsuite_agents.loops.watch import EnvWatch


class _HistoryFrame:
    """Unlike a property, it gives way to a user's own attribute of the same name."""

    def __get__(self, agent: "LearningAgent | None", owner: type) -> Any:
        return self if agent is None else agent.run_state.history.frame()


class UnsupportedSpaceError(ValueError, AssertionError):
    """SB3 refuses a space by an assertion."""


class LearningAgent(ScheduledAgent):
    """A subclass supplies `_make_setup()`; the loops and exact resuming come from here.

    Arrays that the learner changes belong to the policy, to `_memory`, or, if they concern the
    episodes in progress, to `run_state.memory`, which is emptied whenever those start afresh.
    """

    fused: bool | Literal["auto"]
    gamma: float
    action_space: spaces.Discrete

    history = _HistoryFrame()
    """A data frame of the training episodes: `step`, `return`, `length` and `success`."""

    _memory: Memory
    _last_verdict: str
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
            "fused": self.fused,
            "dump_logs": self._write_logs if is_read else None,
            "error_for": self._error_for,
        }
        return Setup(**common | parts)

    def _adapt(self, twin: Twin) -> Dynamics | str:
        """See `Setup.adapt`."""
        return observing_vectors(twin)

    def _error_for(self, fault: int) -> Exception:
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
        self._memory, self.run_state.saved_envs = Memory(), None
        self.run_state.pending, self._last_obs = None, None

    @property
    def num_episodes(self) -> int:
        """The training episodes that have ended."""
        pending = self.run_state.pending
        return self.run_state.episodes + (0 if pending is None else int(pending.dones.sum()))

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: MaybeCallback = None,
        log_interval: LogInterval = "auto",
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        *,
        episodes: int | None = None,
    ) -> Self:
        """Train, as in SB3, for so many steps or `episodes`, whichever come first.

        With `episodes`, the schedules follow episodes. It logs about 200 times and prints ten of
        those, or else every `log_interval` episodes, or never.
        """
        if log_interval not in ("auto", None):
            log_interval = checks.integer("log_interval", log_interval, 1)
        if episodes is not None:
            episodes = checks.integer("episodes", episodes)
        elif total_timesteps is None:
            raise ValueError("Say how long to train: learn(total_timesteps) or learn(episodes=...)")
        state, tb_log_name = self.run_state, tb_log_name or type(self).__name__
        state.asked_episodes = episodes
        total_timesteps = NEVER if total_timesteps is None else total_timesteps
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        episodes_planned = state.planned_episodes
        callback.on_training_start(locals() | {"episodes": None}, globals())  # see `PacedCallback`
        try:
            state.notice_env_use()
            logs = LogTimer(state, total_timesteps, episodes_planned, log_interval)
            self._train_until(callback, logs)
        finally:
            if state.pending is not None:
                state.pending.read_masks()
            state.env_watch.mark_closely()  # type: ignore[union-attr]
            callback.on_training_end()
        return self

    def _train_until(self, callback: BaseCallback, logs: LogTimer) -> bool:
        """Until `logs` says that the run is over. False if a callback stopped it sooner."""
        self.run_state.keeps_policy = self._stops_before_learning
        training = Training(self.run_state, self.current_setup, callback, logs, self._announce)
        training.run()
        return training.goes_on

    def _announce(self, verdict: str) -> None:
        if self.verbose and verdict != self._last_verdict:
            print(f"Using the {verdict}.")
        vars(self)["_last_verdict"] = verdict

    def _begin_run(self, steps: int, is_new_run: bool) -> None:
        vars(self)["_last_verdict"] = ""
        self.run_state.notice_env_use()
        self._catch_up(is_new_run)
        super()._begin_run(steps, is_new_run)
        self._ready_env()

    def _catch_up(self, is_new_run: bool) -> None:
        """Learn from the step that a checkpoint or a stop left pending."""
        if self.run_state.pending is not None:
            self._train_until(ConvertCallback(None), LogTimer(self.run_state, 0, None, None))

    def current_setup(self) -> Setup | None:
        """What a loop needs to train the agent as it now stands. It resets the env if it must."""
        self._ready_env()
        self._update_schedules()
        return self._make_setup()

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
        self.run_state.saved_envs, self._last_obs = None, self.env.reset()
        if (normalizer := self._vec_normalize_env) is not None:
            self._last_original_obs = normalizer.get_original_obs()
            self.saw_normalized_observations = normalizer.norm_obs

    @property
    def saw_normalized_observations(self) -> bool:
        """The policy holds this, so that `exact` also knows it of a bare policy."""
        return getattr(self.policy, "saw_normalized_observations", False)

    @saw_normalized_observations.setter
    def saw_normalized_observations(self, value: bool) -> None:
        vars(self.policy)["saw_normalized_observations"] = value

    @property
    def _last_obs(self) -> Any:
        return self.run_state.observation

    @_last_obs.setter
    def _last_obs(self, observation: Any) -> None:
        self.run_state.start_from(observation)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        if not force_reset and self.env is not None:
            resuming.resume(self.run_state, self.env, self._grounds)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"run_state": resuming.for_copy(self.run_state, self.env)}

    def _state(self) -> dict[str, Any]:
        run = resuming.as_plain_data(self.run_state, self.env, self._vec_normalize_env is not None)
        return super()._state() | {
            **run,
            "memory": self._memory | {"clock": self._schedules.clock.reading},
            "saw_normalized_observations": self.saw_normalized_observations,
        }

    def _restore(self, state: dict[str, Any], force_reset: bool) -> None:
        super()._restore(state, force_reset)
        self._memory, run = Memory(state["memory"]), self.run_state
        self._schedules.restore(self._memory.pop("clock"))
        self.saw_normalized_observations = state.get("saw_normalized_observations", False)
        resuming.restore(run, state, self.n_envs, force_reset)
        self._set_clock()
        if self.env is not None and not resuming.resume(run, self.env, self._grounds):
            self._seed_env(inspect_env(self.env).unknown is None, insists=True)
