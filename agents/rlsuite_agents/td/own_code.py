"""A user's plain function that an agent runs compiled, or the reason why it does not."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from gym_rlsuite.jit import IS_ENABLED
from gym_rlsuite.jit.plain import NotCompiled, PlainCode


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
    def __init__(self) -> None:
        self._code = PlainCode()
        self.compiled: CompiledCode | None = None
        self.why_not: str | None = None

    def compile(self, name: str, make: Callable[[PlainCode], Made] | None) -> Made | None:
        """`make` is None where something else keeps the learner in Python."""
        self.compiled = self.why_not = compiled = None
        try:
            if make and not IS_ENABLED:
                raise NotCompiled("NUMBA_DISABLE_JIT is set")
            self.compiled = compiled = make and make(self._code)
        except NotCompiled as reason:
            self.why_not = f"{name} runs in Python: {reason}"
        return compiled

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnCode, ()  # addresses mean nothing in a copy
