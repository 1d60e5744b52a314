"""Asking about every state, and refusing a policy that goes by more than its observation."""

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import special

from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.tabulation.memory import Memory, differences, memory_of, recall
from gym_rlsuite.tabulation.peeking import attributes_read, changes_in_play

_BATCH = 4096
_REPEATS = 1000  # enough to notice a function that explores at one step in a hundred
_FEW = 20
_CLEAR_LEAD = 10  # votes. A fair coin gets this far ahead once in 500 times
_FEWEST_VOTES = 3000  # over all states, to tell 60:40 from a tie
HISTORY = "depends on history, so no table by state describes it. Sample episodes instead"

Ask = Callable[[np.ndarray], np.ndarray]
"""A policy's answers for some states."""


def ask_all(ask: Ask, mdp: FiniteMDP) -> np.ndarray:
    batches = np.split(np.arange(mdp.n_states), range(_BATCH, mdp.n_states, _BATCH))
    return np.concatenate(list(map(ask, batches)))


def ask_users_code(policy: object, ask: Ask, mdp: FiniteMDP, is_greedy: bool) -> np.ndarray:
    """`ask_all`, if the answers depend on the observation alone.

    :param is_greedy: it is being told not to explore. If it draws all the same, it is polled.
    """
    memories = [memory_of(policy)]
    with attributes_read() as envs:
        answers = ask_all(ask, mdp)
    if answers.dtype.kind not in "biuf":
        return answers

    def differing(states: np.ndarray) -> np.ndarray:
        is_same = np.isclose(answers[states], ask(states), equal_nan=True)
        return states[~is_same.reshape(len(states), -1).all(axis=1)]

    spread = np.arange(_REPEATS) * mdp.n_states // _REPEATS
    memories.append(memory_of(policy))
    states = differing(np.random.default_rng(0).permutation(spread))
    _refuse_memory([*memories, memory_of(policy)], ask, np.unique(spread[::10]))
    if len(states) and not (is_greedy and answers.size == mdp.n_states):
        raise ValueError(
            f"The policy gives different answers for the observation {mdp.observations[states[0]]}"
            f". One that acts at random must return its {mdp.n_actions} probabilities, not a draw"
            f". One that remembers {HISTORY}"
        )
    for env, names in envs.values():  # each of which stood still while all states were asked about
        few = np.unique(spread[:: _REPEATS // _FEW])
        if "_elapsed_steps" in names or _follows(env, few, differing):
            raise ValueError(
                f"The policy's answers change with the state of the {type(env).__name__}, of which "
                f"it reads {', '.join(sorted(names)[:5])}. Have it use its observation alone. For "
                "masks, make it an object with predict(observation, action_masks)"
            )
    return _poll(ask, mdp, getattr(policy, "may_explore", False)) if len(states) else answers


def _poll(ask: Ask, mdp: FiniteMDP, may_explore: bool) -> np.ndarray:
    """Probabilities that are equal for each state's usual actions, as where ties are drawn."""
    actions = mdp.first_action + np.arange(mdp.n_actions)
    votes, states = np.zeros((mdp.n_states, mdp.n_actions)), np.arange(mdp.n_states)
    between = max(8 * mdp.n_actions, _FEWEST_VOTES // mdp.n_states)  # tests for a tie
    for count in range(1, max(40 * mdp.n_actions, between) + 1):
        answers = ask(states).reshape(-1, 1)
        if not (is_vote := answers == actions).any(axis=1).all():
            raise ValueError(
                f"The policy gives {answers[~is_vote.any(axis=1)][0, 0]}, which is no action"
            )
        votes[states] += is_vote
        ordered = np.sort(np.column_stack([votes[states], np.zeros(len(states))]))
        is_settled = ordered[:, -1] >= 3 * ordered[:, -2] + _CLEAR_LEAD
        if count % between == 0:
            is_settled |= ordered[:, -1] <= 2 * ordered[:, 1]  # all are about as common
        if not len(states := states[~is_settled]):
            break
    is_usual = 2.5 * votes >= votes.max(axis=1, keepdims=True)
    probabilities = is_usual / is_usual.sum(axis=1, keepdims=True)
    expected = (probabilities * (votes * is_usual).sum(axis=1, keepdims=True))[is_usual]
    chi_square = ((votes[is_usual] - expected) ** 2 / expected).sum()
    if special.chdtrc(max(is_usual.sum() - mdp.n_states, 1), chi_square) < 1e-6:
        warnings.warn(
            "The policy draws its actions unevenly, so its score is only that of its commonest "
            "answers, and varies from call to call. Give its probabilities instead",
            stacklevel=1,
        )
    elif votes[~is_usual].any() and not may_explore:
        warnings.warn(
            "The policy explores even with deterministic=True, so its score is that of its "
            "commonest answers. To score it as it plays, give its probabilities instead",
            stacklevel=1,
        )
    return probabilities


def _refuse_memory(memories: list[Memory], ask: Ask, states: np.ndarray) -> None:
    """Ask with each of these memories in place. The first is put back at the end."""
    places, contents = differences(memories)

    def answers(values: list[Any], state: int, times: int) -> set[bytes]:
        found = set()
        for _ in range(times):
            recall(places, values)
            found.add(ask(np.array([state])).tobytes())
        return found

    if not places:
        return
    for state, other in itertools.product(states.tolist(), contents[1:]):
        # Twice, since answers that differ once may be draws among equal actions.
        if all(
            answers(contents[0], state, n).isdisjoint(answers(other, state, n)) for n in (1, _FEW)
        ):
            recall(places, contents[0])
            names = ", ".join(place.name for place in places[:5]).replace(
                "cell_contents", "a variable"
            )
            raise ValueError(f"The policy sets {names} as it acts, and goes by that: it {HISTORY}")
    recall(places, contents[0])


def _follows(
    env: gym.Env, states: np.ndarray, differing: Callable[[np.ndarray], np.ndarray]
) -> bool:
    """Whether an answer changes as `env` plays. One that varies anyway says nothing."""
    steady = np.setdiff1d(states, differing(np.tile(states, 3)))

    def has_changed() -> bool:
        changed = differing(steady)[:1]
        return len(changed) > 0 and len(differing(changed.repeat(_FEW))) == _FEW

    return len(steady) > 0 and changes_in_play(env, has_changed)
