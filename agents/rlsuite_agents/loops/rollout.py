"""The fused loop itself: any `Dynamics` and any `Learner`, compiled together."""

from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.jit import compiled, kernel
from gym_rlsuite.streams import stream_at
from rlsuite_agents.core.learner import Learner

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
        ("fixed_limit", np.float64),
        ("limit", np.float64),  # these three are a `ShrinkingTimeLimit`'s
        ("limit_factor", np.float64),
        ("limit_floor", np.float64),
    ]
)


class Worlds(NamedTuple):
    """The sub-environments, a row each."""

    states: np.ndarray
    streams: np.ndarray
    actions: np.ndarray
    tallies: np.ndarray
    rewards: np.ndarray  # a ring by round, whose length is a power of two
    scratch: np.ndarray  # for one observation


@compiled
def roll_out(
    dynamics: Dynamics,
    learner: Learner,
    worlds: Worlds,
    episodes: np.ndarray,
    most_rounds: int,
    most_episodes: int,
) -> tuple[int, int, int]:
    """Step every world once per round. Return the rounds, the episodes ended, and any fault."""
    rounds = ended = fault = 0
    while rounds < most_rounds and ended < most_episodes and fault == 0:
        for env in range(len(worlds.actions)):
            state, stream = worlds.states[env], stream_at(worlds.streams, env)
            reward, terminated, success = dynamics.step(state, worlds.actions[env], stream)
            tally = worlds.tallies[env]
            truncated = _count_step(tally, reward) and not terminated
            worlds.rewards[env, rounds & (worlds.rewards.shape[1] - 1)] = reward
            observation, mask = dynamics.observe(state, worlds.scratch), dynamics.action_mask(state)
            rounded = np.float64(np.float32(reward))  # as a VecEnv hands it over
            action = learner.step(env, rounded, observation, mask, terminated, truncated)
            if (terminated or truncated) and action >= 0:
                _close_episode(tally, episodes[ended], success, rounds + 1, env)
                ended += 1
                dynamics.reset(state, stream)
                observation = dynamics.observe(state, worlds.scratch)
                action = learner.start(env, observation, dynamics.action_mask(state))
            if action < 0:
                fault = action
                break
            worlds.actions[env] = action
        rounds += 1
    return rounds, ended, fault


@kernel
def _count_step(tally: Any, reward: float) -> bool:
    """Whether time has run out."""
    tally["return"] += reward
    tally["length"] += 1
    return tally["length"] + 1 > min(tally["fixed_limit"], tally["limit"])


@kernel
def _close_episode(tally: Any, episode: Any, success: bool, rounds: int, env: int) -> None:
    episode["return"], episode["length"] = tally["return"], tally["length"]
    episode["success"], episode["step"], episode["env"] = success, rounds, env
    tally["return"], tally["length"] = 0.0, 0
    tally["limit"] = max(tally["limit"] * tally["limit_factor"], tally["limit_floor"])
