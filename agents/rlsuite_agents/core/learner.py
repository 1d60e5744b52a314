"""`Learner`: all that compiled code knows of an agent, as `Dynamics` is of an env."""

from typing import Any, Protocol

import numpy as np

# In place of an action, a learner may return one of these faults to stop training.
DIVERGED = -1
BAD_OBSERVATION = -2
BAD_REWARD = -3
BAD_LOSS = -4
BAD_ACTION = -5
NO_COVERAGE = -6

_NOT_FINITE = {BAD_OBSERVATION: "an observation", BAD_REWARD: "a reward", BAD_LOSS: "the loss"}


class Learner(Protocol):
    """A named tuple marked with `kernel_methods`, or, on the stepped loop, any Python object.

    `env` numbers the sub-environment, and each round visits them in order. Actions count from 0.
    An observation is valid only during the call. `mask` is None where there are no action masks.
    """

    def start(self, env: int, observation: Any, mask: np.ndarray | None) -> int:
        """Begin an episode, and return its first action."""

    def step(
        self,
        env: int,
        reward: float,
        observation: Any,
        mask: np.ndarray | None,
        terminated: bool,
        truncated: bool,
    ) -> int:
        """Learn from what the last action led to. Return the next, or 0 if the episode is over."""


class NotFiniteError(ValueError, FloatingPointError):
    """Training met a NaN or an infinity, and stopped before it reached the weights."""


def error_for(fault: int, step: int, step_sizes: str) -> ValueError:
    if fault == DIVERGED:
        return NotFiniteError(
            f"The weights diverged at step {step:,}: lower the step size ({step_sizes})"
        )
    if fault == NO_COVERAGE:
        return ValueError(
            f"Training stopped at step {step:,}: target_policy may take an action here that "
            "behaviour_policy never takes, so its values cannot be learned"
        )
    if fault in _NOT_FINITE:
        return NotFiniteError(
            f"Training stopped at step {step:,}: {_NOT_FINITE[fault]} is NaN or infinite. "
            "The weights are the last good ones."
        )
    return ValueError(f"Training stopped at step {step:,}: the rule chose an invalid action")
