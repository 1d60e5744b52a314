"""Many short runs of one agent, at a small share of the cost of making a model for each."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from gym_rlsuite.stock import replaced_method
from gym_rlsuite.streams import Stream, stream_array
from gym_rlsuite.twins import inspect_env
from rlsuite_agents.core import seeding
from rlsuite_agents.core.clock import Clock
from rlsuite_agents.loops.feeder import Feeder
from rlsuite_agents.loops.rollout import EPISODE, TALLY, SubEnvs, roll_out
from rlsuite_agents.td.agent import ValueAgent

_CHUNK_STEPS = 2**18  # Ctrl-C waits for compiled code
_SETTING_UP = ("__init__", "learn", "_setup_learn", "_setup_model", "set_random_seed")


class CannotRerun(ValueError):
    """Make an ordinary model instead."""


class Reruns:
    """Trains one new model again and again from its first weights, on `learn()`'s fused loop.

    Only the weights and schedules follow. The model's counters, logs and `history` do not.

    :param model: a tabular or linear agent that fuses, on one env.
    :param total_timesteps: the length of a run, as `learn` takes it with `episodes`.
    :param keeps_episodes: False saves their memory, and `episodes()` is then not for use.
    """

    def __init__(
        self,
        model: Any,
        total_timesteps: int | None = None,
        episodes: int | None = None,
        keeps_episodes: bool = True,
    ) -> None:
        if not isinstance(model, ValueAgent) or model.n_envs > 1 or model.num_timesteps:
            raise CannotRerun("Reruns need an untrained tabular or linear agent on one env")
        found = inspect_env(model.env)
        _refuse(found.why_not_compiled or _own_setup(model))
        with contextlib.suppress(_Planned):
            model.learn(total_timesteps, _StopWhenPlanned(), episodes=episodes)
        setup, (sub_env,) = model.current_setup(), found.sub_envs
        assert setup is not None
        _refuse(setup.why_not_fused or (setup.fused is False and "fused=False"))
        self._dynamics = setup.adapt(sub_env.twin)
        _refuse(self._dynamics if isinstance(self._dynamics, str) else None)
        _refuse(setup.settle and "its rule assigns to attributes of its own")
        _refuse(sub_env.shrinking and "the time limit shrinks")
        setup.has_changed(math.inf)  # which reads the schedules to their end

        self.model, self._setup, self._twin = model, setup, sub_env.twin
        self._feeder, self._keeps_episodes = Feeder(setup, model.run_state), keeps_episodes
        self._last = total_timesteps or math.inf, episodes or math.inf
        own = [each for each in vars(model).values() if isinstance(each, np.ndarray)]
        parts = list(_parts((setup.learner, *own)))  # a user's `update` may write to those
        self._arrays = [(each, each.copy()) for each in parts if isinstance(each, np.ndarray)]
        held = [each.generator for each in parts if isinstance(each, Stream)]
        self._generators = {name: g for name, g in model.generators.items() if g in held}
        self._env_generator = np.random.default_rng(self._twin.env.np_random.bit_generator)
        self._tally = np.array(
            [(0.0, 0, sub_env.time_limit, sub_env.terminal_step, 0, False, False)], TALLY
        )
        space, state = setup.env.observation_space, np.array([self._twin.read()])
        self._envs = SubEnvs(
            state,
            state.copy(),
            stream_array([self._env_generator]),
            self._feeder.actions,
            self._tally.copy(),
            np.empty((1, 1)),
            np.zeros(math.prod(space.shape or ()), space.dtype),
            model.n_actions,
        )
        self._episodes = np.empty(int(min(*self._last, _CHUNK_STEPS)), EPISODE)
        arguments = self._dynamics, setup.learner, self._envs, self._episodes
        self._roll_out: Any = roll_out.specialise(*arguments, 0, 0, False)
        self.restart()

    def restart(self, seed: int | None = None) -> None:
        """Begin the run that a new model with this seed makes. Without one, the draws go on."""
        for array, first in self._arrays:
            array[...] = first
        vec_env = self._setup.env
        if seed is not None:
            for name, generator in self._generators.items():
                new = seeding.new_generator(seed, name)
                generator.bit_generator.state = new.bit_generator.state
            seeding.seed_env(vec_env, seeding.new_generator(seed, "env"))
        self.model.run_state.observation = vec_env.reset()
        if seed is not None:  # the compiled loop holds the address of ours
            self._env_generator.bit_generator.state = self._twin.env.np_random.bit_generator.state
            self._twin.env.np_random = self._env_generator
        self._envs.states[0], self._envs.tallies[...] = self._twin.read(), self._tally
        self._feeder.start_episodes()
        self.steps = self.n_episodes = 0

    def advance(self, step: float = math.inf, episode: float = math.inf) -> None:
        """Train up to that step or episode, or else to the end of the run."""
        step, episode = min(step, self._last[0]), min(episode, self._last[1])
        while self.steps < step and self.n_episodes < episode:
            rounds = min(
                step - self.steps, self._setup.most_steps - self._room_used(), _CHUNK_STEPS
            )
            _refuse(not rounds and f"its arrays have room for only {self.steps:,} steps")
            kept = self.n_episodes * self._keeps_episodes
            if kept == len(self._episodes):
                self._episodes = np.resize(self._episodes, 2 * kept)
            room = self._episodes[kept:]
            limits = int(rounds), int(min(episode - self.n_episodes, len(room)))
            learner = self._setup.learner
            steps, ended, fault = self._roll_out(
                self._dynamics, learner, self._envs, room, *limits, False
            )
            _refuse(fault and str(self._setup.error_for(fault)))
            self.steps, self.n_episodes = self.steps + steps, self.n_episodes + ended

    def _room_used(self) -> int:
        """How much of `most_steps` is filled: by a learned model, an episode, or tracked errors."""
        memory = self.model.run_state.memory
        if "model_sizes" in memory:
            return min(self.steps, memory["model_sizes"].max())
        n_errors = self.n_episodes * getattr(self.model, "track_error", False)
        return max(self._envs.tallies["length"].item() * ("episode_lengths" in memory), n_errors)

    def episodes(self) -> np.ndarray:
        """This run's so far, with the fields return, length, success and step."""
        episodes = self._episodes[: self.n_episodes].copy()
        episodes["step"] = episodes["length"].cumsum()
        if not self._twin.reports_success:
            episodes["success"] = np.nan
        return episodes


class _Planned(Exception):
    pass


class _StopWhenPlanned(BaseCallback):
    """Leaves `learn` once it has set the schedules, before any step."""

    def _on_training_start(self) -> None:
        raise _Planned

    def _on_step(self) -> bool:
        return False


def _refuse(reason: object) -> None:
    if reason:
        raise CannotRerun(f"This model cannot be rerun: {reason}")


def _own_setup(model: ValueAgent) -> str | None:
    method = replaced_method(model, _SETTING_UP)
    return method and f"{method} may make each run differently"


def _parts(learner: Any) -> Iterator[Any]:
    if isinstance(learner, Clock):  # whose large tables never change
        yield learner.reading
    elif isinstance(learner, tuple) and not isinstance(learner, Stream):
        for part in learner:
            yield from _parts(part)
    elif not isinstance(learner, np.ndarray) or learner.flags.writeable:
        yield learner
