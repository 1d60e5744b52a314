"""Reading an MDP as people write it, nested tables or arrays, into the fields of a `FiniteMDP`."""

import enum
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from scipy import sparse

from gym_rlsuite import checks, dynamics

Names = tuple[Hashable, ...] | None


class NextState(enum.IntEnum):
    """A type of its own, so that a next state of -1 by mistake is not taken for a restart."""

    RESTART = dynamics.RESTART


RESTART = NextState.RESTART


class Outcomes(NamedTuple):
    """By outcome. `pair` is state * n_actions + action, and `success` is NaN where not given."""

    pair: np.ndarray
    probability: np.ndarray
    next_state: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    success: np.ndarray


def describe(state: Any, action: Any) -> str:
    return f"Action {action!r} in state {state!r}"


def transition_fields(transitions: Any, start: Any, action_mask: Any) -> dict[str, Any]:
    """For `FiniteMDP.from_transitions`."""
    by_state = {state: _keyed(actions) for state, actions in _keyed(transitions).items()}
    states = _numbered(by_state)
    actions = _numbered(action for each in by_state.values() for action in each)
    listed = [transitions[state] for state in by_state]
    if (
        not actions
        or len({len(each) for each in listed if not isinstance(each, Mapping)} - {0}) > 1
    ):
        raise ValueError(
            "transitions needs at least one state, and the same actions in each. Where they "
            "differ, give each state a dict of its actions"
        )
    is_named, rows, offered = _names(states) is not None, [], []
    for state, choices in by_state.items():
        for action, outcomes in choices.items():
            offered.append(pair := states[state] * len(actions) + actions[action])
            for outcome in outcomes:
                if not hasattr(outcome, "__len__") or len(outcome) not in (4, 5):
                    raise ValueError(
                        "Each outcome must be (probability, next state, reward, terminated). "
                        f"{describe(state, action)} has {outcome!r}"
                    )
                probability, target, reward, terminated, *success = outcome
                if (
                    is_named
                    and terminated
                    and isinstance(target, Hashable)
                    and target is not RESTART
                ):
                    states.setdefault(target, len(states))  # an end needs no entry of its own
                if (number := _number_of(target, states)) is None:
                    hint = ". For a restart, use exact.RESTART" if str(target) == "-1" else ""
                    raise ValueError(f"{describe(state, action)} leads to no state: {target}{hint}")
                row = pair, probability, number, reward, bool(terminated)
                rows.append((*row, *(success or [np.nan])))
    mask = np.isin(np.arange(len(states) * len(actions)), offered).reshape(len(states), -1)
    if action_mask is not None:
        if (given := np.shape(action_mask)) != (shape := (len(by_state), len(actions))):
            raise ValueError(f"action_mask must have shape {shape}, not {given}")
        mask[: len(by_state)] &= np.asarray(action_mask, bool)
    outcomes = Outcomes(*np.array(rows, float).reshape(-1, 6).T)
    fields = outcome_fields(
        outcomes, mask, _start(start, states), keeps_mask=action_mask is not None
    )
    return fields | {"state_names": _names(states), "action_names": _names(actions)}


def array_fields(P: Any, R: Any, order: str | None, start: Any) -> dict[str, Any]:
    """For `FiniteMDP.from_arrays`."""
    moves, shape = _matrix(P)
    order, n_states = _order(shape, order), shape[-1]
    row = np.arange(moves.shape[0]).reshape(n_states, -1)  # of P, by state and action
    if order == "action-state":
        row = row.reshape(-1, n_states).T
    pair, target, probability = sparse.find(moves[row.ravel()])
    state = pair // row.shape[1]
    by_pair, by_move = _rewards(R, shape, row)
    reward = by_pair.ravel()[pair] if by_move is None else by_move[row.ravel()[pair], target]
    if by_move is not None:  # the reward of a move that cannot happen masks nothing
        by_pair.ravel()[pair] = 0
        by_pair.ravel()[pair[reward == -np.inf]] = -np.inf

    mask, has_moves = by_pair != -np.inf, np.bincount(state, minlength=n_states) > 0
    if (is_stuck := has_moves & ~mask.any(axis=1)).any():
        raise ValueError(f"R is minus infinity for every action in state {is_stuck.argmax()}")
    # Arrays say that an episode ends by a state that holds and pays nothing, or has no moves.
    is_kept = mask.ravel()[pair]
    is_active = is_kept & ((target != state) | (reward != 0) | (np.abs(probability - 1) > 1e-6))
    is_kept &= np.isin(state, state[is_active])
    pays_last = ~has_moves & (mask & (by_pair != 0)).any(axis=1) & (by_move is None)
    last = np.flatnonzero(mask & pays_last[:, None])
    moving = np.array([pair, probability, target, reward, 0 * pair])[:, is_kept]
    ending = np.broadcast_arrays(last, 1, last // row.shape[1], by_pair.ravel()[last], 1)
    columns = np.hstack([moving, np.array(ending)])
    outcomes = Outcomes._make([*columns, np.full(columns.shape[1], np.nan)])
    return outcome_fields(
        outcomes, mask, _start(start, _numbered(range(n_states))), keeps_mask=False
    )


def _rewards(
    R: Any, shape: tuple[int, ...], row: np.ndarray
) -> tuple[np.ndarray, sparse.csr_array | None]:
    """By state and action, the lowest reward; and all of them if `R` has the `shape` of `P`."""
    rewards, given = _matrix(R)
    if given in (row.shape, row.shape[:1]):
        return np.broadcast_to(rewards.toarray().reshape(len(row), -1), row.shape), None
    if given == shape[:-1]:
        return rewards.toarray().ravel()[row], None
    if given == shape:
        return rewards.min(axis=1).toarray()[row.ravel()].reshape(row.shape), rewards
    raise ValueError(f"R must have shape {row.shape}, {row.shape[:1]} or {shape}, not {given}")


def outcome_fields(
    outcomes: Outcomes,
    mask: np.ndarray,
    start: np.ndarray,
    *,
    keeps_mask: bool,
    ends_on_arrival: bool = True,
) -> dict[str, Any]:
    """The fields of a `FiniteMDP` with these outcomes.

    A state with no outcomes is terminal. A masked action with none stays put, and pays the lowest
    reward. With `ends_on_arrival`, every move into a terminal state ends the episode.
    """
    n_states, n_actions = mask.shape
    pair, next_state = outcomes.pair.astype(int), outcomes.next_state.astype(int)
    is_empty = np.bincount(pair, minlength=mask.size).reshape(mask.shape) == 0
    is_terminal = is_empty.all(axis=1)
    mask = mask | (is_terminal & ~mask.any(axis=1))[:, None]
    reward, state = outcomes.reward, pair // n_actions
    is_arrival = is_terminal[next_state] & (next_state != RESTART)
    terminated = (outcomes.terminated != 0) | (is_arrival & ends_on_arrival)
    arrives = terminated & (next_state != state)  # not a terminal state's own loop
    guess = terminated & pays_well(reward, arrives)
    success = np.where(np.isnan(outcomes.success), guess, outcomes.success)

    filled = np.flatnonzero(is_empty & (is_terminal[:, None] | ~mask))
    ends = is_terminal[filled // n_actions]
    columns = {
        "probability": (outcomes.probability, np.ones(len(filled))),
        "next_state": (next_state, filled // n_actions),
        "reward": (reward, np.where(ends, 0, reward.min(initial=0, where=np.isfinite(reward)))),
        "terminated": (terminated, ends),
        "success": (success, np.zeros(len(filled))),
    }
    pair = np.append(pair, filled)
    in_order = np.argsort(pair, kind="stable")
    return {name: np.concatenate(parts)[in_order] for name, parts in columns.items()} | {
        "offsets": np.append(0, np.bincount(pair, minlength=mask.size).cumsum()),
        "start": start,
        "observations": np.arange(n_states),
        "observation_space": spaces.Discrete(n_states),
        "action_mask": mask if keeps_mask or not mask.all() else None,
    }


def pays_well(reward: np.ndarray, is_ending: np.ndarray) -> np.ndarray:
    """By outcome, whether its reward is positive, or as high as any ending's."""
    return (reward > 0) | (reward >= reward.max(initial=-np.inf, where=is_ending))


def _keyed(entries: Any) -> Mapping[Hashable, Any]:
    return entries if isinstance(entries, Mapping) else dict(enumerate(entries))


def _numbered(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    """The numbers 0 to n - 1 stand for themselves. Other names count in the order given."""
    names: Sequence[Hashable] = list(dict.fromkeys(keys))
    if set(names) == set(range(len(names))):
        names = range(len(names))
    return {name: number for number, name in enumerate(names)}


def _names(numbers: dict[Hashable, int]) -> Names:
    return None if list(numbers) == list(range(len(numbers))) else tuple(numbers)


def _number_of(state: Any, states: dict[Hashable, int]) -> int | None:
    if state is RESTART:
        return dynamics.RESTART
    state = state.item() if isinstance(state, np.ndarray) and state.ndim == 0 else state
    return states.get(state) if isinstance(state, Hashable) else None


def _start(start: Any, states: dict[Hashable, int]) -> np.ndarray:
    if start is None:
        start = next(iter(states))
    if _number_of(start, states) is None and np.ndim(start) == 1 and len(start) == len(states):
        return np.array(start)
    distribution = np.zeros(len(states))
    shares = start.items() if isinstance(start, Mapping) else [(start, 1.0)]
    for state, probability in shares:
        if (number := _number_of(state, states)) is None or number < 0:
            wanted = "one of the states" if _names(states) else f"a state below {len(states)}"
            raise ValueError(f"start must be {wanted}, or a probability for each; not {state!r}")
        distribution[number] = probability
    return distribution


def _matrix(array: Any) -> tuple[sparse.csr_array, tuple[int, ...]]:
    """All axes but the last as rows, and the shape. It may be a list of sparse matrices."""
    is_list = isinstance(array, list | tuple) or getattr(array, "dtype", None) == np.dtype(object)
    if is_list and len(array) and sparse.issparse(array[0]):
        return sparse.csr_array(sparse.vstack(list(array)), dtype=float), (
            len(array),
            *array[0].shape,
        )
    array = array if sparse.issparse(array) else np.atleast_1d(np.asarray(array, float))
    return sparse.csr_array(array.reshape(-1, array.shape[-1]), dtype=float), array.shape


def _order(shape: tuple[int, ...], order: str | None) -> str:
    n_states = shape[-1]
    is_stacked = len(shape) == 2 and shape[0] % n_states == 0
    fits = {
        "action-state": is_stacked or (len(shape) == 3 and shape[1] == n_states),
        "state-action": is_stacked or (len(shape) == 3 and shape[0] == n_states),
    }
    wanted = list(fits) if order is None else [checks.choice("order", order, fits)]
    possible = [each for each in wanted if fits[each]]
    choices = (
        'order="action-state" for P[action, state, next state], as in pymdptoolbox, or '
        'order="state-action" for P[state, action, next state], as in QuantEcon'
    )
    if not possible:
        raise ValueError(
            f"P has shape {shape}, which does not fit {' or '.join(wanted)}: {choices}"
        )
    if len(possible) > 1 and np.prod(shape[:-1]) > n_states:
        raise ValueError(f"P has shape {shape}, which fits both orders. Pass {choices}")
    return possible[0]
