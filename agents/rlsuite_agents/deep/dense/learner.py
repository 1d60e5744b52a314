"""The dense back end as one compiled learner, which runs on both loops."""

import math
from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.jit import compiled, kernel_methods, unpin
from gym_rlsuite.jit.calls import Call, Calls, bind
from rlsuite_agents.core.learner import BAD_LOSS
from rlsuite_agents.deep.dense.runner import DenseRunner
from rlsuite_agents.deep.masking import read_mask
from rlsuite_agents.deep.replay import Batch, copy_row
from rlsuite_agents.deep.routine import GREEDY, Routine

_NEWS = np.dtype(
    [
        ("env", np.int64),
        ("reward", np.float64),
        ("answer", np.int64),  # 0, an action or a fault
        ("is_start", np.bool_),
        ("terminated", np.bool_),
        ("truncated", np.bool_),
    ],
    align=True,
)


@kernel_methods
class DenseLearner(NamedTuple):
    """It only leaves each step where `_Agent` finds it, so a new env has little to compile."""

    news: np.ndarray
    row: np.ndarray
    forbidden: np.ndarray
    uses_masks: bool
    respond: Calls

    @classmethod
    def of(
        cls, routine: Routine, runner: DenseRunner, before_update: list[Call], tau: float
    ) -> "DenseLearner":
        news, row = np.zeros(1, _NEWS), routine.observations[0].copy()
        acting = _Acting(runner.acting_rows, runner.acting_forbidden, runner.actions, runner.choose)
        calls = Calls.of(before_update), runner.descend, runner.move_target
        learning = _Learning(runner.batch, runner.errors, runner.progress, runner.tau, *calls)
        agent = _Agent(routine, news, row, acting, learning, float(tau))
        respond = Calls.of([bind(_Agent.respond, agent)])
        return cls(news, row, routine.forbidden, routine.uses_masks, respond)

    def start(self, env: int, observation: Any, mask: Any) -> int:
        self.news[0]["is_start"] = True
        return self.hand_over(env, observation, mask)

    def step(
        self,
        env: int,
        reward: float,
        observation: Any,
        mask: Any,
        terminated: bool,
        truncated: bool,
    ) -> int:
        news = self.news[0]
        news["is_start"], news["reward"] = False, reward
        news["terminated"], news["truncated"] = terminated, truncated
        return self.hand_over(env, observation, mask)

    def hand_over(self, env: int, observation: Any, mask: Any) -> int:
        self.news[0]["env"] = env
        copy_row(observation, self.row)
        if self.uses_masks:
            read_mask(mask, self.forbidden[env])
        self.respond.run()
        return self.news[0]["answer"]


@kernel_methods
class _Acting(NamedTuple):
    rows: np.ndarray
    forbidden: np.ndarray
    greedy_actions: np.ndarray
    choose: Calls

    def act(self, routine: Routine) -> None:
        if not routine.explore(routine.warms_up()):
            return
        for env in range(len(self.rows)):
            copy_row(routine.observations[env], self.rows[env])
            copy_row(routine.forbidden[env], self.forbidden[env])
        self.choose.run()
        for env in range(len(self.rows)):
            if routine.actions[env] == GREEDY:
                routine.actions[env] = self.greedy_actions[env]


@kernel_methods
class _Learning(NamedTuple):
    batch: Batch
    errors: np.ndarray
    progress: np.ndarray
    tau: np.ndarray
    before_update: Calls
    descend: Calls
    move_target: Calls

    def end_round(self, routine: Routine, tau: float) -> int:
        """Return 0, or a fault that has left the weights as they were."""
        moves_target, updates = routine.end_round()
        if moves_target:
            self.tau[0] = tau
            self.move_target.run()
        if updates:
            self.progress[0]["learning_rate"] = routine.take_learning_rate()
            self.before_update.run()
        for earlier in range(updates):
            routine.draw_batch(self.batch)
            self.descend.run()
            if math.isnan(self.progress[0]["loss"]):
                return BAD_LOSS
            routine.replay.reprioritize(self.batch.slots, self.errors)
            routine.count_update(self.progress[0]["loss"], earlier)
        return 0


class _Agent(NamedTuple):
    routine: Routine
    news: np.ndarray
    row: np.ndarray
    acting: _Acting
    learning: _Learning
    tau: float

    @compiled
    def respond(self) -> None:
        """As in SB3, all sub-environments learn and choose together, once the last has stepped."""
        routine, all_news, row, acting, learning, tau = unpin(self)
        news = all_news[0]
        env, terminated, truncated = news["env"], news["terminated"], news["truncated"]
        is_last = env == len(routine.actions) - 1
        if news["is_start"]:
            answer = routine.begin(env, row)
        else:
            answer = routine.record(env, news["reward"], row, terminated, truncated)
            if is_last and not answer:
                answer = learning.end_round(routine, tau)
        if is_last and not answer and (news["is_start"] or not (terminated or truncated)):
            acting.act(routine)
            answer = routine.actions[env]
        news["answer"] = answer
