"""The dense back end as one compiled learner, which runs on both loops."""

import math
from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import compiled, kernel_methods, unpin
from gym_rlsuite.jit.calls import Call, Calls, bind
from rlsuite_agents.core.learner import BAD_LOSS
from rlsuite_agents.deep.dense.backend import DenseBackend
from rlsuite_agents.deep.masking import read_mask
from rlsuite_agents.deep.replay import Batch, copy_row
from rlsuite_agents.deep.routine import GREEDY, Routine
from rlsuite_agents.loops.masks import Mask

_MESSAGE = np.dtype(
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
    """Writes each step into `message`, and calls `_Agent.respond` by its address.

    So the agent is compiled once, and only this thin class again for each env.
    """

    message: np.ndarray
    row: np.ndarray
    forbidden: np.ndarray
    uses_masks: bool
    respond: Calls

    @classmethod
    def of(
        cls, routine: Routine, backend: DenseBackend, before_update: list[Call], tau: float
    ) -> "DenseLearner":
        message, row = np.zeros(1, _MESSAGE), routine.observations[0].copy()
        acting = _Acting(
            backend.acting_rows, backend.acting_forbidden, backend.actions, backend.choose
        )
        calls = Calls.of(before_update), backend.gradient_step, backend.update_target
        learning = _Learning(backend.batch, backend.errors, backend.step_info, backend.tau, *calls)
        agent = _Agent(routine, message, row, acting, learning, float(tau))
        respond = Calls.of([bind(_Agent.respond, agent)])
        return cls(message, row, routine.forbidden, routine.uses_masks, respond)

    def start(self, env: int, observation: np.ndarray, mask: Mask) -> int:
        self.message[0]["is_start"] = True
        return self.hand_over(env, observation, mask)

    def step(
        self,
        env: int,
        reward: float,
        observation: np.ndarray,
        mask: Mask,
        terminated: bool,
        truncated: bool,
    ) -> int:
        message = self.message[0]
        message["is_start"], message["reward"] = False, reward
        message["terminated"], message["truncated"] = terminated, truncated
        return self.hand_over(env, observation, mask)

    def hand_over(self, env: int, observation: np.ndarray, mask: Mask) -> int:
        self.message[0]["env"] = env
        copy_row(observation, self.row)
        if self.uses_masks:
            read_mask(mask, self.forbidden[env])
        self.respond.run()
        return self.message[0]["answer"]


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
    step_info: np.ndarray
    tau: np.ndarray
    before_update: Calls
    gradient_step: Calls
    update_target: Calls

    def end_round(self, routine: Routine, tau: float) -> int:
        """Return 0, or a fault that has left the weights as they were."""
        moves_target, updates = routine.end_round()
        if moves_target:
            self.tau[0] = tau
            self.update_target.run()
        if updates:
            self.step_info[0]["learning_rate"] = routine.take_learning_rate()
            self.before_update.run()
        for earlier in range(updates):
            routine.draw_batch(self.batch)
            self.gradient_step.run()
            if math.isnan(self.step_info[0]["loss"]):
                return BAD_LOSS
            routine.replay.reprioritize(self.batch.slots, self.errors)
            routine.count_update(self.step_info[0]["loss"], earlier)
        return 0


class _Agent(NamedTuple):
    routine: Routine
    message: np.ndarray
    row: np.ndarray
    acting: _Acting
    learning: _Learning
    tau: float

    @compiled
    def respond(self) -> None:
        """As in SB3, all sub-environments learn and choose together, once the last has stepped."""
        routine, messages, row, acting, learning, tau = unpin(self)
        message = messages[0]
        env, terminated, truncated = message["env"], message["terminated"], message["truncated"]
        is_last = env == len(routine.actions) - 1
        if message["is_start"]:
            answer = routine.begin(env, row)
        else:
            answer = routine.record(env, message["reward"], row, terminated, truncated)
            if is_last and not answer:
                answer = learning.end_round(routine, tau)
        if is_last and not answer and (message["is_start"] or not (terminated or truncated)):
            acting.act(routine)
            answer = routine.actions[env]
        message["answer"] = answer
