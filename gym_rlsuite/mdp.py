"""A finite Markov decision process as sparse arrays of outcomes."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy import sparse

from gym_rlsuite.dynamics import RESTART, TableDynamics, cumulative_of
from gym_rlsuite.mdp_forms import Names, array_fields, describe, transition_fields
from gym_rlsuite.rows import RowIndex, as_numbers, is_numbered, unstacked

_DTYPES = {
    "offsets": np.int64,
    "probability": np.float64,
    "next_state": np.int32,
    "reward": np.float64,
    "terminated": np.bool_,
    "success": np.bool_,
    "start": np.float64,
    "action_mask": np.bool_,
}
_BLOCK = 1 << 16  # outcomes to check at once, so that temporary arrays stay in the cache
_SUM_TOLERANCE = 1e-6  # float32 probabilities are within this


@dataclass(frozen=True, eq=False, repr=False)
class FiniteMDP:
    """What `step()`, the exact solver and the compiled loop all read, so they cannot disagree.

    The outcomes of action `a` in state `s` are the entries `offsets[k]:offsets[k + 1]`, with
    `k = s * n_actions + a`, of `probability`, `next_state`, `reward`, `terminated` and `success`.
    A next state may be `RESTART`. `start`, `observations` and `action_mask` have a row per state.
    The arrays are read-only, because environments share them. To write a small MDP by hand, use
    `from_transitions` or `from_arrays`.
    """

    offsets: np.ndarray
    probability: np.ndarray
    next_state: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    success: np.ndarray
    start: np.ndarray
    observations: np.ndarray
    observation_space: spaces.Space
    action_mask: np.ndarray | None = None
    state_names: Names = None  # by number, if they were given names
    action_names: Names = None
    first_action: int = 0  # what the env calls the action that is 0 here
    horizon: int | None = None  # if it holds only the states that are reached in so many steps
    hidden: str = ""  # what states with one observation differ in, for messages
    knows_success: bool = True  # or else `success` is a guess, good enough to draw a route by
    given_observations: np.ndarray | None = None  # if the env gives another form than its space's
    is_earliest: np.ndarray | None = None  # among states that look alike, if only time is hidden

    def __post_init__(self) -> None:
        next_state = np.asarray(self.next_state)  # as given: casting it would hide a fault
        space = self.observation_space
        dtypes = _DTYPES | {"observations": None if space.shape is None else space.dtype}
        for name, dtype in dtypes.items():
            if getattr(self, name) is not None:
                with np.errstate(invalid="ignore"):
                    self._store(name, np.ascontiguousarray(np.asarray(getattr(self, name)), dtype))
        self._check_shapes()
        self._check_outcomes(next_state)
        self._normalize()

    @classmethod
    def from_transitions(
        cls,
        transitions: Mapping[Any, Any] | Sequence[Any],
        start: Any = None,
        action_mask: Any = None,
    ) -> "FiniteMDP":
        """Build from `transitions[state][action] = [(probability, next, reward, terminated), ...]`.

        That is the format of Gymnasium's `P`. States and actions are numbers from 0, or any
        hashable names, which are numbered in the order given. The observation is the state's
        number. An action that a state's dict lacks is masked, and a state with no outcomes is
        terminal.

        An outcome may add a fifth entry, whether it is a success; otherwise an ending is one if
        it pays a positive reward, or as much as any ending. `start` is a state (by default the
        first), or probabilities in a sequence or a dict.
        """
        return cls(**transition_fields(transitions, start, action_mask))

    @classmethod
    def from_arrays(
        cls, P: Any, R: Any, order: str | None = None, *, start: Any = None
    ) -> "FiniteMDP":
        """Build from probabilities `P` and rewards `R`: dense, sparse, or lists of sparse matrices.

        `order` is "action-state" for `P[action, state, next]`, or "state-action" for
        `P[state, action, next]`. It is needed only where the shape fits both. `R` is by state and
        action, by state, or shaped like `P`, and minus infinity masks an action. A state that is
        never left and pays nothing is terminal.
        """
        return cls(**array_fields(P, R, order, start))

    @property
    def n_states(self) -> int:
        return len(self.start)

    @property
    def n_actions(self) -> int:
        return (len(self.offsets) - 1) // self.n_states

    @cached_property
    def rows(self) -> np.ndarray:
        """Each state's row in a public array by state, such as a Q-table."""
        if is_numbered(self.observation_space):
            return RowIndex(self.observation_space).rows(self.observations)
        rows: dict[bytes, int] = {}
        return np.array([rows.setdefault(each.tobytes(), len(rows)) for each in self.numbers])

    @cached_property
    def n_rows(self) -> int:
        """The length of a public array by state, unreachable observations included."""
        if is_numbered(self.observation_space):
            return RowIndex(self.observation_space).n_rows
        return int(self.rows.max()) + 1

    @cached_property
    def has_hidden_state(self) -> bool:
        """Whether some states share an observation."""
        return not np.diff(np.sort(self.rows)).all()

    @cached_property
    def numbers(self) -> np.ndarray:
        """`observations`, with any `Dict` among them as a vector."""
        if self.observations.dtype != object:
            return self.observations
        return np.array([as_numbers(self.observation_space, each) for each in self.observations])

    @cached_property
    def decision_states(self) -> np.ndarray:
        """The states in which an agent may have to act: those it can reach before an ending."""
        goes_on = ~self.terminated & (self.probability > 0) & (self.next_state != RESTART)
        if self.action_mask is not None:
            goes_on &= np.repeat(self.action_mask.ravel(), np.diff(self.offsets))
        root = self.n_states  # leads to the starts, and takes the moves that do not count
        targets = np.r_[np.where(goes_on, self.next_state, root), np.flatnonzero(self.start)]
        offsets = np.r_[self.offsets[:: self.n_actions], len(targets)]
        graph = sparse.csr_array((np.ones(len(targets)), targets, offsets), (root + 1, root + 1))
        return np.sort(sparse.csgraph.breadth_first_order(graph, root, True, False)[1:])

    @property
    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(self.n_actions, start=self.first_action)

    @cached_property
    def dynamics(self) -> TableDynamics:
        start_states = np.flatnonzero(self.start)
        return TableDynamics(
            self.n_actions,
            self.offsets,
            self.probability,
            cumulative_of(self.offsets, self.probability),
            self.next_state,
            self.reward,
            self.terminated,
            self.success,
            start_states,
            np.cumsum(self.start[start_states]),
            self.numbers,
            self.action_mask,
        )

    def observation(self, state: int) -> Any:
        """A new copy of a state's observation, in the form in which the env gives it."""
        if self.given_observations is not None:
            return copy.deepcopy(self.given_observations[state])
        table = self.observations
        if self.observation_space.shape is None:
            return unstacked(self.observation_space, table[state])
        return table.item(state) if table.ndim == 1 else table[state].copy()

    def pair_of(self, outcome: int) -> tuple[int, int]:
        """The state and action that an outcome belongs to."""
        return divmod(int(np.searchsorted(self.offsets, outcome, "right")) - 1, self.n_actions)

    def __repr__(self) -> str:
        return f"FiniteMDP({self.n_states:,} states, {self.n_actions} actions)"

    def __deepcopy__(self, memo: dict[int, Any]) -> "FiniteMDP":
        return self  # it never changes, and Gymnasium copies an env's arguments freely

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def _check_shapes(self) -> None:
        n_pairs = len(self.offsets) - 1
        if self.n_states == 0 or n_pairs < 1 or n_pairs % self.n_states or self.offsets[0] != 0:
            raise ValueError("offsets must begin at 0 and have states x actions + 1 entries")
        per_outcome = ("probability", "next_state", "reward", "terminated", "success")
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(per_outcome, (int(self.offsets[-1]),))
        shapes["start"] = (self.n_states,)
        if self.observation_space.shape is not None:
            shapes["observations"] = (self.n_states, *self.observation_space.shape)
        if self.action_mask is not None:
            shapes["action_mask"] = (self.n_states, self.n_actions)
        for name, shape in shapes.items():
            if getattr(self, name).shape != shape:
                raise ValueError(f"{name} must have shape {shape}, not {getattr(self, name).shape}")

    def _check_outcomes(self, next_state: np.ndarray) -> None:
        if (is_empty := self.offsets[1:] <= self.offsets[:-1]).any():
            raise self._fault(int(is_empty.argmax()), "has no outcome")
        rules: list[tuple[np.ndarray, Callable[[np.ndarray], np.ndarray], str]] = [
            (self.probability, lambda p: ~(p < 0), "has a negative probability"),
            (self.reward, np.isfinite, "has a reward that is not finite"),
            (next_state, self._is_next_state, "leads to no state"),
        ]
        for values, is_valid, fault in rules:
            for first in range(0, len(values), _BLOCK):
                if not (valid := is_valid(values[first : first + _BLOCK])).all():
                    state, action = self.pair_of(outcome := first + int(valid.argmin()))
                    pair = state * self.n_actions + action
                    raise self._fault(pair, f"{fault}: {values[outcome]}")
        if self.action_mask is not None and not self.action_mask.any(axis=1).all():
            state = int(self.action_mask.any(axis=1).argmin())
            raise ValueError(f"action_mask allows no action in state {state}")

    def _is_next_state(self, values: np.ndarray) -> np.ndarray:
        return (values >= RESTART) & (values < self.n_states) & (values == values.round())

    def _normalize(self) -> None:
        """Make probabilities that sum to 1 only roughly, as float32 ones do, sum to 1."""
        totals = np.add.reduceat(self.probability, self.offsets[:-1])
        if not 1 - 1e-15 <= totals.min() <= totals.max() <= 1 + 1e-15:
            if not (is_near := abs(totals - 1) < _SUM_TOLERANCE).all():
                pair = int(is_near.argmin())
                fault = f"has probabilities that do not sum to 1, but to {totals[pair]:.9g}"
                raise self._fault(pair, fault)
            totals[abs(totals - 1) < 1e-14] = 1  # so that a copy has the same bits
            self._store("probability", self.probability / np.repeat(totals, np.diff(self.offsets)))
        total = self.start.sum()
        if not (self.start.min() >= 0 and abs(total - 1) < _SUM_TOLERANCE):
            raise ValueError(
                f"start must be a state below {self.n_states}, or sum to 1 with no negative "
                f"entry. Its sum is {total:.9g}"
            )
        if abs(total - 1) > 1e-14:
            self._store("start", self.start / total)

    def _store(self, name: str, array: np.ndarray) -> None:
        array = array.view()
        array.flags.writeable = False
        object.__setattr__(self, name, array)

    def _fault(self, pair: int, fault: str) -> ValueError:
        state, action = divmod(pair, self.n_actions)
        states = self.state_names or range(self.n_states)
        actions = self.action_names or range(self.n_actions)
        return ValueError(f"{describe(states[state], actions[action])} {fault}")
