"""Runs `roll_out` in chunks, and leaves everything as the stepped loop would have."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.streams import stream_array
from rlsuite_agents.core.lean import episode_info
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.loops import pacing
from rlsuite_agents.loops.copies import EnvCopy
from rlsuite_agents.loops.rollout import EPISODE, TALLY, Worlds, roll_out

if TYPE_CHECKING:
    from rlsuite_agents.core.learning import LearningAgent

CHUNK_SECONDS = 0.025  # Ctrl-C waits for compiled code
_FIRST_CHUNK_STEPS = 128
_MOST_EPISODES = 8192
_KEPT_REWARDS = 2**14


class FusedLoop:
    def __init__(
        self,
        model: "LearningAgent",
        learner: Learner,
        dynamics: Dynamics,
        copies: list[EnvCopy],
        callback: BaseCallback,
    ) -> None:
        self.model, self.learner, self.copies, self.callback = model, learner, copies, callback
        self.dynamics = dynamics
        self.episodes = np.empty(_MOST_EPISODES + len(copies), EPISODE)
        keeps_rewards = any(copy.keeps_every_reward for copy in copies)
        self.rewards = np.empty((len(copies), _KEPT_REWARDS if keeps_rewards else 1))
        self.longest_chunk = min(
            _KEPT_REWARDS if keeps_rewards else math.inf, model._longest_chunk()
        )
        self.chunk = max(int(min(_FIRST_CHUNK_STEPS // len(copies), self.longest_chunk)), 1)
        space = model.observation_space
        self.scratch = np.zeros(math.prod(space.shape or ()), space.dtype)
        self.roll_out = roll_out.specialise(
            self.dynamics, learner, self._read_worlds(), self.episodes, 0, 0
        )

    def advance(self, step: float, episode: float) -> None:
        """Run up to that step or episode, until a callback is due, or for one chunk's time."""
        most_steps = step - self.model.num_timesteps
        most_episodes = episode - self.model._episode_num
        due_rounds, due_episodes = pacing.until_due(self.callback)
        rounds = math.ceil(min(most_steps / len(self.copies), due_rounds, self.chunk))
        most_episodes = int(max(min(most_episodes, due_episodes, _MOST_EPISODES), 1))
        with _interrupts_deferred():
            worlds, began = self._read_worlds(), time.perf_counter()
            rounds, ended, fault = self.roll_out(
                self.dynamics, self.learner, worlds, self.episodes, rounds, most_episodes
            )
            fitting = rounds * CHUNK_SECONDS / max(time.perf_counter() - began, 1e-9)
            self.chunk = max(int(min(fitting, 16 * max(rounds, self.chunk), self.longest_chunk)), 1)
            episodes = self.episodes[:ended]
            self._write_worlds(worlds, episodes, rounds)
            self._count(episodes, rounds)
        if fault:
            self.model._fail(fault)

    def finish(self) -> None:
        pass

    def _read_worlds(self) -> Worlds:
        tallies = []
        for copy in self.copies:
            steps, episode_return = copy.position()
            limit = copy.shrinking
            shrinking = (limit.limit, limit.factor, limit.end) if limit else (math.inf, 1, 0)
            tallies.append((episode_return, steps, copy.fixed_limit, *shrinking))
        return Worlds(
            np.array([copy.twin.read() for copy in self.copies]),
            stream_array(copy.env.np_random for copy in self.copies),
            self.model._pending_actions,
            np.array(tallies, TALLY),
            self.rewards,
            self.scratch,
        )

    def _write_worlds(self, worlds: Worlds, episodes: np.ndarray, rounds: int) -> None:
        is_alone = len(self.copies) == 1
        for env, copy in enumerate(self.copies):
            episode_return, steps, _, limit, _, _ = worlds.tallies[env].item()
            rewards = worlds.rewards[env, max(rounds - steps, 0) : rounds].tolist()
            copy.move_to(worlds.states[env], steps, episode_return, rewards)
            copy.record(episodes if is_alone else episodes[episodes["env"] == env], rounds)
            if copy.shrinking:
                copy.shrinking.limit = limit
        self.model._last_obs = np.array([copy.twin.observation() for copy in self.copies])

    def _count(self, episodes: np.ndarray, rounds: int) -> None:
        model, n_envs = self.model, len(self.copies)
        last = episodes[-n_envs:]
        dones = np.zeros(n_envs, bool)
        dones[last["env"][last["step"] == rounds]] = True
        episodes["step"] = model.num_timesteps + episodes["step"] * n_envs
        model.num_timesteps += rounds * n_envs
        model._episode_num += len(episodes)

        assert model.ep_info_buffer is not None
        assert model.ep_success_buffer is not None
        recent = episodes[-model.stats_window_size :]
        if monitor := self.copies[0].monitor:
            seconds = [time.time() - monitor.t_start] * len(recent)
            returns, lengths = recent["return"].tolist(), recent["length"].tolist()
            model.ep_info_buffer += map(episode_info, returns, lengths, seconds)
        if self.copies[0].twin.reports_success:
            model.ep_success_buffer += (recent["success"] > 0).tolist()
        else:
            episodes["success"] = np.nan

        episodes["return"] = episodes["return"].round(6)  # as `Monitor` reports it
        pacing.skip(self.callback, rounds - 1, len(episodes) - int(dones.sum()))
        self.callback.update_locals({"dones": dones, "episodes": episodes})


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
