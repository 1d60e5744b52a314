"""Many short runs of one tabular agent in a single compiled call, on `learn()`'s own kernels."""

import sys
from typing import Any

import numpy as np

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.jit import compiled, kernel
from gym_rlsuite.streams import stream_array, stream_at
from gym_rlsuite.twins import inspect_env
from rlsuite_agents.loops.rollout import EPISODE, TALLY, SubEnvs, roll_out
from rlsuite_agents.td.learner import TDLearner

_roll_out = kernel(roll_out.function)
_ENDLESS = sys.maxsize


def mean_returns(model: Any, runs: int, episodes: int) -> np.ndarray:
    """Each run's mean training return, from a table of zeros.

    Only the table starts afresh, so `model` must be a TD agent whose step size and exploration are
    constant. Its random streams go on from run to run.
    """
    setup = model.current_setup()
    (sub_env,) = inspect_env(model.env).sub_envs
    envs = SubEnvs(
        np.array([sub_env.twin.read()]),
        np.array([sub_env.twin.read()]),
        stream_array([sub_env.twin.env.np_random]),
        np.zeros(1, np.int64),
        np.array([(0.0, 0, sub_env.time_limit, 0, False, False)], TALLY),
        np.zeros((1, 1)),
        np.zeros(1, np.int64),
        model.n_actions,
    )
    dynamics, learner, means = setup.adapt(sub_env.twin), setup.learner, np.zeros(runs)
    _run_each(dynamics, learner, envs, np.zeros(episodes, EPISODE), means)
    return means


@compiled
def _run_each(
    dynamics: Dynamics, learner: TDLearner, envs: SubEnvs, episodes: np.ndarray, means: np.ndarray
) -> None:
    state, table = envs.states[0], learner.values.weights
    for run in range(len(means)):
        for row, action in np.ndindex(table.shape):
            table[row, action] = 0.0
        dynamics.reset(state, stream_at(envs.streams, 0))
        observation = dynamics.observe(state, envs.scratch)
        envs.actions[0] = learner.start(0, observation, dynamics.action_mask(state))
        _roll_out(dynamics, learner, envs, episodes, _ENDLESS, len(episodes), False)
        for episode in episodes:
            means[run] += episode["return"] / len(episodes)
