"""One call of `learn()`: picks the loop, and fires callbacks and logs at the same steps on both."""

import math
from typing import TYPE_CHECKING

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rlsuite_agents.core.learner import Learner
from rlsuite_agents.loops import pacing
from rlsuite_agents.loops.copies import EnvCopy, copies_of, fingerprint
from rlsuite_agents.loops.fused import FusedLoop
from rlsuite_agents.loops.stepped import SteppedLoop

if TYPE_CHECKING:
    from rlsuite_agents.core.learning import LearningAgent

LOGS_PER_RUN = 200


class Training:
    def __init__(
        self, model: "LearningAgent", callback: BaseCallback, log_interval: int | None
    ) -> None:
        assert model.env is not None
        self.model, self.env, self.callback = model, model.env, callback
        self.log_interval = log_interval
        self.log_period = math.ceil((model._total_timesteps - model.num_timesteps) / LOGS_PER_RUN)
        self.log_at_step = self.log_at_episode = math.inf
        if model.logger.output_formats:
            self._plan_next_log()
        self.marks_rollouts = pacing.watches_rollouts(callback)
        self.lends_env = _lends_env(self.env, callback)
        self.copies: list[EnvCopy] | None = None
        try:
            self.copies = self._fusable_copies()
            verdict = "fused loop: the env, its wrappers and the callbacks all run compiled"
        except ValueError as reason:
            if model.fused is True:
                raise ValueError(f"fused=True, but {reason}") from None
            verdict = f"stepped loop, because {reason}"
        if model.verbose:
            print(f"Using the {verdict}.")

    def _fusable_copies(self) -> list[EnvCopy]:
        if self.model.fused is False:
            raise ValueError("fused=False")
        if reason := self.model._why_not_fused():
            raise ValueError(reason)
        copies = copies_of(self.env)
        if self.env is not self.env.unwrapped:
            raise ValueError(f"{type(self.env).__name__} changes the observations")
        self.dynamics = self.model._adapt(copies[0].twin)
        if self.env.render_mode == "human":
            raise ValueError('render_mode="human" draws every step')
        pacing.require_known(self.callback)
        return copies

    def run(self) -> None:
        model = self.model
        goes_on = True
        while goes_on and model.num_timesteps < model._total_timesteps:
            is_fresh = model._last_obs is None
            if is_fresh:
                model._reset_env()
            learner = model._build_learner()
            if is_fresh:
                self._start_episodes(learner)
            loop: FusedLoop | SteppedLoop
            if self.copies:
                loop = FusedLoop(model, learner, self.dynamics, self.copies, self.callback)
            else:
                loop = SteppedLoop(model, learner, self.callback)
            try:
                until = min(model._total_timesteps, model.num_timesteps + model._room())
                goes_on = self._drive(loop, until)
            finally:
                loop.finish()

    def _start_episodes(self, learner: Learner) -> None:
        try:
            SteppedLoop(self.model, learner, self.callback).start_episodes()
        except BaseException:  # compiling takes long enough for a Ctrl-C
            self.model._last_obs = None
            raise

    def _drive(self, loop: FusedLoop | SteppedLoop, until: float) -> bool:
        """Whether to go on: a callback may say stop."""
        model, goes_on = self.model, True
        while goes_on and model.num_timesteps < until and model._last_obs is not None:
            goes_on = self._run_to(loop, min(until, self.log_at_step), self.log_at_episode)
            if model.num_timesteps >= self.log_at_step or model._episode_num >= self.log_at_episode:
                model.dump_logs()
                self._plan_next_log()
        return goes_on

    def _run_to(self, loop: FusedLoop | SteppedLoop, step: float, episode: float) -> bool:
        model, callback, advance = self.model, self.callback, loop.advance
        is_watched = not pacing.is_idle(callback)
        while model.num_timesteps < step and model._episode_num < episode:
            if self.marks_rollouts and model._is_between_rollouts():
                callback.on_rollout_start()
            advance(step, episode)
            if not is_watched:
                continue
            model._current_progress_remaining = 1 - model.num_timesteps / model._total_timesteps
            goes_on = self._call_lending_env() if self.lends_env else callback.on_step()
            if self.marks_rollouts and model._is_between_rollouts():
                callback.on_rollout_end()
            if model.lr_schedule is not model._tabulated_schedule:
                model._tabulate_learning_rate()
            if not goes_on or model._last_obs is None:
                return goes_on
        return True

    def _call_lending_env(self) -> bool:
        before, goes_on = fingerprint(self.env), self.callback.on_step()
        if fingerprint(self.env) != before:
            self.model._last_obs = None  # the episode that the learner was in is gone
        return goes_on

    def _plan_next_log(self) -> None:
        model = self.model
        if self.log_interval is not None:
            self.log_at_episode = (model._episode_num // self.log_interval + 1) * self.log_interval
        elif model.num_timesteps < model._total_timesteps:
            self.log_at_step = min(model.num_timesteps + self.log_period, model._total_timesteps)


def _lends_env(vec_env: VecEnv, callback: BaseCallback) -> bool:
    """Whether a callback evaluates on the very env that is being trained on."""

    def parts(env: object) -> set[int]:
        inner = getattr(env, "unwrapped", env)
        return {id(inner), *(id(each.unwrapped) for each in getattr(inner, "envs", ()))}

    others = [each.eval_env for each in pacing.family(callback) if hasattr(each, "eval_env")]
    return any(parts(other) & parts(vec_env) for other in others)
