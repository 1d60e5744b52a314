"""The slowest loop: SB3's own `collect_rollouts`, which calls every method that a user may replace.

Our versions of those methods do what the compiled routine does, to the same bits.
"""

import contextlib
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.utils import update_learning_rate
from torch.optim import Optimizer

from gym_rlsuite import checks
from gym_rlsuite.stock import replaced_method
from rlsuite_agents.core.clock import EXPLORATION, LEARNING_RATE
from rlsuite_agents.deep.base import DeepAgent
from rlsuite_agents.deep.buffer import PrioritizedReplayBuffer
from rlsuite_agents.deep.known_masks import learn_masks
from rlsuite_agents.deep.masking import allowed_instead
from rlsuite_agents.deep.packing import Observations
from rlsuite_agents.deep.trainer import SAMPLING_METHODS, Trainer
from rlsuite_agents.loops.log_timer import LogTimer
from rlsuite_agents.loops.masks import ActionMasks
from rlsuite_agents.loops.state import Step

SB3_METHODS = (
    *("predict", "collect_rollouts", "train", "_sample_action", "_store_transition", "_on_step"),
    *("_update_learning_rate", "_update_info_buffer", "_update_current_progress_remaining"),
)
POLICY_METHODS = ("predict", "_predict", "obs_to_tensor")
_LOCALS = ("buffer_actions", "new_obs", "rewards", "dones", "infos")


class SB3Loop(DeepAgent):
    _published_updates: int = 0
    """The updates that the logger has been told of."""
    _stepped_to: Observations | None = None
    """The observations of this loop's last step, whose masks have been read."""

    def _current_trainer(self, batch_size: int | None = None) -> Trainer:
        raise NotImplementedError

    def _why_sb3_loop(self) -> str | None:
        buffer = self.replay_buffer
        if not isinstance(buffer, PrioritizedReplayBuffer):
            return f"the buffer is a {type(buffer).__name__}"
        method = (
            replaced_method(self, SB3_METHODS)
            or self._own_choice_of_actions()
            or replaced_method(buffer, ["add", *SAMPLING_METHODS])
        )
        return f"{method} has been replaced" if method else self._schedules.why_live()

    def _own_choice_of_actions(self) -> str | None:
        return (
            replaced_method(self, ["predict"])
            or self._replaced_policy_method()
            or replaced_method(self.action_space, ["sample"])
        )

    def _replaced_policy_method(self) -> str | None:
        in_policy = replaced_method(self.policy, POLICY_METHODS)
        return in_policy or replaced_method(self.policy.q_net, ["_predict"])

    def _learn_as_sb3(self, callback: BaseCallback, logs: LogTimer) -> None:
        state, keeper = self.run_state, _StepKeeper(self, callback, logs)
        self._finish_step()
        self._train_if_due()
        if self._vec_normalize_env is not None:
            self._last_original_obs = self._vec_normalize_env.get_original_obs()
        while keeper.goes_on and not logs.is_over():
            self._recover_env()
            keeper.has_interrupted = False
            try:
                rollout = self.collect_rollouts(
                    self.env,  # type: ignore[arg-type]
                    train_freq=self._rest_of_rollout(logs.last_step),
                    action_noise=self.action_noise,
                    callback=keeper,
                    learning_starts=self.learning_starts,
                    replay_buffer=self.replay_buffer,
                    log_interval=None if logs.interval == "auto" else logs.interval,
                )
            except BaseException:  # it may have come between the env and the buffer
                state.needs_reset |= state.pending is None
                raise
            finally:
                keeper.last_masks.close()
            self._finish_step()
            if not keeper.goes_on or not (rollout.continue_training or keeper.has_interrupted):
                return
            is_whole = rollout.continue_training and not logs.is_over()
            self._train_if_due(is_whole, rollout.episode_timesteps)
            if logs.interval == "auto" and logs.is_due():
                logs.plan_next()
                self._write_logs(logs.takes_table())

    def _recover_env(self) -> None:
        """After a user's code, which may have used the env or put another in its place."""
        state = self.run_state
        state.notice_env_use()
        if state.needs_reset or state.env_watch is None or state.env_watch.vec_env is not self.env:
            self._ready_env()

    def _rest_of_rollout(self, last_step: int) -> TrainFreq:
        """A run may resume, or end, in the middle of one."""
        (count, unit), counts = self.train_freq, self._counts[0]
        if unit is TrainFrequencyUnit.EPISODE:
            return TrainFreq(max(count - int(counts["rollout_episodes"]), 1), unit)
        rounds_left = math.ceil((last_step - self.num_timesteps) / self.n_envs)
        return TrainFreq(max(min(count - int(counts["rollout_rounds"]), rounds_left), 1), unit)

    def _count_round(self, step: Step) -> None:
        """Count a step of all sub-environments, and the episodes that it ended."""
        counts, ended = self._counts[0], np.flatnonzero(step.dones)
        self._read_masks(step)
        counts["rollout_rounds"] += 1
        counts["rollout_episodes"] += len(ended)
        for env in ended:
            self.run_state.history.add(step.infos[env], self.num_timesteps)
            self._schedules.clock.end_episode()

    def _finish_step(self) -> None:
        """What `collect_rollouts` does after the callback, for a step that was left pending."""
        state = self.run_state
        if (step := state.pending) is None:
            return
        state.pending, shown = None, (state.observation, state.needs_reset)
        state.observation, self._last_original_obs = step.observation, step.original_observation
        self._count_round(step)
        self._update_info_buffer(step.infos, step.dones)
        results = step.actions, step.new_obs, step.rewards, step.dones, step.infos
        self._store_transition(self.replay_buffer, *results)
        self._update_current_progress_remaining(state.steps, self._total_timesteps)
        self._on_step()
        state.episodes += int(np.count_nonzero(step.dones))
        if shown[1] or step.is_overtaken:
            state.observation, state.needs_reset = shown

    def _train_if_due(self, is_whole: bool = False, steps: int = 0) -> None:
        """Train if the rollout is complete: by our counts, or because SB3 says it `is_whole`."""
        (count, unit), counts = self.train_freq, self._counts[0]
        done = counts["rollout_rounds" if unit is TrainFrequencyUnit.STEP else "rollout_episodes"]
        if not (is_whole or done >= count):
            return
        steps = max(steps, int(counts["rollout_rounds"]) * self.n_envs)
        counts["rollout_rounds"] = counts["rollout_episodes"] = 0
        updates = self.gradient_steps if self.gradient_steps >= 0 else steps
        if updates > 0 and self._n_collected() > max(self.learning_starts, 0):
            if self.action_masking and self._saw_masks[0] and _ignores_masks(self.train):
                raise ValueError(
                    "The env has action masks, but your train() never reads its samples' "
                    "next_action_masks, which targets need: use them, or action_masking=False"
                )
            self.train(batch_size=self.batch_size, gradient_steps=updates)
            vars(self)["_published_updates"] = self._n_updates  # also after a user's own train

    def _n_collected(self) -> int:
        """The transitions that count towards `learning_starts`."""
        buffer = self.replay_buffer
        if replaced_method(self, ["collect_rollouts", "_store_transition"]):  # perhaps elsewhere
            return self.num_timesteps
        if isinstance(buffer, PrioritizedReplayBuffer):
            return int(buffer.replay.n_added())
        return self.num_timesteps if buffer.size() else 0

    # Action masks.

    @property
    def _saw_masks(self) -> np.ndarray:
        return self._memory.array("saw_masks", (1,), bool)

    def _mask_reader(self) -> ActionMasks | None:
        if not self.action_masking or self.env is None:
            return None
        return ActionMasks(self.env, self.n_actions, self.run_state.infos)

    def _read_masks(self, step: Step) -> None:
        """Into the step's `infos`, where the buffer looks for them."""
        vars(self)["_stepped_to"], step.masks = step.new_obs, step.masks or self._mask_reader()
        step.read_masks()
        for info, (mask, _) in zip(step.infos, step.masks or (), strict=False):  # type: ignore[arg-type]
            if mask is not None and not np.array_equal(mask, info.get("action_mask")):
                info["action_mask"] = mask

    def _masks_now(self) -> np.ndarray | None:
        """For `_last_obs`, a row for each sub-environment. None if the env has no masks."""
        state, reader, envs = self.run_state, self._mask_reader(), range(self.n_envs)
        if reader is None:
            return None
        if state.needs_start and state.observation is not self._stepped_to:  # it has been reset
            state.infos.clear()
            for env in envs:
                reader.at_start(env)
        masks = [reader.now(env) for env in envs]
        if not reader.are_used:
            return None
        return np.array([np.ones(self.n_actions, bool) if each is None else each for each in masks])

    def _reset_env(self) -> None:
        super()._reset_env()
        if (reader := self._mask_reader()) is not None:
            self._saw_masks[0] &= reader.are_used  # an earlier env's masks no longer count
            learn_masks(self._memory, self.env)  # type: ignore[arg-type]

    # The methods that SB3 calls, and that users override.

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        warms_up = (
            self._n_updates == 0 and max(self._n_collected(), self.num_timesteps) < learning_starts
        )
        masks = self._masks_now()
        if masks is not None and not masks.all():
            self._saw_masks[0] = True
        if not self._own_choice_of_actions():
            trainer = self._current_trainer()
            trainer.packing.write(trainer.acting_views, ..., self._last_obs)
            trainer.routine.forbidden[:] = False if masks is None else ~masks
            actions = trainer.choose_actions(warms_up) + self.action_space.start
        elif warms_up:
            actions = self._random_actions((n_envs,), masks)
        else:
            wants = (
                masks is not None and "action_masks" in inspect.signature(self.predict).parameters
            )
            keywords: Any = {"action_masks": masks} if wants else {}
            actions, _ = self.predict(self._last_obs, deterministic=False, **keywords)
        return actions, actions

    def _random_actions(self, shape: tuple[int, ...], masks: ArrayLike | None) -> np.ndarray:
        space, generator, count = self.action_space, self.generators["predict"], math.prod(shape)
        if replaced_method(space, ["sample"]):
            actions = np.reshape([space.sample() for _ in range(count)], shape)
        else:
            actions = generator.integers(space.n, size=shape) + space.start
        return allowed_instead(actions, masks, space, lambda: generator.random((count, space.n)))

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: Observations,
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        results = buffer_action, new_obs, reward, dones, infos
        if replaced_method(self, ["collect_rollouts"]) and new_obs is not self._stepped_to:
            self._read_masks(Step(self._last_obs, *results))
        normalizer = self._vec_normalize_env
        if normalizer is None:
            super()._store_transition(replay_buffer, *results)
            return
        vars(self)["_vec_normalize_env"] = self._normalizer()
        try:
            super()._store_transition(replay_buffer, *results)
        finally:
            vars(self)["_vec_normalize_env"] = normalizer

    def _on_step(self) -> None:
        self._counts[0]["rounds"] += 1
        if self._n_calls % max(self.target_update_interval // self.n_envs, 1) == 0:
            self._current_trainer().backend.polyak_update(self.tau)
        self._follow_settings()
        self._schedules.read_now(EXPLORATION)
        self._schedules.clock.settle()
        self.logger.record("rollout/exploration_rate", self.exploration_rate)

    def _update_learning_rate(self, optimizers: list[Optimizer] | Optimizer) -> None:
        self._follow_settings()
        self._schedules.read_now(LEARNING_RATE)
        rate = float(self._schedules.clock.learning_rate())
        self.logger.record("train/learning_rate", rate)
        for optimizer in optimizers if isinstance(optimizers, list) else [optimizers]:
            update_learning_rate(optimizer, rate)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """Take gradient steps on the replay buffer, as `learn` does."""
        buffer = self.replay_buffer
        if not (
            buffer.n_transitions if isinstance(buffer, PrioritizedReplayBuffer) else buffer.size()
        ):
            raise ValueError("The replay buffer is empty")
        self._update_learning_rate(self.policy.optimizer)
        trainer = self._current_trainer(checks.integer("batch_size", batch_size, 1))
        if fault := trainer.train(gradient_steps):
            raise self._error_for(fault)
        trainer.backend.show_gradients()
        self._record_updates()

    def _record_updates(self) -> None:
        vars(self)["_published_updates"] = self._n_updates
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", self._counts["loss"].item())


def _ignores_masks(train: Callable[..., None]) -> bool:
    """Whether it draws samples for an update of its own, as one written for SB3's DQN does."""
    names = getattr(getattr(train, "__code__", None), "co_names", ())
    return "sample" in names and "super" not in names and "next_action_masks" not in names


class _StepKeeper(CallbackList):
    """Keeps each step pending while the user's callback runs, for a checkpoint or a stop there."""

    reader: ActionMasks | None
    source: object = None

    def __init__(self, model: SB3Loop, callback: BaseCallback, logs: LogTimer) -> None:
        super().__init__([callback])
        self.model, self.agent, self.logs = model, model, logs
        self.goes_on, self.has_interrupted = True, False
        self.last_masks = contextlib.ExitStack()  # open while the env steps, and no callback runs
        callback.update_locals({"episodes": None})

    def _mask_reader(self) -> ActionMasks | None:
        """Kept while the env is, since it remembers what kind of masks it has met."""
        source = self.agent.run_state.env_watch, self.agent.action_masking
        if source != self.source:
            self.source, self.reader = source, self.agent._mask_reader()
        return self.reader

    def _ask_for_last_masks(self) -> None:
        if (reader := self._mask_reader()) is not None and reader.is_lost_in_reset:
            self.last_masks.enter_context(reader.asking_before_resets())

    def _on_rollout_start(self) -> None:
        super()._on_rollout_start()
        self.agent._recover_env()
        self._ask_for_last_masks()

    def _on_rollout_end(self) -> None:
        self.last_masks.close()
        super()._on_rollout_end()

    def _on_step(self) -> bool:
        self.last_masks.close()
        agent, state = self.agent, self.agent.run_state
        assert state.env_watch is not None
        state.env_watch.mark()
        if not all(name in self.locals for name in _LOCALS):  # a user's own collect_rollouts
            self.goes_on = super()._on_step()
            self._ask_for_last_masks()
            return self.goes_on
        results = map(self.locals.get, _LOCALS)
        step = state.pending = Step(state.observation, *results, agent._last_original_obs)  # type: ignore[arg-type,call-arg]
        step.masks = self._mask_reader()
        self.goes_on = super()._on_step()
        state.notice_env_use()
        is_over = agent.num_episodes >= self.logs.last_episode or (
            self.logs.is_over() and agent.train_freq.unit is TrainFrequencyUnit.EPISODE
        )
        is_elsewhere = state.needs_reset or step.is_overtaken or self.locals["env"] is not agent.env
        if not self.goes_on or is_over or is_elsewhere:
            self.has_interrupted = True
            return False
        state.pending = None
        agent._count_round(step)
        self._ask_for_last_masks()
        return True
