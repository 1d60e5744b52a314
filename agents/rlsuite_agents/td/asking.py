"""Exploration by a user's own `predict`, for a learner that then runs as plain Python."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gym_rlsuite import checks
from rlsuite_agents.td.exploration import Explorer, Mask


class AskingExplorer:
    """An `Explorer` that asks `predict` about the observation that was last encoded."""

    def __init__(
        self,
        explorer: Explorer,
        predict: Callable[..., Any],
        encode: Callable[[Any], Any],
        first_action: int,
    ) -> None:
        self.clock, self.stream, self.scratch = explorer.clock, explorer.stream, explorer.scratch
        self.probabilities, self.expectation = explorer.probabilities, explorer.expectation
        self._predict, self._encode, self._first_action = predict, encode, first_action
        self._takes_masks = {"action_masks", "kwargs"} & inspect.signature(
            predict
        ).parameters.keys()
        self._observation: Any = None

    def encode(self, observation: Any) -> Any:
        self._observation = observation
        return self._encode(observation)

    def choose(self, q: np.ndarray, mask: Mask) -> int:
        self.probabilities(q, mask)  # into `scratch`, where the actor-critic reads them
        masks = {"action_masks": mask} if mask is not None and self._takes_masks else {}
        action, _ = self._predict(self._observation, deterministic=False, **masks)
        first, name = self._first_action, "The action that predict returns"
        return checks.integer(name, np.asarray(action).item(), first, first + len(q) - 1) - first
