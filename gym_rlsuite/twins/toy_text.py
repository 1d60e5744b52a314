"""Gymnasium's FrozenLake, CliffWalking and Taxi as `FiniteMDP`s."""

import copy
import functools
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from gym_rlsuite.dynamics import NO_OUTCOME
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.stock import replaced_method
from gym_rlsuite.twins.twin import Twin

ToyTextEnv = FrozenLakeEnv | CliffWalkingEnv | TaxiEnv


class ToyTextTwin(Twin):
    mdp: FiniteMDP

    def __init__(self, env: ToyTextEnv, mdp: FiniteMDP) -> None:
        super().__init__(env, mdp.dynamics)
        self.mdp = self.proof_key = mdp
        self._outcome = NO_OUTCOME

    def read(self) -> np.ndarray:
        return np.array([self.env.s, NO_OUTCOME], dtype=np.int64)

    def write(self, state: np.ndarray, episode_steps: int, episode_return: float) -> None:
        self.env.s, self._outcome = state.tolist()
        is_fresh = self._outcome == NO_OUTCOME
        self.env.lastaction = None if is_fresh else self.mdp.pair_of(self._outcome)[1]

    def observation(self) -> int:
        return int(self.env.s)

    def info(self) -> dict[str, Any]:
        return {"prob": self.mdp.probability.item(self._outcome)} | super().info()

    def is_running(self) -> bool:
        state = getattr(self.env, "s", None)
        return isinstance(state, int | np.integer) and 0 <= int(state) < self.mdp.n_states


def toy_text_twin(env: ToyTextEnv) -> Twin | str:
    if getattr(env, "fickle_passenger", False):
        return "Taxi's fickle_passenger changes the destination outside its table P"
    if method := replaced_method(env, ["action_mask", "encode", "decode"]):
        return f"{method} has been replaced"
    try:
        twin = ToyTextTwin(env, _model_of(env))
    except (ValueError, TypeError, LookupError) as error:
        return f"its P is no table of states and actions: {error!r}"
    space = env.observation_space
    has_states = type(space) is spaces.Discrete and (space.start, space.n) == (0, twin.mdp.n_states)
    fits = has_states and twin.has_actions(twin.mdp.n_actions)
    return twin if fits else "its spaces do not fit its table P"


class _Source(NamedTuple):
    """All of an env that its model is made from."""

    env_class: type
    start: bytes
    board: tuple[Any, ...]
    table: Any


_RECENT: deque[tuple[_Source, FiniteMDP]] = deque(maxlen=8)


def _model_of(env: ToyTextEnv) -> FiniteMDP:
    """The model of the env as it stands now: users do edit `P`."""
    start = np.asarray(env.initial_state_distrib, float)
    board = np.asarray(getattr(env, "desc", 0)).tobytes(), *getattr(env, "locs", ())
    source = _Source(type(env), start.tobytes(), board, env.P)
    for known, mdp in list(_RECENT):
        if known == source:
            return mdp
    # By key, as Gymnasium reads it, whatever the order of the dicts.
    table = {
        state: {
            action: [copy.copy(outcome) for outcome in env.P[state][action]]
            for action in range(len(env.P[state]))
        }
        for state in range(len(env.P))
    }
    goals = np.ravel(env.desc) == b"G" if isinstance(env, FrozenLakeEnv) else None
    with_success = functools.partial(_with_success, goals)
    transitions = [
        [list(map(with_success, each)) for each in row.values()] for row in table.values()
    ]
    masks = list(map(env.action_mask, table)) if isinstance(env, TaxiEnv) else None
    mdp = FiniteMDP.from_transitions(transitions, start.copy(), masks)
    _RECENT.appendleft((source._replace(table=table), mdp))
    return mdp


def _with_success(goals: np.ndarray | None, outcome: Any) -> tuple[Any, ...]:
    _, next_state, _, terminated = outcome
    return (*outcome, terminated and (goals is None or goals[next_state]))
