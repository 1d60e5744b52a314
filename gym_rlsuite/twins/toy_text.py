"""Gymnasium's FrozenLake, CliffWalking and Taxi as `FiniteMDP`s."""

import functools
from typing import Any

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from gym_rlsuite.dynamics import NO_OUTCOME
from gym_rlsuite.mdp import FiniteMDP

TOY_TEXT = (FrozenLakeEnv, CliffWalkingEnv, TaxiEnv)


def toy_text_mdp(env: Any) -> FiniteMDP:
    """The model of an unwrapped toy-text env as it stands now: users do edit `P`."""
    if getattr(env, "fickle_passenger", False):
        raise ValueError("Taxi's fickle_passenger changes the destination outside its table P")
    table = tuple(tuple(map(tuple, env.P[state].values())) for state in range(len(env.P)))
    goals = tuple(np.ravel(env.desc) == b"G") if isinstance(env, FrozenLakeEnv) else None
    return _convert(table, tuple(env.initial_state_distrib), goals, isinstance(env, TaxiEnv))


@functools.lru_cache(maxsize=8)
def _convert(table: Any, start: Any, goals: Any, is_taxi: bool) -> FiniteMDP:
    def with_success(outcome: Any) -> tuple[Any, ...]:
        _, next_state, _, terminated = outcome
        return (*outcome, terminated and (goals is None or goals[next_state]))

    transitions = [[list(map(with_success, outcomes)) for outcomes in state] for state in table]
    masks = list(map(TaxiEnv().action_mask, range(len(table)))) if is_taxi else None
    return FiniteMDP.from_transitions(transitions, start, masks)


class ToyTextTwin:
    reports_success = False

    def __init__(self, env: Any) -> None:
        self.env = env
        self.mdp = toy_text_mdp(env)
        self.dynamics = self.mdp.dynamics

    def read(self) -> np.ndarray:
        return np.array([self.env.s, NO_OUTCOME], dtype=np.int64)

    def write(self, state: np.ndarray, episode_steps: int, episode_return: float) -> None:
        self.env.s, outcome = state.tolist()
        self.env.lastaction = None if outcome == NO_OUTCOME else self.mdp.pair_of(outcome)[1]

    def observation(self) -> int:
        return self.env.s
