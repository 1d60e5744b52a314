"""Prediction as the TD learner sees it: a task with one action, behind which a policy acts."""

import math
from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.jit import kernel_methods
from gym_rlsuite.streams import Stream
from rlsuite_agents.core.clock import Clock
from rlsuite_agents.core.learner import NO_COVERAGE
from rlsuite_agents.td.exploration import Mask, allowed_value, draw_from
from rlsuite_agents.td.learner import TDLearner
from rlsuite_agents.td.values import Values, value_of


@kernel_methods
class StateValueRule(NamedTuple):
    def look_ahead(self, v: np.ndarray, mask: Mask, explorer: Any) -> tuple[float, int]:
        return v[0], 0

    def follows(self, v: np.ndarray, mask: Mask, action: int) -> bool:
        return True


@kernel_methods
class OnlyAction(NamedTuple):
    """In place of an `Explorer`."""

    clock: Clock

    def choose(self, v: np.ndarray, mask: Mask) -> int:
        return 0


@kernel_methods
class GivenPolicy(NamedTuple):
    table: np.ndarray  # (rows, actions) of probabilities; one row of ones if it is uniform
    is_uniform: bool  # among the allowed actions
    scratch: np.ndarray

    def probabilities(self, row: int, mask: Mask) -> np.ndarray:
        if not self.is_uniform:
            return self.table[row]
        out, count = self.scratch, 0.0
        for action in range(len(out)):
            out[action] = allowed_value(self.table[0], mask, action) > 0
            count += out[action]
        for action in range(len(out)):
            out[action] /= count
        return out


@kernel_methods
class Errors(NamedTuple):
    """The root-mean-square error after each episode. With no states, it records none."""

    observations: np.ndarray  # by state, as `Values.remember` takes them
    true_values: np.ndarray
    recorded: np.ndarray
    n_recorded: np.ndarray

    def record(self, values: Values, slot: int) -> None:
        if len(self.true_values) == 0:
            return
        total = 0.0
        for state in range(len(self.true_values)):
            values.remember(slot, self.observations[state], None)
            total += (value_of(values, slot, 0) - self.true_values[state]) ** 2
        self.recorded[self.n_recorded[0]] = math.sqrt(total / len(self.true_values))
        self.n_recorded[0] += 1


@kernel_methods
class Prediction(NamedTuple):
    """An observation is a pair: what the values take, and the policies' row."""

    learner: TDLearner
    target: GivenPolicy
    behaviour: GivenPolicy
    is_off_policy: bool
    ratios: np.ndarray  # by slot of the learner's history
    stream: Stream
    errors: Errors

    def start(self, env: int, observation: Any, mask: Mask) -> int:
        fault = self.learner.start(env, observation[0], None)
        return fault if fault < 0 else self.act(env, observation[1], mask)

    def step(
        self,
        env: int,
        reward: float,
        observation: Any,
        mask: Mask,
        terminated: bool,
        truncated: bool,
    ) -> int:
        fault = self.learner.step(env, reward, observation[0], None, terminated, truncated)
        if fault < 0:
            return fault
        if terminated or truncated:
            self.errors.record(self.learner.values, self.learner.history.slot(env, 0))
            return 0
        return self.act(env, observation[1], mask)

    def act(self, env: int, row: int, mask: Mask) -> int:
        behaviour = self.behaviour.probabilities(row, mask)
        action, ratio = draw_from(behaviour, self.stream.uniform()), 1.0
        if self.is_off_policy:
            target = self.target.probabilities(row, mask)
            for other in range(len(target)):
                if target[other] > 0 and behaviour[other] == 0:
                    return NO_COVERAGE
            ratio = target[action] / behaviour[action]
        self.ratios[self.learner.history.slot(env, 0)] = ratio
        return action


@kernel_methods
class Paired(NamedTuple):
    """An env's dynamics, which observe the pairs that `Prediction` takes."""

    dynamics: Dynamics
    rows: Any  # dynamics that observe rows, or `FirstRow`

    def reset(self, state: np.ndarray, stream: Stream) -> None:
        self.dynamics.reset(state, stream)

    def step(self, state: np.ndarray, action: int, stream: Stream) -> tuple[float, bool, bool]:
        return self.dynamics.step(state, action, stream)

    def observe(self, state: np.ndarray, out: np.ndarray) -> tuple[Any, int]:
        return self.dynamics.observe(state, out), self.rows.observe(state, out)

    def action_mask(self, state: np.ndarray) -> Mask:
        return self.dynamics.action_mask(state)


@kernel_methods
class FirstRow(NamedTuple):
    """For uniform policies, which need no row."""

    def observe(self, state: np.ndarray, out: np.ndarray) -> int:
        return 0
