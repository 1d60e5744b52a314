"""Policies that may go by the names of an MDP's states and actions, or by their numbers.

Each reading is tried. Where several fit and give different policies, none is guessed at.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from gym_rlsuite.exact.asking import ask_users_code
from gym_rlsuite.mdp import FiniteMDP


class _Misfit(Exception):
    """The policy cannot be read this way. The cause says why."""


def weights_by_name(policy: Callable[[Any], Any] | Mapping[Any, Any], mdp: FiniteMDP) -> np.ndarray:
    """By state and action, the probabilities of a function or a dict. They are not checked."""
    states = np.flatnonzero(~_is_terminal(mdp))  # a policy need not know the others
    if isinstance(policy, Mapping):
        readings = [_entries(policy, mdp, states)]
    else:
        readings = _answers(policy, mdp, states)
    tables = _fitting([lambda answers=each: _weights(answers, mdp) for each in readings])
    if not all(np.array_equal(each, tables[0], equal_nan=True) for each in tables):
        raise ValueError(
            f"The policy may take a state's name, such as {(mdp.state_names or [0])[0]!r}, or its "
            "number from 0, and the two give different actions. Pass {state: policy(state) for "
            "state in mdp.state_names}, or an array by number"
        )
    weights = np.zeros((mdp.n_states, mdp.n_actions))
    weights[:, 0] = 1
    weights[states] = tables[0]
    return weights


def _is_terminal(mdp: FiniteMDP) -> np.ndarray:
    starts = mdp.offsets[:: mdp.n_actions]
    state = np.repeat(np.arange(mdp.n_states), np.diff(starts))
    is_idle = mdp.terminated & (mdp.reward == 0) & (mdp.next_state == state)
    return np.logical_and.reduceat(is_idle, starts[:-1])


def _fitting(readings: Sequence[Callable[[], Any]]) -> list[Any]:
    """What those readings give that fit. If none does, the first one's fault is raised."""
    results, faults = [], []
    for reading in readings:
        try:
            results.append(reading())
        except _Misfit as misfit:
            faults.append(misfit.__cause__ or ValueError(*misfit.args))
    if not results:
        raise faults[0]
    return results


def _entries(policy: Mapping[Any, Any], mdp: FiniteMDP, states: np.ndarray) -> list[Any]:
    def under(keys: Sequence[Hashable]) -> list[Any]:
        try:
            return [_plain(policy[keys[state]]) for state in states]
        except KeyError as error:
            raise _Misfit(f"The policy lacks the state {error}") from None

    observations = [each if np.ndim(each) == 0 else tuple(each) for each in mdp.numbers.tolist()]
    forms = filter(None, [mdp.state_names, observations])
    return _fitting([lambda keys=each: under(keys) for each in forms])[0]


def _answers(policy: Callable[[Any], Any], mdp: FiniteMDP, states: np.ndarray) -> list[list[Any]]:
    """The function's answers for the states' names, for their numbers, or for both."""
    is_asked = np.isin(np.arange(mdp.n_states), states)
    codes: dict[str, tuple[int, Any]] = {}  # each distinct answer, since the checks need numbers

    def code_for(seen: Hashable) -> int:
        try:
            answer = policy(seen)
        except Exception as error:
            raise _Misfit from error
        answer = _plain(answer)
        return codes.setdefault(repr(answer), (len(codes), answer))[0]

    def codes_for(seen: Sequence[Hashable]) -> np.ndarray:
        def ask(some: np.ndarray) -> np.ndarray:
            return np.array([code_for(seen[at]) if is_asked[at] else -1 for at in some.tolist()])

        return ask_users_code(policy, ask, mdp, False)[states]

    forms = filter(None, [mdp.state_names, mdp.observations.tolist()])
    readings = _fitting([lambda seen=each: codes_for(seen) for each in forms])
    if not any(isinstance(name, Number) for name in mdp.state_names or ()):
        # `state == "low"` holds for no number, and `state == 1` for no word.
        readings = [each for each in readings if len(set(each)) > 1] or readings
    answers = dict(codes.values())
    return [[answers[code] for code in each] for each in readings]


def _plain(answer: Any) -> Any:
    """A copy, with a dict for a pandas series and a list for an array."""
    if isinstance(answer, Mapping) or hasattr(answer, "sort_index"):
        return dict(answer)
    return answer.tolist() if hasattr(answer, "tolist") else answer


def _weights(answers: list[Any], mdp: FiniteMDP) -> np.ndarray:
    numbers = range(mdp.first_action, mdp.first_action + mdp.n_actions)

    def under(actions: Sequence[Hashable]) -> np.ndarray:
        places = {action: place for place, action in enumerate(actions)}
        return np.array([_row(each, places) for each in answers]).reshape(-1, mdp.n_actions)

    forms = filter(None, [mdp.action_names, numbers])
    try:
        first, *others = _fitting([lambda actions=each: under(actions) for each in forms])
    except ValueError as error:
        raise _Misfit(*error.args) from None
    are_named = all(isinstance(each, dict) for each in answers)
    are_named |= not any(isinstance(name, Number) for name in mdp.action_names or ())
    if are_named or all(np.array_equal(first, each, equal_nan=True) for each in others):
        return first
    raise ValueError(
        f"The policy's actions may be names among {list(mdp.action_names or ())!s:.60}, or their "
        "numbers from 0. Give each as {name: probability}, or pass an array of numbers"
    )


def _row(answer: Any, places: dict[Hashable, int]) -> np.ndarray:
    """An action, or probabilities in a sequence or by action, as a row of probabilities."""
    if isinstance(answer, tuple) and len(answer) == 2 and answer[1] is None:  # as from predict
        answer = _plain(answer[0])
    if isinstance(answer, list | tuple) and not _is_in(answer, places):
        if len(answer) == len(places) and all(isinstance(each, Number) for each in answer):
            return np.array(answer, float)
        answer = answer[0] if len(answer) == 1 else tuple(answer)
    row = np.zeros(len(places))
    for action, share in answer.items() if isinstance(answer, dict) else [(answer, 1.0)]:
        if not _is_in(action, places):
            raise _Misfit(f"The policy gives {action!r}, which is not among {list(places)!s:.200}")
        row[places[action]] = share
    return row


def _is_in(action: Any, places: dict[Hashable, int]) -> bool:
    try:
        return action in places
    except TypeError:  # it cannot be hashed
        return False
