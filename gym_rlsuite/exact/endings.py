"""Which states can bring an episode to an end. Without a discount, values hang on this."""

from typing import NamedTuple

import numpy as np

from gym_rlsuite.exact.bellman import END, START, BackupTable, action_values, outcomes
from gym_rlsuite.jit import compiled

STOP = -1
"""As an action: earn nothing more."""


class Endings(NamedTuple):
    resting: np.ndarray  # by state and action: it begins a future with no reward at all
    safe: np.ndarray  # by state and action: it keeps an end, or rest, certain

    @property
    def can_rest(self) -> np.ndarray:
        return np.asarray(self.resting.any(axis=1))

    @property
    def is_doomed(self) -> np.ndarray:
        return ~np.asarray(self.safe.any(axis=1))


def endings_of(table: BackupTable) -> Endings:
    resting = _closed(table, table.reward == 0)
    safe = table.reward > -np.inf
    while True:
        reached = Endings(resting, safe).can_rest
        lead_out(table, safe, reached, np.empty(len(safe), np.int64))
        narrower = safe if reached.all() else _closed(table, safe & reached[:, None])
        if np.array_equal(narrower, safe):
            return Endings(resting, safe)
        safe = narrower


def _closed(table: BackupTable, actions: np.ndarray) -> np.ndarray:
    """Those of `actions` after which another of them is always at hand."""
    while actions.any():
        values = table.values(np.where(actions.any(axis=1), 0, -np.inf))
        kept = actions & (action_values(table, 1.0, values) > -np.inf)
        if np.array_equal(kept, actions):
            break
        actions = kept
    return actions


def lead_out(
    table: BackupTable, actions: np.ndarray, reached: np.ndarray, policy: np.ndarray
) -> None:
    """Grow `reached` by each state from which `actions` may lead to it, or to the episode's end.

    `policy` gets, for each new state, an action that may take it nearer.
    """
    marks = np.append(reached, [False, False])
    marks[END] = True
    while True:
        marks[START] = marks[table.start_states].any()
        if not _reach_further(table, actions, marks, policy):
            break
    reached[:] = marks[:START]


@compiled
def _reach_further(
    table: BackupTable, actions: np.ndarray, marks: np.ndarray, policy: np.ndarray
) -> bool:
    grew = False
    for turn in range(1 - len(policy), len(policy)):
        state = abs(turn)  # down and up again, so that no numbering of the states is slow
        for action in range(actions.shape[1]):
            if marks[state]:
                break
            if actions[state, action]:
                for outcome in outcomes(table, state, action):
                    if marks[table.target[outcome]] and table.probability[outcome] > 0:
                        marks[state], policy[state], grew = True, action, True
    return grew


def finishing_policy(
    table: BackupTable, endings: Endings, preferred: np.ndarray, has_more_to_gain: np.ndarray
) -> np.ndarray:
    """A policy that surely ends or `STOP`s, and takes `preferred` actions as far as that allows.

    It stops where it can rest with no more to gain, unless a preferred way leads to an end, and
    in doomed states.
    """
    policy = np.full(len(preferred), STOP)
    reached = np.zeros(len(preferred), bool)
    first_choice = preferred & endings.safe, endings.can_rest & ~has_more_to_gain
    for actions, stops in (first_choice, (endings.safe, endings.can_rest)):
        lead_out(table, actions, reached, policy)
        reached |= stops
        lead_out(table, actions, reached, policy)
    return policy


def always_ends(table: BackupTable, policy: np.ndarray) -> bool:
    reached = policy == STOP
    lead_out(table, policy[:, None] == np.arange(table.reward.shape[1]), reached, policy.copy())
    return bool(reached.all())
