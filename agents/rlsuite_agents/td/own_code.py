"""A user's own code in a tabular or linear agent: a function to compile, or a `predict`."""

import inspect
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.jit import IS_ENABLED
from gym_rlsuite.jit.plain import NotCompiled, PlainCode
from rlsuite_agents.td.exploration import Explorer, Mask


class CompiledCode(Protocol):
    @property
    def settle(self) -> Callable[[], None] | None:
        """See `Setup.settle`."""

    def has_changed(self) -> bool:
        """Whether anything that the machine code rests on has."""

    def error(self) -> Exception | None:
        """The user's own error, with their line, after the compiled code has failed."""


Made = TypeVar("Made", bound=CompiledCode)


class OwnCode:
    """An `update` or a feature function as it runs compiled, or the reason why it does not."""

    def __init__(self) -> None:
        self._code = PlainCode()
        self.compiled: CompiledCode | None = None
        self.why_not: str | None = None

    def forget(self) -> None:
        self.compiled = self.why_not = None

    def compile(self, name: str, make: Callable[[PlainCode], Made] | None) -> Made | None:
        """`make` is None where something else keeps the learner in Python."""
        compiled = None
        try:
            if make and not IS_ENABLED:
                raise NotCompiled("NUMBA_DISABLE_JIT is set")
            self.compiled = compiled = make and make(self._code)
        except NotCompiled as reason:
            self.why_not = f"{name} runs in Python: {reason}"
        return compiled

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnCode, ()  # addresses mean nothing in a copy


class PredictExplorer:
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
