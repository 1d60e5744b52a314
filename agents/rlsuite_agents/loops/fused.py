"""Runs `roll_out` in chunks, and leaves everything as the stepped loop would have."""

import contextlib
import copy
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.rows import batched
from gym_rlsuite.streams import stream_array
from gym_rlsuite.twins import SubEnv
from rlsuite_agents.core.lean import episode_info, episode_infos
from rlsuite_agents.loops import pacing, sub_envs
from rlsuite_agents.loops.feeder import Feeder
from rlsuite_agents.loops.rollout import EPISODE, TALLY, SubEnvs, roll_out
from rlsuite_agents.loops.state import Step

CHUNK_SECONDS = 0.025  # Ctrl-C waits for compiled code
FIRST_CHUNK_STEPS = 128
_MOST_EPISODES = 8192
_KEPT_REWARDS = 2**14


class FusedLoop:
    """:param callback: None if there is none. Otherwise each chunk leaves its last step pending.
    :param chunk: the rounds that are likely to fit in `CHUNK_SECONDS`.
    """

    def __init__(
        self,
        feeder: Feeder,
        dynamics: Dynamics,
        envs: list[SubEnv],
        callback: BaseCallback | None,
        chunk: float,
    ) -> None:
        self.feeder, self.setup, self.state = feeder, feeder.setup, feeder.state
        self.dynamics, self.envs, self.callback = dynamics, envs, callback
        self.episodes = np.empty(_MOST_EPISODES + len(envs), EPISODE)
        keeps_rewards = any(map(sub_envs.keeps_every_reward, envs))
        self.rewards = np.empty((len(envs), _KEPT_REWARDS if keeps_rewards else 1))
        most_rounds = _KEPT_REWARDS if keeps_rewards else math.inf
        self.longest_chunk, self.chunk = min(most_rounds, self.setup.longest_chunk), chunk
        space = self.setup.env.observation_space
        self.scratch = np.zeros(math.prod(space.shape or ()), space.dtype)
        self.roll_out: Any = None

    def advance(self, step: float, episode: float) -> None:
        """Run up to that step or episode, until a callback is due, or for one chunk's time."""
        state, is_watched = self.state, self.callback is not None
        due_rounds, due_episodes = pacing.until_due(self.callback)
        if any(each.shrinking and each.shrinking.limit > each.shrinking.end for each in self.envs):
            due_episodes = 1
        chunk = max(int(min(self.chunk, self.longest_chunk)), 1)
        rounds = math.ceil(min((step - state.steps) / len(self.envs), due_rounds, chunk))
        most_episodes = int(max(min(episode - state.episodes, due_episodes, _MOST_EPISODES), 1))
        # The generators outlive the call, whatever another thread does to the envs.
        generators = [each.twin.env.np_random for each in self.envs]
        envs = self._read(generators)
        arguments = self.dynamics, self.setup.learner, envs, self.episodes
        self.roll_out = self.roll_out or roll_out.specialise(*arguments, 0, 0, False)
        with _interrupts_deferred():
            state.is_mid_step, began = True, time.perf_counter()
            rounds, ended, fault = self.roll_out(*arguments, rounds, most_episodes, is_watched)
            if self.setup.settle is not None:
                self.setup.settle()
            fitting = rounds * CHUNK_SECONDS / max(time.perf_counter() - began, 1e-9)
            self.chunk = min(fitting, 16 * max(rounds, chunk))
            self._write(envs, self.episodes[:ended], rounds, is_watched and not fault)
            state.is_mid_step = False
        if fault:
            self.feeder.fail(fault)

    def _read(self, generators: list[np.random.Generator]) -> SubEnvs:
        tallies = []
        for each in self.envs:
            steps, episode_return = sub_envs.position(each)
            limits = sub_envs.present_limit(each), each.terminal_step
            tallies.append((episode_return, steps, *limits, 0, False, False))
        states = np.array([each.twin.read() for each in self.envs])
        return SubEnvs(
            states,
            np.empty_like(states),
            stream_array(generators),
            self.feeder.actions,
            np.array(tallies, TALLY),
            self.rewards,
            self.scratch,
            self.feeder.n_actions,
        )

    def _write(self, envs: SubEnvs, episodes: np.ndarray, rounds: int, is_pending: bool) -> None:
        state, tallies = self.state, envs.tallies
        if is_pending:
            for each, earlier in zip(self.envs, envs.earlier_states, strict=True):
                each.twin.write(earlier, 0, 0.0)
            state.observation = self._observations()
        for env, each in enumerate(self.envs):
            episode_return, steps, *_, terminated, truncated = tallies[env].item()
            rewards = envs.rewards[env, max(rounds - steps, 0) : rounds].tolist()
            sub_envs.move_to(each, envs.states[env], steps, episode_return, rewards)
            if each.shrinking and (terminated or truncated):
                each.shrinking.shrink()
        sub_envs.record(self.envs, episodes, rounds)
        episodes["step"] = state.steps + episodes["step"] * len(self.envs)
        state.steps += rounds * len(self.envs)
        if not self.envs[0].twin.reports_success:
            episodes["success"] = np.nan
        n_pending = episodes["step"][-len(self.envs) :].tolist().count(state.steps) * is_pending
        self._count(episodes[: len(episodes) - n_pending])
        if not is_pending:
            state.observation = self._observations()
            return
        state.pending = self._last_step(tallies, episodes[len(episodes) - n_pending :])
        episodes["return"] = episodes["return"].round(6)  # as `Monitor` reports it
        pacing.skip(self.callback, rounds - 1, len(episodes) - n_pending)
        self.callback.update_locals({"episodes": episodes})  # type: ignore[union-attr]

    def _count(self, episodes: np.ndarray) -> None:
        state, first = self.state, self.envs[0]
        state.episodes += len(episodes)
        if first.monitor is None:  # the stepped loop could not tell
            episodes = episodes.copy()
            episodes["length"] = 0
        state.history.extend(episodes)
        recent = episodes[max(len(episodes) - state.recent_episodes.maxlen, 0) :]
        if first.monitor is not None:
            seconds = time.time() - first.monitor.t_start
            returns, lengths = recent["return"].tolist(), recent["length"].tolist()
            state.recent_episodes += episode_infos(returns, lengths, seconds)
        if first.twin.reports_success:
            state.recent_successes += (recent["success"] > 0).tolist()

    def _observations(self) -> Any:
        space = self.setup.env.observation_space
        seen = [each.twin.observation() for each in self.envs]
        if space.shape is None:
            return batched(space, np.fromiter(seen, object, len(seen)))
        return np.array(seen, self.scratch.dtype)

    def _last_step(self, tallies: np.ndarray, episodes: np.ndarray) -> Step:
        """The round that was left half done, as the VecEnv would have given it."""
        vec_env, infos = self.setup.env, []
        for each, truncated in zip(self.envs, tallies["truncated"].tolist(), strict=True):
            success = {"is_success": False} if each.twin.reports_success else {}
            infos.append(each.twin.info() | success | {"TimeLimit.truncated": truncated})
        for episode_return, length, success, _, env in episodes.tolist():
            each, info = self.envs[env], infos[env]
            info["terminal_observation"] = copy.deepcopy(each.twin.observation())
            if each.twin.reports_success:
                info["is_success"] = success > 0
            if each.monitor is not None:
                each.monitor.needs_reset = True
                info["episode"] = episode_info(
                    episode_return, length, each.monitor.episode_times[-1]
                )
            _, vec_env.reset_infos[env] = each.outermost.reset()
        dones = tallies["terminated"] | tallies["truncated"]
        results = self._observations(), tallies["reward"].astype(np.float32), dones, infos
        return Step(
            self.state.observation,
            self.feeder.actions + self.feeder.first_action,
            *results,
            None,
            self.feeder.masks,
        )


@contextlib.contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Hold Ctrl-C back until the model and the env agree again."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    caught: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if caught:
        handler(*caught[0])
