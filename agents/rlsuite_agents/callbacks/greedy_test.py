"""Stop training as soon as the greedy policy does the task."""

import functools
import itertools
import math

import gymnasium as gym
import numpy as np
from stable_baselines3.common.type_aliases import Schedule

from gym_rlsuite import checks
from gym_rlsuite.rollout import greedy, rollout
from rlsuite_agents.loops.pacing import PacedCallback


class GreedyTestCallback(PacedCallback):
    """Whenever a training episode succeeds, plays a greedy one in `eval_env`.

    If that succeeds too, training stops and `solved_at` is the step. Otherwise the learning rate is
    lowered. Success is the env's `info["is_success"]`.

    :param max_steps: the most that the greedy episode may take.
    :param max_exploration: no test is made while epsilon is at or over this.
    :param learning_rate_factor: applied after each failed test.
    :param seed: each test starts from `eval_env.reset(seed=seed)`.
    """

    fuses = True

    def __init__(
        self,
        eval_env: gym.Env,
        max_steps: int = 100,
        max_exploration: float = 0.3,
        learning_rate_factor: float = 0.8,
        seed: int = 0,
        verbose: int = 0,
    ) -> None:
        super().__init__(verbose)
        if not isinstance(eval_env, gym.Env):
            raise ValueError(f"eval_env must be a plain Gymnasium env, not {eval_env!r}")
        self.eval_env = eval_env
        self.max_steps = checks.integer("max_steps", max_steps, 1)
        self.max_exploration = checks.number("max_exploration", max_exploration, 0, above=True)
        self.factor = checks.number("learning_rate_factor", learning_rate_factor, 0, 1, above=True)
        self.seed = checks.integer("seed", seed)
        self.n_tests = 0
        self.solved_at: int | None = None

    def episodes_until_due(self) -> float:
        return 1

    def _on_training_start(self) -> None:
        self.solved_at = None

    def _on_step(self) -> bool:
        successes = self.ended_episodes()["success"]
        if np.isnan(successes).any():
            raise ValueError('GreedyTestCallback needs an env that sets info["is_success"]')
        exploration = getattr(self.model, "exploration_rate", -math.inf)
        if not successes.any() or exploration >= self.max_exploration:
            return True
        self.n_tests += 1
        if not self.passes():
            self._lower_learning_rate()
            return True
        self.solved_at = self.num_timesteps
        if self.verbose:
            print(f"Stopping at step {self.num_timesteps:,}: the greedy policy succeeds.")
        return self.stop_with_this_policy()

    def passes(self) -> bool:
        """Play one greedy episode."""
        normalizer = self.model.get_vec_normalize_env()
        choose = greedy(self.model, normalizer.normalize_obs if normalizer else None)
        moments = itertools.islice(rollout(self.eval_env, choose, self.seed), self.max_steps + 1)
        return any(now.has_ended and now.success > 0 for now in moments)

    def _lower_learning_rate(self) -> None:
        if hasattr(self.model, "scale_learning_rate"):
            self.model.scale_learning_rate(self.factor)
            return
        schedule, factor = self.model.lr_schedule, self.factor
        if isinstance(schedule, functools.partial) and schedule.func is _scaled:
            schedule, factor = schedule.args[0], schedule.args[1] * factor
        self.model.lr_schedule = functools.partial(_scaled, schedule, factor)


def _scaled(schedule: Schedule, factor: float, progress_remaining: float) -> float:
    return factor * schedule(progress_remaining)
