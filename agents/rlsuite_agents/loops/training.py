"""One call of `learn()`: picks the loop, and fires callbacks and logs at the same steps on both."""

import functools
import math
from collections.abc import Callable

from stable_baselines3.common.callbacks import BaseCallback

from gym_rlsuite.twins import inspect_env
from rlsuite_agents.core.settings import NEVER
from rlsuite_agents.loops import pacing, sub_envs
from rlsuite_agents.loops.feeder import Feeder
from rlsuite_agents.loops.fused import FIRST_CHUNK_STEPS, FusedLoop
from rlsuite_agents.loops.log_timer import LogTimer
from rlsuite_agents.loops.state import RunState, Setup, Step
from rlsuite_agents.loops.stepped import SteppedLoop


class Training:
    """A step has SB3's order: the env moves, the callback runs, and then the learner learns.

    :param prepare: gives a `Setup` for the agent as it now stands, having reset the env if that is
        needed. None hands the rest of the run back to the agent.
    :param announce: is told which loop runs, and why.
    """

    def __init__(
        self,
        state: RunState,
        prepare: Callable[[], Setup | None],
        callback: BaseCallback,
        logs: LogTimer,
        announce: Callable[[str], None],
    ) -> None:
        self.state, self.prepare, self.callback = state, prepare, callback
        self.logs, self.last_step, self.announce = logs, logs.last_step, announce
        self.is_watched = not pacing.is_idle(callback)
        self.marks_rollouts = self.is_watched and pacing.watches_rollouts(callback)
        self.goes_on, self.is_in_rollout = True, False

    def run(self) -> None:
        state = self.state
        try:
            while self._has_work() and (setup := self.prepare()):
                assert state.env_watch is not None
                self.revision, self.setup, self.watch = state.revision, setup, state.env_watch
                self.has_changed, self.n_envs = setup.has_changed, setup.env.num_envs
                self._train(feeder := Feeder(setup, state))
                if not self._has_work() and state.grounds is None:
                    feeder.note_grounds()
        finally:
            if state.is_mid_step:  # an error or Ctrl-C came between the env and the learner
                state.needs_reset, state.pending, state.is_mid_step = True, None, False

    def _has_work(self) -> bool:
        state = self.state
        if state.pending is not None:
            return self.goes_on or not state.keeps_policy
        return self.goes_on and not self.logs.is_over()

    def _train(self, feeder: Feeder) -> None:
        """Until the setup is outdated or used up."""
        state, logs = self.state, self.logs
        room = self.setup.most_steps - (0 if state.pending is None else len(feeder.actions))
        until = min(self.last_step, state.steps + room)
        if state.pending is not None:
            if not self._learn(feeder, state.pending) or state.needs_reset or state.needs_start:
                return
        elif state.needs_start:
            feeder.start_episodes()
        else:
            feeder.choose_again()
        loop = None
        while self.goes_on and state.steps < until and state.episodes < logs.last_episode:
            # Only a callback can have changed the env, and the stepped loop need not know.
            if loop is None or (self.is_watched and isinstance(loop, FusedLoop)):
                loop = self._pick_loop(feeder, loop)
            is_logged = self.setup.dump_logs is not None
            step, episode = (logs.step, logs.episode) if is_logged else (math.inf, math.inf)
            if not self._run_to(loop, min(until, step), min(logs.last_episode, episode)):
                return

    def _run_to(self, loop: FusedLoop | SteppedLoop, step: float, episode: float) -> bool:
        """Whether the setup still holds. The fused loop runs one chunk."""
        state, callback, feeder = self.state, self.callback, loop.feeder
        advance, publish, is_fused = loop.advance, self.setup.publish, isinstance(loop, FusedLoop)
        on_step = self._call_back if self.is_watched else None
        while True:
            if self.marks_rollouts and not self._start_rollout(feeder):
                return False
            advance(step, episode)
            if (pending := state.pending) is None:
                return self._log_if_due()
            if on_step is not None:
                variables = {
                    "actions": pending.actions,
                    "buffer_actions": pending.actions,
                    "new_obs": pending.new_obs,
                    "rewards": pending.rewards,
                    "dones": pending.dones,
                    "infos": pending.infos,
                }
                callback.update_locals(variables if publish is None else variables | publish())
            if not (self._holds_after(on_step) and self.goes_on):
                return False
            if is_fused or self.marks_rollouts or state.steps >= step:
                return self._learn(feeder, pending)
            feeder.learn_from(pending)
            if state.episodes >= episode:
                return self._log_if_due()

    def _start_rollout(self, feeder: Feeder) -> bool:
        if not self.is_in_rollout:
            self.is_in_rollout = True
            if self.state.grounds is None:
                feeder.note_grounds()
            if not self._holds_after(self.callback.on_rollout_start):
                return False
            feeder.choose_again()
        return True

    def _call_back(self) -> None:
        self.goes_on = self.callback.on_step()

    def _holds_after(self, users_code: Callable[[], None] | None) -> bool:
        """Whether the setup holds after it. None is for code that has run inside the step."""
        state, watch = self.state, self.watch
        if users_code is not None:
            watch.mark()
            steps = state.steps
            users_code()
            if watch.was_used():
                state.notice_env_use()
            if (
                state.steps != steps
                or state.needs_reset
                or state.needs_start
                or watch.was_rebuilt()
            ):
                return False
        return state.revision == self.revision and not self.has_changed(self.n_envs)

    def _learn(self, feeder: Feeder, step: Step) -> bool:
        """Finish a pending step. Return whether the setup still holds."""
        feeder.learn_from(step)
        holds = self._log_if_due()
        if self.is_in_rollout:
            self.is_in_rollout = False
            feeder.note_grounds()
            return self._holds_after(self.callback.on_rollout_end) and holds
        return holds

    def _log_if_due(self) -> bool:
        if self.setup.dump_logs is None or not self.logs.is_due():
            return True
        self.logs.plan_next()
        return self._holds_after(functools.partial(self.setup.dump_logs, self.logs.takes_table()))

    def _pick_loop(
        self, feeder: Feeder, last: FusedLoop | SteppedLoop | None
    ) -> FusedLoop | SteppedLoop:
        setup, callback = self.setup, self.callback
        found = inspect_env(setup.env)
        needs_endings = self.last_step >= NEVER and not found.unknown
        if needs_endings and all(map(sub_envs.never_ends, found.sub_envs)):
            raise ValueError("This env's episodes never end: give it a time limit, or count steps")
        users_code = setup.why_not_fused or found.why_not_compiled
        reason = "fused=False" if setup.fused is False else users_code
        reason = reason or (pacing.why_every_step(callback) if self.is_watched else None)
        dynamics = reason or setup.adapt(found.sub_envs[0].twin)
        if not isinstance(dynamics, str) and not all(map(sub_envs.is_running, found.sub_envs)):
            dynamics = "the env's state, or its count of steps, has been set by hand"
        if not (isinstance(dynamics, str) and (self.is_watched or users_code)):
            setup.has_changed(math.inf)  # nothing will look again, so read the schedules now
        if isinstance(dynamics, str):
            if setup.fused is True:
                raise ValueError(f"fused=True, but {dynamics}")
            self.announce(f"stepped loop, because {dynamics}")
            if self.is_watched:
                self.marks_rollouts = pacing.watches_rollouts(callback)
                callback.update_locals({"episodes": None})
            return SteppedLoop(feeder, self.is_watched, runs_user_code=users_code is not None)
        self.announce("fused loop: the env, its wrappers and the callbacks all run compiled")
        chunk = (
            last.chunk if isinstance(last, FusedLoop) else FIRST_CHUNK_STEPS / len(found.sub_envs)
        )
        return FusedLoop(
            feeder, dynamics, found.sub_envs, callback if self.is_watched else None, chunk
        )
