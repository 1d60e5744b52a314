"""Building a `FiniteMDP` from arrays of outcomes, which is quick for millions of them."""

import itertools
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from gym_rlsuite.mdp import FiniteMDP


def mdp_of_outcomes(
    probability: ArrayLike,
    next_state: ArrayLike,
    reward: ArrayLike,
    terminated: ArrayLike = False,
    success: ArrayLike = False,
    *,
    start: np.ndarray,
    sizes: tuple[int, ...] | None = None,
    action_mask: np.ndarray | None = None,
) -> FiniteMDP:
    """The first five arrays broadcast to [state, action, outcome]. Impossible outcomes are dropped.

    Episodes start in proportion to `start`. The observation is the state's number, or with
    `sizes` its `np.unravel_index`.
    """
    arrays = np.broadcast_arrays(probability, next_state, reward, terminated, success)
    occurs, states = arrays[0] > 0, np.arange(len(start))
    probability, next_state, reward, terminated, success = (each[occurs] for each in arrays)
    return FiniteMDP(
        offsets=np.append(0, np.cumsum(occurs.sum(axis=-1))),
        probability=probability,
        next_state=next_state,
        reward=reward,
        terminated=terminated,
        success=success,
        start=start / start.sum(),
        observations=np.transpose(np.unravel_index(states, sizes)) if sizes else states,
        observation_space=multi_discrete(*sizes) if sizes else spaces.Discrete(len(start)),
        action_mask=action_mask,
    )


def merged(probability: ArrayLike, next_state: np.ndarray, reward: np.ndarray) -> np.ndarray:
    """Each outcome's probability, with that of equal outcomes moved to the first of them."""
    total = np.full(next_state.shape, probability, float)
    for first, later in itertools.combinations(range(np.size(total, -1)), 2):
        is_equal = next_state[..., first] == next_state[..., later]
        is_equal &= reward[..., first] == reward[..., later]
        total[is_equal, first] += total[is_equal, later]
        total[is_equal, later] = 0
    return total


class _Sizes(np.ndarray):
    """Iterates as Python integers: SB3 sums these for torch's LSTM, which refuses NumPy's."""

    def __iter__(self) -> Any:
        return iter(self.tolist())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def multi_discrete(*sizes: int) -> spaces.MultiDiscrete:
    space = spaces.MultiDiscrete(list(sizes))
    space.nvec = space.nvec.view(_Sizes)
    return space
