"""Attributes of an env that cannot be set freely, because compiled code depends on them."""

from collections.abc import Callable
from typing import Any


class Guarded:
    """An attribute whose new values `vet(env, name, value)` checks, once the env `is_built`.

    With no `__get__`, reading it costs no more than reading any attribute.
    """

    def __init__(self, name: str, vet: Callable[[Any, str, Any], Any]) -> None:
        self.name, self.vet = name, vet

    def __set__(self, env: Any, value: Any) -> None:
        vars(env)[self.name] = self.vet(env, self.name, value) if env.is_built else value


class FixedArgument(Guarded):
    """One of the constructor's arguments, which the env may or may not keep."""

    def __get__(self, env: Any, _: type) -> Any:
        if env is not None and self.name not in vars(env):
            raise AttributeError(f"{type(env).__name__} does not keep its {self.name}")
        return self if env is None else vars(env)[self.name]
