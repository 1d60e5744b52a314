"""The fused loop itself: any `Dynamics` and any `Learner`, compiled together."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.jit import compiled, kernel
from gym_rlsuite.streams import stream_at
from rlsuite_agents.core.learner import BAD_ACTION, Learner

EPISODE = np.dtype(
    [
        ("return", np.float64),
        ("length", np.int64),
        ("success", np.float64),  # NaN where the env does not say
        ("step", np.int64),  # `num_timesteps` when it ended
        ("env", np.int64),
    ]
)
TALLY = np.dtype(
    [
        ("return", np.float64),
        ("length", np.int64),
        ("time_limit", np.float64),
        ("terminal_step", np.float64),  # a time limit that the env reports as `terminated`
        ("reward", np.float64),  # these three are the last step's
        ("terminated", np.bool_),
        ("truncated", np.bool_),
    ],
    align=True,
)


class SubEnvs(NamedTuple):
    """The sub-environments, a row each."""

    states: np.ndarray
    earlier_states: np.ndarray  # before the round that is left half done
    streams: np.ndarray
    actions: np.ndarray
    tallies: np.ndarray
    rewards: np.ndarray  # a ring by round, whose length is a power of two
    scratch: np.ndarray  # for one observation
    n_actions: int


@compiled
def roll_out(
    dynamics: Dynamics,
    learner: Learner,
    envs: SubEnvs,
    episodes: np.ndarray,
    most_rounds: int,
    most_episodes: int,
    leaves_last_round: bool,
) -> tuple[int, int, int]:
    """Step every sub-env, then learn from each. Return the rounds, the episodes, and any fault.

    A callback comes between the two halves of a round, so the last may be left half done.
    """
    rounds = ended = 0
    n_envs = len(envs.actions)
    while rounds < most_rounds and ended < most_episodes:
        rounds += 1
        may_be_last = leaves_last_round and (
            rounds == most_rounds or ended + n_envs >= most_episodes
        )
        if may_be_last:
            for env in range(n_envs):
                for part in range(envs.states.shape[1]):
                    envs.earlier_states[env, part] = envs.states[env, part]
                ended += _step(dynamics, envs, env, rounds, episodes, ended)
            if rounds == most_rounds or ended >= most_episodes:
                break
        for env in range(n_envs):
            if not may_be_last:  # the same result, a tenth sooner
                ended += _step(dynamics, envs, env, rounds, episodes, ended)
            action = _learn(dynamics, learner, envs, env)
            if not 0 <= action < envs.n_actions:
                return rounds, ended, action if action < 0 else BAD_ACTION
            envs.actions[env] = action
    return rounds, ended, 0


@kernel
def _step(
    dynamics: Dynamics, envs: SubEnvs, env: int, rounds: int, episodes: np.ndarray, ended: int
) -> int:
    """Step one sub-env. If that ends its episode, add it to `episodes` and return 1."""
    state, stream = envs.states[env], stream_at(envs.streams, env)
    reward, terminated, success = dynamics.step(state, envs.actions[env], stream)
    envs.rewards[env, (rounds - 1) & (envs.rewards.shape[1] - 1)] = reward
    tally = envs.tallies[env]
    tally["return"] += reward
    tally["length"] += 1
    terminated |= tally["length"] >= tally["terminal_step"]
    truncated = tally["length"] >= tally["time_limit"] and not terminated
    tally["reward"] = np.float32(reward)  # as a VecEnv hands it over
    tally["terminated"], tally["truncated"] = terminated, truncated
    if not (terminated or truncated):
        return 0
    episode = episodes[ended]
    episode["return"], episode["length"] = tally["return"], tally["length"]
    episode["success"], episode["step"], episode["env"] = success, rounds, env
    return 1


@kernel
def _learn(dynamics: Dynamics, learner: Learner, envs: SubEnvs, env: int) -> int:
    """Hand one sub-env's last step to the learner, and return its next action."""
    state, tally = envs.states[env], envs.tallies[env]
    observation, mask = dynamics.observe(state, envs.scratch), dynamics.action_mask(state)
    terminated, truncated = tally["terminated"], tally["truncated"]
    action = learner.step(env, tally["reward"], observation, mask, terminated, truncated)
    if action < 0 or not (terminated or truncated):
        return action
    tally["return"], tally["length"] = 0.0, 0
    dynamics.reset(state, stream_at(envs.streams, env))
    return learner.start(env, dynamics.observe(state, envs.scratch), dynamics.action_mask(state))
