"""The stepped loop: any env, wrapper and callback, with the learner called once per step."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import unwrap_vec_normalize

from gym_rlsuite.stock import replaced_method
from gym_rlsuite.twins.inspection import VEC_METHODS
from rlsuite_agents.core.lean import LeanVecEnv
from rlsuite_agents.loops.feeder import Feeder
from rlsuite_agents.loops.state import Step


class SteppedLoop:
    """:param is_watched: whether a callback sees each step.
    :param runs_user_code: whether the env or the learner may change the agent.
    """

    def __init__(self, feeder: Feeder, is_watched: bool, runs_user_code: bool) -> None:
        self.feeder, self.state, self.runs_user_code = feeder, feeder.state, runs_user_code
        self.env: Any = feeder.setup.env
        self.normalizer = unwrap_vec_normalize(self.env)
        is_lean = type(self.env) is LeanVecEnv and not replaced_method(self.env, VEC_METHODS)
        # Nobody would read a step's arrays, which are slow to make.
        self.needs_no_arrays = is_lean and not is_watched and feeder.setup.record_infos is None
        self.leaves_pending = is_watched or runs_user_code

    def _keeping_last_masks(self, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        masks = self.feeder.masks
        return masks.asking_before_resets()(step) if masks and masks.is_lost_in_reset else step

    def advance(self, step: float, episode: float) -> None:
        """Step until that step or episode, or until a step is left pending."""
        if self.needs_no_arrays:
            self._step_alone(step, episode)
            return
        feeder, state, first = self.feeder, self.state, self.feeder.first_action
        while True:
            actions = feeder.actions + first if first else feeder.actions.copy()
            original = self.normalizer and self.normalizer.old_obs
            state.is_mid_step = True
            new_obs, rewards, dones, infos = self._keeping_last_masks(self.env.step)(actions)
            state.steps += len(infos)
            made = Step(
                state.observation, actions, new_obs, rewards, dones, infos, original, feeder.masks
            )
            if self.leaves_pending:
                state.pending, state.is_mid_step = made, False
                return
            feeder.learn_from(made, may_be_edited=False)
            if state.steps >= step or state.episodes >= episode:
                return

    def _step_alone(self, step: float, episode: float) -> None:
        feeder, state, env, masks = self.feeder, self.state, self.env, self.feeder.masks
        has_changed, revision, first = feeder.setup.has_changed, state.revision, feeder.first_action
        # SB3 gives a NumPy integer, whose methods a user's env may call.
        numbers = range(first, first + feeder.n_actions)
        names = list(np.array(numbers)) if self.runs_user_code else numbers
        next_action = feeder.actions.item
        step_env = self._keeping_last_masks(env.step_alone)
        state.is_mid_step, previous = True, None
        while state.steps < step and state.episodes < episode:
            observation, reward, done, info = step_env(names[next_action()])
            state.steps += 1
            if self.runs_user_code and (has_changed(1) or state.revision != revision):
                before = state.observation if previous is None else env.batch(previous)
                results = env.batch_step(observation, reward, done, info)
                state.pending = Step(before, feeder.actions + first, *results)
                state.pending.masks = masks
                break
            is_masked = masks is not None and (masks.are_used or "action_mask" in info)
            mask = masks.after_step(0, info, done) if is_masked else None  # type: ignore[union-attr]
            feeder.feed(0, observation, float(reward), bool(done), info, mask)
            if done:
                feeder.start_episode(0, observation, feeder.first_mask(0))
            previous = observation
        if previous is not None:
            state.observation = env.batch(previous)
        state.is_mid_step = False
