"""A finite Markov decision process as sparse arrays of outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_rlsuite.dynamics import RESTART, TableDynamics
from gym_rlsuite.rows import RowIndex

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


@dataclass(frozen=True, eq=False, repr=False)
class FiniteMDP:
    """What `step()`, the exact solver and the compiled loop all read, so they cannot disagree.

    The outcomes of action `a` in state `s` are the entries `offsets[k]:offsets[k + 1]`, with
    `k = s * n_actions + a`, of `probability`, `next_state`, `reward`, `terminated` and `success`.
    A next state may be `RESTART`. `start`, `observations` and `action_mask` have a row per state.
    The arrays are read-only, because environments share them. To write a small MDP by hand, use
    `from_transitions`.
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

    def __post_init__(self) -> None:
        for name, dtype in (_DTYPES | {"observations": self.observation_space.dtype}).items():
            if getattr(self, name) is not None:
                array = np.ascontiguousarray(getattr(self, name), dtype=dtype).view()
                array.flags.writeable = False
                object.__setattr__(self, name, array)
        self._check_shapes()
        self._check_values()

    @classmethod
    def from_transitions(
        cls,
        transitions: Mapping[int, Any] | Sequence[Any],
        start: int | Sequence[float] | np.ndarray = 0,
        action_mask: Any = None,
    ) -> "FiniteMDP":
        """Build from `transitions[state][action] = [(probability, next, reward, terminated), ...]`.

        That is the format of Gymnasium's `P`. An outcome may add a fifth entry, whether it is a
        success; otherwise an ending is one if it pays a positive reward, or as much as any ending.
        `start` is a state or a distribution. The observation is the state's number.
        """
        n_states = len(transitions)
        if n_states == 0 or len({len(transitions[state]) for state in range(n_states)}) != 1:
            raise ValueError("transitions needs at least one state, and the same actions in each")
        lists = [transitions[s][a] for s in range(n_states) for a in range(len(transitions[0]))]
        outcomes = [outcome for each in lists for outcome in each]
        if not outcomes or any(len(outcome) not in (4, 5) for outcome in outcomes):
            raise ValueError("Each outcome must be (probability, next state, reward, terminated)")
        table = np.array([(*outcome, np.nan)[:5] for outcome in outcomes], dtype=float)
        probability, next_state, reward, terminated, success = table.T
        offsets = np.cumsum([0, *map(len, lists)])
        states = np.repeat(np.arange(len(lists)) // len(transitions[0]), np.diff(offsets))
        arrives = (terminated != 0) & (next_state != states)  # not a terminal state's own loop
        pays_well = (reward > 0) | (reward >= reward.max(initial=-np.inf, where=arrives))
        success = np.where(np.isnan(success), (terminated != 0) & pays_well, success)
        return cls(
            offsets=offsets,
            probability=probability,
            next_state=next_state,
            reward=reward,
            terminated=terminated,
            success=success,
            start=np.arange(n_states) == start if np.ndim(start) == 0 else np.asarray(start),
            observations=np.arange(n_states),
            observation_space=spaces.Discrete(n_states),
            action_mask=action_mask,
        )

    @property
    def n_states(self) -> int:
        return len(self.start)

    @property
    def n_actions(self) -> int:
        return (len(self.offsets) - 1) // self.n_states

    @cached_property
    def rows(self) -> np.ndarray:
        """Each state's row in a public array by state, such as a Q-table."""
        if isinstance(self.observation_space, spaces.Box):
            return np.arange(self.n_states)
        return RowIndex(self.observation_space).rows(self.observations)

    @property
    def n_rows(self) -> int:
        """The length of a public array by state, unreachable observations included."""
        if isinstance(self.observation_space, spaces.Box):
            return self.n_states
        return RowIndex(self.observation_space).n_rows

    @cached_property
    def dynamics(self) -> TableDynamics:
        start_states = np.flatnonzero(self.start)
        return TableDynamics(
            self.n_actions,
            self.offsets,
            self.probability,
            self.next_state,
            self.reward,
            self.terminated,
            self.success,
            start_states,
            np.cumsum(self.start[start_states]),
            self.observations,
            self.action_mask,
        )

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

    def _check_values(self) -> None:
        self._require(np.diff(self.offsets) > 0, "has no outcome")
        firsts = self.offsets[:-1]
        totals = np.add.reduceat(self.probability, firsts)
        self._require(abs(totals - 1) < 1e-9, "has probabilities that do not sum to 1")
        for is_valid, fault in [
            (self.probability >= 0, "has a negative probability"),
            (np.isfinite(self.reward), "has a reward that is not finite"),
            ((self.next_state >= RESTART) & (self.next_state < self.n_states), "leads to no state"),
        ]:
            if not is_valid.all():
                self._require(np.logical_and.reduceat(is_valid, firsts), fault)
        if not (self.start.min() >= 0 and abs(self.start.sum() - 1) < 1e-9):
            raise ValueError(f"start must be a state below {self.n_states}, or sum to 1")
        if self.action_mask is not None and not self.action_mask.any(axis=1).all():
            state = self.action_mask.any(axis=1).argmin()
            raise ValueError(f"action_mask allows no action in state {state}")

    def _require(self, holds_by_pair: np.ndarray, fault: str) -> None:
        if not holds_by_pair.all():
            state, action = divmod(int(holds_by_pair.argmin()), self.n_actions)
            raise ValueError(f"Action {action} in state {state} {fault}")
