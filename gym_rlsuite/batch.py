"""The vector env's kernels: they reset and step many sub-envs of one `Dynamics`."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.dynamics import RESTART, Dynamics, TableDynamics
from gym_rlsuite.jit import compiled, kernel, unsigned
from gym_rlsuite.streams import stream_at


class SubEnvs(NamedTuple):
    """Everything that changes, with a row for each sub-env."""

    states: np.ndarray
    streams: np.ndarray
    episode_steps: np.ndarray
    episode_returns: np.ndarray
    needs_reset: np.ndarray


class StepResults(NamedTuple):
    """An entry for each sub-env. One that was reset instead of stepped has zeros."""

    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    success: np.ndarray

    @classmethod
    def empty(cls, n: int) -> "StepResults":
        return cls(np.empty(n), np.empty(n, bool), np.empty(n, bool), np.empty(n, bool))


@compiled
def are_below(actions: np.ndarray, count: int) -> bool:
    """Whether all are in [0, count). NumPy takes a tenth of a whole step to tell."""
    is_valid = True
    for index in range(len(actions)):
        is_valid &= (actions[index] >= 0) & (actions[index] < count)
    return is_valid


@compiled
def reset_chosen(dynamics: Dynamics, sub_envs: SubEnvs, chosen: np.ndarray) -> None:
    for index in range(len(chosen)):
        if chosen[index]:
            _reset_one(dynamics, sub_envs, index)


@compiled
def step_each(
    dynamics: Dynamics, sub_envs: SubEnvs, actions: np.ndarray, time_limit: int, out: StepResults
) -> None:
    """Step each sub-env, or reset it if its episode is over."""
    for index in range(len(actions)):
        if not sub_envs.needs_reset[index]:
            stream = stream_at(sub_envs.streams, index)
            result = dynamics.step(sub_envs.states[index], actions[index], stream)
            out.reward[index], out.terminated[index], out.success[index] = result
    _count_and_reset(dynamics, sub_envs, time_limit, out)


@compiled
def step_table(
    table: TableDynamics, sub_envs: SubEnvs, actions: np.ndarray, time_limit: int, out: StepResults
) -> None:
    """`step_each` for a table, in stages: short loops let the sub-envs' cache misses overlap."""
    states, draws = sub_envs.states, out.reward
    for index in range(len(actions)):
        is_over = sub_envs.needs_reset[index]
        draws[index] = 0.0 if is_over else stream_at(sub_envs.streams, index).uniform()
    for index in range(len(actions)):
        first, last = table.outcomes_of(states[index, 0], actions[index])
        states[index, 1] = table.pick_outcome(first, last, draws[index])
    for index in range(len(actions)):
        outcome = unsigned(states[index, 1])
        states[index, 0], out.reward[index] = table.next_state[outcome], table.reward[outcome]
        out.terminated[index] = table.terminated[outcome]
        out.success[index] = table.terminated[outcome] & table.success[outcome]
    for index in range(len(actions)):
        if states[index, 0] == RESTART and not sub_envs.needs_reset[index]:
            states[index, 0] = table.draw_start(stream_at(sub_envs.streams, index))
    _count_and_reset(table, sub_envs, time_limit, out)


@kernel
def _count_and_reset(
    dynamics: Dynamics, sub_envs: SubEnvs, time_limit: int, out: StepResults
) -> None:
    for index in range(len(out.reward)):
        if sub_envs.needs_reset[index]:
            _reset_one(dynamics, sub_envs, index)
            out.reward[index], out.terminated[index], out.success[index] = 0.0, False, False
            sub_envs.episode_steps[index] = -1  # the next loop counts every sub-env, to run as SIMD
    for index in range(len(out.reward)):
        sub_envs.episode_steps[index] += 1
        sub_envs.episode_returns[index] += out.reward[index]
        out.truncated[index] = sub_envs.episode_steps[index] >= time_limit
        sub_envs.needs_reset[index] = out.terminated[index] | out.truncated[index]


@kernel
def _reset_one(dynamics: Dynamics, sub_envs: SubEnvs, index: int) -> None:
    dynamics.reset(sub_envs.states[index], stream_at(sub_envs.streams, index))
    sub_envs.episode_steps[index], sub_envs.episode_returns[index] = 0, 0.0
    sub_envs.needs_reset[index] = False
