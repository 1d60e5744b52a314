"""Argument checks, whose messages name the argument and what it may be."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, TypeVar

Choice = TypeVar("Choice")

# By spelling alone, "alpha" would be taken for "gamma".
_TEXTBOOK_NAMES = {
    **dict.fromkeys(("alpha", "lr", "step_size"), "learning_rate"),
    **dict.fromkeys(("discount", "discount_factor"), "gamma"),
    "eps": "epsilon",
    **dict.fromkeys(("epsilon_min", "min_epsilon"), "exploration_final_eps"),
    **dict.fromkeys(("lam", "lambda", "lambda_"), "trace_decay"),
    "epsilon_decay": "exploration_decay",
    "tau": "temperature",
}


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """`value` as a finite float in [low, high], or in (low, high] with `above`."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if is_real and math.isfinite(value) and low <= value <= high and not (above and value == low):
        return float(value)
    opening = "(" if above or low == -math.inf else "["
    closing = ")" if high == math.inf else "]"
    raise ValueError(
        f"{name} must be a number in {opening}{low:g}, {high:g}{closing}, not {value!r}"
    )


def integer(name: str, value: Any, low: int = 0, high: float = math.inf) -> int:
    """`value` as an int in [low, high]. A whole float, such as 1e6, counts."""
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if is_whole and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    allowed = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
    raise ValueError(f"{name} must be a whole number {allowed}, not {value!r}")


def flag(name: str, value: object) -> bool:
    """`value` as a bool. A string such as "False" would count as true, so it is refused."""
    if value in (True, False):
        return bool(value)
    raise ValueError(f"{name} must be True or False, not {value!r}")


def choice(name: str, value: Choice, choices: Iterable[Any]) -> Choice:
    """`value`, if it is one of `choices`."""
    choices = list(choices)
    if value in choices:
        return value
    raise ValueError(f"Unknown {name} {value!r}. {suggestion(value, choices)}")


def suggestion(value: object, choices: Iterable[Any]) -> str:
    """The nearest valid choice, and all of them if they are few."""
    shown = {str(option).lower(): repr(option) for option in choices}
    is_long = len(shown) > 20
    wanted = str(value).lower()
    if _TEXTBOOK_NAMES.get(wanted) in shown:
        wanted = _TEXTBOOK_NAMES[wanted]
    nearest = difflib.get_close_matches(wanted, shown, 1, 0 if is_long else 0.5)
    sentences = [f"Did you mean {shown[match]}?" for match in nearest]
    if not is_long:
        sentences.append(f"The choices are {', '.join(shown.values())}.")
    return " ".join(sentences)
