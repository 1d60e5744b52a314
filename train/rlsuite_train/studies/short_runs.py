"""Many short runs of one tabular agent in a single compiled call, on `learn()`'s own kernels."""

import math
import sys
from typing import Any

import numpy as np

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.jit import compiled, kernel
from gym_rlsuite.streams import stream_array, stream_at
from rlsuite_agents.loops.copies import copies_of
from rlsuite_agents.loops.rollout import EPISODE, TALLY, Worlds, roll_out
from rlsuite_agents.td.learner import TDLearner

_roll_out = kernel(roll_out.function)
_ENDLESS = sys.maxsize


def mean_returns(model: Any, runs: int, episodes: int) -> np.ndarray:
    """Each run's mean training return, from a table of zeros.

    Only the table starts afresh, so `model` must be a TD agent whose step size and exploration are
    constant. Its random streams go on from run to run.
    """
    model._reset_env()
    (copy,) = copies_of(model.env)
    worlds = Worlds(
        np.array([copy.twin.read()]),
        stream_array([copy.env.np_random]),
        np.zeros(1, np.int64),
        np.array([(0.0, 0, copy.fixed_limit, math.inf, 1, 0)], TALLY),
        np.zeros((1, 1)),
        np.zeros(1, np.int64),
    )
    dynamics, learner, means = model._adapt(copy.twin), model._build_learner(), np.zeros(runs)
    _run_each(dynamics, learner, worlds, np.zeros(episodes, EPISODE), means)
    return means


@compiled
def _run_each(
    dynamics: Dynamics, learner: TDLearner, worlds: Worlds, episodes: np.ndarray, means: np.ndarray
) -> None:
    state, table = worlds.states[0], learner.values.weights
    for run in range(len(means)):
        for row, action in np.ndindex(table.shape):
            table[row, action] = 0.0
        dynamics.reset(state, stream_at(worlds.streams, 0))
        observation = dynamics.observe(state, worlds.scratch)
        worlds.actions[0] = learner.start(0, observation, dynamics.action_mask(state))
        _roll_out(dynamics, learner, worlds, episodes, _ENDLESS, len(episodes))
        for episode in episodes:
            means[run] += episode["return"] / len(episodes)
