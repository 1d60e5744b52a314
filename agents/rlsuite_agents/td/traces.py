"""Eligibility traces that cost in proportion to the active ones, not to the weights."""

import math
from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.memory import Memory
from rlsuite_agents.td.trace_guard import Bootstraps, NoBootstraps, SharedWeights, UnsharedWeights
from rlsuite_agents.td.values import LARGEST_ERROR, Values, add_step, capped, value_of

FAINTEST = 1e-4
"""A trace that has faded below this is dropped."""


@kernel_methods
class Traces(NamedTuple):
    """Per sub-environment, a packed list of traces, and where in it each weight stands."""

    bootstraps: Bootstraps | NoBootstraps
    sharing: SharedWeights | UnsharedWeights
    gamma_lambda: float
    ceiling: float  # 1 for replacing traces, infinity for accumulating ones
    counts: np.ndarray
    strengths: np.ndarray
    owners: np.ndarray  # the (feature, action) of each trace
    places: np.ndarray  # by weight: 1 + its place in the list, or 0
    is_dutch: bool = False  # with `Bootstraps`, that is true online TD(lambda)
    caps_ratios: bool = False  # as in `History`

    @classmethod
    def create(
        cls,
        memory: Memory,
        name: str,
        shape: tuple[int, ...],
        gamma_lambda: float,
        replacing: bool,
        is_guarded: bool = False,
    ) -> "Traces":
        """`shape` is (envs, features, actions). Zeros that are never touched take no memory."""
        n_envs, capacity = shape[0], math.prod(shape[1:])
        bootstraps: Bootstraps | NoBootstraps = NoBootstraps()
        sharing: SharedWeights | UnsharedWeights = UnsharedWeights()
        if not is_guarded:
            cls.forget(memory, f"{name}_guard")
        else:
            bootstraps = Bootstraps(memory.array(f"{name}_guard_last", (n_envs, 2), np.float64))
        if is_guarded and n_envs > 1:
            sharing = SharedWeights(
                memory.array(f"{name}_guard_overwritten", shape[1:], np.float64),
                memory.array(f"{name}_guard_stamps", (n_envs, capacity), np.float64),
            )
        return cls(
            bootstraps,
            sharing,
            gamma_lambda,
            1.0 if replacing else math.inf,
            memory.array(f"{name}_counts", (n_envs,), np.int64),
            memory.array(f"{name}_strengths", (n_envs, capacity), np.float64),
            memory.array(f"{name}_owners", (n_envs, capacity, 2), np.uint32),
            memory.array(f"{name}_places", shape, np.uint32),
        )

    @staticmethod
    def forget(memory: Memory, name: str) -> None:
        for key in [key for key in memory if key.startswith(f"{name}_")]:
            del memory[key]

    def learn(
        self,
        env: int,
        values: Values,
        slot: int,
        action: int,
        target: float,
        next_value: float,
        rate: float,
        ratio: float,
    ) -> bool:
        """Move the slot's value, and all with a trace, by the TD error. False on divergence."""
        value = value_of(values, slot, action)
        if not abs(target - value) < LARGEST_ERROR:
            return False
        baseline = self.bootstraps.swap(env, value, next_value)
        step = rate * values.visit(slot, action)
        factor = 1 - step * self.overlap(env, values, slot, action) if self.is_dutch else 1.0
        self.mark(env, values, slot, action, factor, rate if self.ceiling == 1 else step)
        if ratio != 1:
            self.scale(env, values, ratio)
        self.apply(env, values, step * (target - baseline))
        if baseline != value:
            if ratio > 1 and self.caps_ratios:
                ratio = capped(ratio, values, values.feature(slot, 0)[0], action)
            add_step(values, slot, action, step * ratio * (baseline - value))
        return True

    def overlap(self, env: int, values: Values, slot: int, action: int) -> float:
        """The dot product of the traces, each times its step size, and the slot's features."""
        total = 0.0
        for k in range(values.n_active(slot)):
            index, amount = values.feature(slot, k)
            if self.places[env, index, action] != 0:
                place = int(np.int64(self.places[env, index, action]) - 1)
                self.strengths[env, place] *= self.sharing.survival(env, place, index, action)
                total += self.strengths[env, place] * values.step_size(index, action) * amount
        return total

    def scale(self, env: int, values: Values, ratio: float) -> None:
        for place in range(self.counts[env]):
            strength, owner = self.strengths[env, place] * ratio, self.owners[env, place]
            if strength > 1 and self.caps_ratios:
                strength = capped(strength, values, owner[0], owner[1])
            self.strengths[env, place] = strength

    def mark(
        self, env: int, values: Values, slot: int, action: int, factor: float, rate: float
    ) -> None:
        """Add `factor` times the slot's features to an action's traces, before a step of `rate`."""
        for k in range(values.n_active(slot)):
            index, amount = values.feature(slot, k)
            if self.places[env, index, action] == 0:
                self.put(env, self.counts[env], index, action, 0.0)
                self.counts[env] += 1
            place = int(np.int64(self.places[env, index, action]) - 1)
            strength = self.strengths[env, place] * self.sharing.survival(env, place, index, action)
            self.strengths[env, place] = min(strength + factor * amount, self.ceiling)
            step_size = rate * values.step_size(index, action) * amount * amount
            self.sharing.overwrite(env, place, index, action, step_size)

    def apply(self, env: int, values: Values, step: float) -> None:
        """Move each weight by `step` times its trace, and let the traces fade."""
        for place in range(self.counts[env] - 1, -1, -1):
            index, action = self.owners[env, place, 0], self.owners[env, place, 1]
            strength = self.strengths[env, place] * self.sharing.survival(env, place, index, action)
            values.weights[index, action] += step * values.step_size(index, action) * strength
            self.strengths[env, place] = strength * self.gamma_lambda
            if abs(strength * self.gamma_lambda) < FAINTEST:
                self.drop(env, place)

    def clear(self, env: int) -> None:
        for place in range(self.counts[env]):
            self.places[env, self.owners[env, place, 0], self.owners[env, place, 1]] = 0
        self.counts[env] = 0
        self.bootstraps.cut(env)

    def put(self, env: int, place: int, index: int, action: int, strength: float) -> None:
        self.owners[env, place, 0], self.owners[env, place, 1] = index, action
        self.strengths[env, place] = strength
        self.places[env, index, action] = place + 1

    def drop(self, env: int, place: int) -> None:
        index, action = self.owners[env, place, 0], self.owners[env, place, 1]
        self.counts[env] -= 1
        last = self.counts[env]
        owner = self.owners[env, last]
        self.put(env, place, owner[0], owner[1], self.strengths[env, last])
        self.sharing.move(env, last, place)
        self.places[env, index, action] = 0
