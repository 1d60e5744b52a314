"""How a deep agent chooses its back end and its loop, and what it tells them."""

import math
import operator
import warnings
import zlib
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import TrainFrequencyUnit
from stable_baselines3.common.utils import get_parameters_by_name, update_learning_rate

from gym_rlsuite.jit.calls import Call
from gym_rlsuite.streams import Stream
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.deep import optimizers
from rlsuite_agents.deep.buffer import PrioritizedReplayBuffer
from rlsuite_agents.deep.choice import BackendChoice, why_torch
from rlsuite_agents.deep.dense.backend import DenseBackend
from rlsuite_agents.deep.dense.learner import DenseLearner
from rlsuite_agents.deep.objectives import Objective, Plan, TDObjective
from rlsuite_agents.deep.python_learner import PythonLearner
from rlsuite_agents.deep.routine import Cadence, Routine
from rlsuite_agents.deep.sb3_loop import POLICY_METHODS, SB3_METHODS, SB3Loop
from rlsuite_agents.deep.threads import threads_for, work_of
from rlsuite_agents.deep.trainer import SAMPLING_METHODS, Trainer
from rlsuite_agents.loops import pacing
from rlsuite_agents.loops.feeder import Feeder, unbatch
from rlsuite_agents.loops.log_timer import LogTimer
from rlsuite_agents.loops.state import Setup

_WORK_PER_CHUNK = 3e8  # weights times samples: about 40 ms
_WORK_FOR_A_GPU = 2e7
_READ_CLASS = operator.attrgetter(*SB3_METHODS, "dump_logs")
_READ_POLICY = operator.attrgetter(*POLICY_METHODS, "q_net._predict")
_READ_BUFFER = operator.attrgetter(
    *("add", *SAMPLING_METHODS),
    *("alpha", "beta", "gamma", "n_steps", "handle_timeout_termination"),
)


class WiredAgent(SB3Loop):
    double_q: bool
    loss: str
    dueling: bool
    backend: Literal["auto", "dense", "torch"]
    cuda_graphs: bool | Literal["auto"]
    _choice: BackendChoice | None = None
    _trainer: tuple[Trainer, int, Any] | None = None
    """With the revision, and the buffer's signature, that it was made for."""
    _watches_rollouts: bool = False

    _stops_before_learning = True

    def _setup_model(self) -> None:
        self._prepare()
        self.policy = self._make_policy()
        optimizers.prepare(self.policy.optimizer)
        stays = self._picks_device and work_of(self.policy, self.batch_size) <= _WORK_FOR_A_GPU
        on_cpu = self._plan(self.batch_size)._replace(device=torch.device("cpu"))
        if stays and why_torch(on_cpu) is None:
            self.device = on_cpu.device
        if self.device.type != "cpu":
            self.policy.optimizer.state.clear()
            self.policy.to(self.device)
            optimizers.prepare(self.policy.optimizer)
        self.batch_norm_stats = get_parameters_by_name(self.q_net, ["running_"])
        self.batch_norm_stats_target = get_parameters_by_name(self.q_net_target, ["running_"])
        if self.backend == "dense":
            self._backend_for(self.batch_size)
        if self.n_envs > max(self.target_update_interval, 1):
            warnings.warn(
                "The number of environments used is greater than target_update_interval, so the "
                f"target network moves only every {self.n_envs} steps",
                stacklevel=2,
            )
        self._finish_setup()

    def _network_arguments(self) -> dict[str, Any]:
        return {"network_kwargs": {"dueling": self.dueling}}

    def _objective(self) -> Objective:
        return TDObjective(self.q_net, self.q_net_target, bool(self.double_q), self.loss)

    def _before_update(self) -> None:
        """Runs before each group of `gradient_steps` updates."""

    def _compiled_before_update(self) -> list[Call]:
        """The same, for the compiled learner."""
        return []

    # The back end.

    def _plan(self, batch_size: int) -> Plan:
        sizes = batch_size, self.n_envs, self.max_grad_norm
        options = self.generators["agent"], self.backend, self.cuda_graphs
        return Plan(self.policy, self._objective(), self.device, *sizes, *options)

    def _backend_for(self, batch_size: int) -> BackendChoice:
        """Kept while it fits, since moving tensors and capturing graphs take time."""
        plan, choice = self._plan(batch_size), self._choice
        if choice is None or choice.plan != plan or choice.has_changed():
            choice = BackendChoice(plan)
            vars(self)["_choice"] = choice
            self.run_state.revision += 1
        return choice

    def _buffer_signature(self) -> Any:
        buffer = self._buffer
        if not isinstance(buffer, PrioritizedReplayBuffer):
            return None
        return _READ_BUFFER(buffer), id(buffer.pool), id(buffer.transitions), id(buffer.tree)

    def _current_trainer(self, batch_size: int | None = None) -> Trainer:
        if self._trainer is not None and self._choice is not None:
            trainer, revision, signature = self._trainer
            is_same = revision == self.run_state.revision and signature == self._buffer_signature()
            fits = batch_size in (None, self._choice.plan.batch_size)
            if is_same and fits and not self._choice.has_changed():
                return trainer
        return self._new_trainer(batch_size or self.batch_size)

    def _new_trainer(self, batch_size: int) -> Trainer:
        buffer = self.replay_buffer
        self._agree_with_buffer()
        backend = self._backend_for(batch_size).backend
        self._follow_settings()
        trainer = Trainer(backend, self._routine(), buffer, self._normalizer(), self._before_update)
        vars(self)["_trainer"] = trainer, self.run_state.revision, self._buffer_signature()
        return trainer

    def _routine(self) -> Routine:
        buffer, memory = self.replay_buffer, self.run_state.memory
        if not isinstance(buffer, PrioritizedReplayBuffer):  # the routine then only explores
            buffer = PrioritizedReplayBuffer(
                1, self.observation_space, self.action_space, "cpu", gamma=self.gamma
            )
        count, by_steps = float(self.train_freq.frequency), self.train_freq.unit.value == "step"
        rollout = (count, math.inf) if by_steps else (math.inf, count)
        target_rounds = max(self.target_update_interval // self.n_envs, 1)
        forbidden = memory.array("forbidden", (self.n_envs, self.n_actions), bool)
        forbidden &= self.action_masking
        return Routine(
            buffer.replay,
            self._schedules.clock,
            Stream.of(self.generators["agent"]),
            Cadence(self.learning_starts, *rollout, self.gradient_steps, target_rounds),
            self._counts,
            memory.array("rows", (self.n_envs, buffer.packing.width), np.uint32).view(np.float32),
            forbidden,
            self.run_state.next_actions(self.n_envs),
            self.action_masking,
            self._saw_masks,
            buffer.packing.n_numbers,
            self.n_actions,
            self.per_beta,
        )

    # The loops.

    def _begin_run(self, steps: int, is_new_run: bool) -> None:
        super()._begin_run(steps, is_new_run)
        self._published_updates = self._n_updates
        has_trained = self._n_updates or self.num_timesteps
        if has_trained and 0 < steps <= self.learning_starts and not self._n_collected():
            warnings.warn(
                f"These {steps:,} steps will make no update: the replay buffer is empty, and needs "
                f"over learning_starts={self.learning_starts:,}. Load it with load_replay_buffer",
                stacklevel=2,
            )

    def _catch_up(self, is_new_run: bool) -> None:
        self._finish_step()
        # Runs that are each shorter than `train_freq` must add up, or none would ever update.
        rounds, unit = self.train_freq
        was_short = unit.value == "step" and 0 < self.num_timesteps < rounds * self.n_envs
        if is_new_run and not was_short:
            self._counts["rollout_rounds"] = self._counts["rollout_episodes"] = 0
        else:
            self._train_if_due()

    def _train_until(self, callback: BaseCallback, logs: LogTimer) -> bool:
        self._watches_rollouts, state = pacing.watches_rollouts(callback), self.run_state
        with threads_for(work_of(self.policy, self.batch_size)):
            goes_on = super()._train_until(callback, logs)
            self._publish()
            if goes_on and (state.pending is not None or not logs.is_over()):
                self._learn_as_sb3(callback, logs)
            self._finish_step()
        return goes_on

    def _make_setup(self) -> Setup | None:
        reason = self._why_sb3_loop() or (
            self._watches_rollouts and "a callback watches every rollout"
        )
        if reason:
            if self.fused is True:
                raise ValueError(f"fused=True, but {reason}")
            self._announce(f"loop of SB3's collect_rollouts, because {reason}")
            return None
        trainer = self._new_trainer(self.batch_size)
        routine, backend = trainer.routine, trainer.backend
        learner: Learner
        encode: Callable[[Any], Any]
        if isinstance(backend, DenseBackend) and not trainer.normalizer:
            learner = DenseLearner.of(routine, backend, self._compiled_before_update(), self.tau)
            encode, why_not_fused = trainer.packing.row_of, None
        else:
            learner = PythonLearner(trainer, self.policy.optimizer, self.tau)
            encode, why_not_fused = lambda each: each, "VecNormalize rescales each step and batch"
        if self._choice and self._choice.why_torch:
            why_not_fused = f"the network runs in torch, on {self.device}: {self._choice.why_torch}"
        setup = self._setup_with(
            learner=learner,
            encode=encode,
            replace_action=lambda env, action: None,  # it stores the run's own array
            uses_masks=self.action_masking,
            longest_chunk=self._longest_chunk(),
            why_not_fused=why_not_fused,
            has_changed=self._watch(routine),
            grounds=self._grounds,
            publish=self._publish,
        )
        self._start_under_masks(setup)
        return setup

    def _start_under_masks(self, setup: Setup) -> None:
        """After SB3's loop, in mid-episode, choose the next actions under the present masks."""
        state = self.run_state
        if state.needs_start and state.pending is None and (masks := self._masks_now()) is not None:
            feeder = Feeder(setup, state)
            for env, observation in enumerate(unbatch(state.observation)):
                feeder.start_episode(env, observation, masks[env])
            state.needs_start, state.grounds = False, None

    def _longest_chunk(self) -> float:
        """The most steps in one compiled call, so that Ctrl-C need not wait long."""
        rounds, unit = self.train_freq
        updates = self.gradient_steps / (rounds if unit is TrainFrequencyUnit.STEP else 1)
        work = work_of(self.policy, self.batch_size) * (self.n_envs if updates < 0 else updates)
        return max(_WORK_PER_CHUNK / max(work, 1), 1)

    def _watch(self, routine: Routine) -> Callable[[float], bool]:
        """Gives `Setup.has_changed`, which sees the changes that pass `__setattr__` by."""
        assert self._choice is not None
        cls, policy, schedules, watch = type(self), self.policy, self._schedules, self._choice
        state, rows = self.run_state, routine.observations
        is_flat = isinstance(state.observation, np.ndarray) and routine.n_numbers == rows.shape[1]
        keeps_plain_rows = is_flat and self._vec_normalize_env is None

        def look() -> tuple[Any, ...]:
            return (
                _READ_CLASS(cls),
                _READ_POLICY(policy),
                self._buffer_signature(),
                self.action_space.sample,
            )

        def has_changed(steps_ahead: float) -> bool:
            if schedules.readers:
                schedules.read_ahead(steps_ahead)
            step = state.pending
            if step is not None and keeps_plain_rows:  # SB3 stores `_last_obs` as it now stands
                rows[:] = step.observation.reshape(rows.shape)
            return look() != seen or watch.has_changed()

        seen = look()
        return has_changed

    def _grounds(self) -> Any:
        observation = self.run_state.observation
        parts = observation.values() if isinstance(observation, dict) else [observation]
        weights = [each.numpy(force=True) for each in self.policy.q_net.parameters()]
        checksums = [zlib.crc32(np.ascontiguousarray(each).data) for each in (*parts, *weights)]
        return checksums, self._schedules.aims()

    def _publish(self) -> dict[str, Any]:
        """Leave the logger, the optimizer and `.grad` as SB3 would have, and give its `locals`."""
        _, rollout_rounds, rollout_episodes, updates, _ = self._counts.item()
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
        if updates != self._published_updates and self._choice is not None:
            rate = float(self._schedules.now["last_learning_rate"])
            update_learning_rate(self.policy.optimizer, rate)
            self.logger.record("train/learning_rate", rate)
            self._choice.backend.show_gradients()
            self._record_updates()
        step = self.run_state.pending
        return {
            "env": self.env,
            "replay_buffer": self._buffer,
            "train_freq": self.train_freq,
            "learning_starts": self.learning_starts,
            "action_noise": self.action_noise,
            "num_collected_steps": rollout_rounds + 1,
            "num_collected_episodes": rollout_episodes,
            "continue_training": True,
            "idx": self.n_envs - 1,
            "done": step is not None and step.dones[-1],
        }

    def dump_logs(self) -> None:
        self._publish()
        logger = self.logger
        values, excluded = logger.name_to_value, logger.name_to_excluded
        latest = [
            (key, values[key], excluded.get(key)) for key in values if key.startswith("train/")
        ]
        super().dump_logs()
        for entry in latest:  # callbacks read these, and our logs may come more often than updates
            logger.record(*entry)

    def __getstate__(self) -> dict[str, Any]:
        compiled_views: dict[str, Any] = {"_choice": None, "_trainer": None}
        state = super().__getstate__() | compiled_views
        for name, network in (
            ("batch_norm_stats", "q_net"),
            ("batch_norm_stats_target", "q_net_target"),
        ):
            state[name] = get_parameters_by_name(state[network], ["running_"])
        return state
