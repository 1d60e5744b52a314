"""Action masks as the deep agents keep them: True where an action is *forbidden*.

So an array of zeros, which is what new memory and older files give, allows everything.
"""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from gym_rlsuite.jit import kernel


@kernel
def read_mask(mask: np.ndarray | None, forbidden: np.ndarray) -> None:
    """From an env's mask. One that allows nothing, as after an ending, forbids nothing."""
    allows_any = False
    if mask is not None:
        for action in range(len(forbidden)):
            allows_any |= mask[action] != 0
    for action in range(len(forbidden)):
        forbidden[action] = False
        if mask is not None:
            forbidden[action] = allows_any and mask[action] == 0


@kernel
def pack(forbidden: np.ndarray, bits: np.ndarray) -> None:
    """Eight actions to a byte."""
    for index in range(len(bits)):
        byte = 0
        for action in range(8 * index, min(8 * index + 8, len(forbidden))):
            byte |= int(forbidden[action]) << (action & 7)
        if bits[index] != byte:  # pages that are never written take no memory
            bits[index] = byte


@kernel
def unpack(bits: np.ndarray, forbidden: np.ndarray) -> None:
    for action in range(len(forbidden)):
        forbidden[action] = bits[action >> 3] >> (action & 7) & 1


def forbidden_by(masks: ArrayLike, count: int, n_actions: int) -> np.ndarray:
    """(count, n_actions), from a user's masks: one for each row, or one for all."""
    masks = np.asarray(masks, bool)
    if masks.shape not in ((n_actions,), (1, n_actions), (count, n_actions)):
        raise ValueError(
            f"Action masks must have the shape {(n_actions,)} or {(count, n_actions)}, "
            f"not {masks.shape}"
        )
    return np.broadcast_to(~masks & masks.any(axis=-1, keepdims=True), (count, n_actions))


def allowed_instead(
    actions: np.ndarray,
    masks: ArrayLike | None,
    space: spaces.Discrete,
    scores: Callable[[], np.ndarray],
) -> np.ndarray:
    """`actions`, with the allowed action of the highest score in place of each forbidden one."""
    if masks is None:
        return actions
    counted = np.ravel(actions) - space.start
    forbidden = forbidden_by(masks, len(counted), int(space.n))
    best = np.where(forbidden, -np.inf, scores()).argmax(axis=1)
    allowed = np.where(forbidden[np.arange(len(counted)), counted], best, counted) + space.start
    return allowed.reshape(np.shape(actions))[()]
