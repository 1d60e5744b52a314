"""A limit on the work of a search. It counts calls, not seconds, so every machine refuses alike."""

import itertools
import math
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from gym_rlsuite.tabulation.errors import OverBudget

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_MEASURED_EVERY = 61  # a prime, so that it falls on every action in turn
_EVENTS_A_CALL = 400  # entries to and exits from functions: about 30 us


def budgeted(call: Callable[Arguments, Returned], budget: float) -> Callable[Arguments, Returned]:
    """`call`, which may be made `budget` times, or less often if it does much work each time."""
    n_calls, spent, events = 0, 0.0, [0, 0]

    def charge(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        nonlocal n_calls, spent
        if spent >= budget:
            raise OverBudget(f"{n_calls:,} calls did not reach all its states and outcomes")
        n_calls += 1
        # The lesser of the last two measures, since a single call may import a library.
        spent += max(min(events) / _EVENTS_A_CALL, 1)
        if n_calls % _MEASURED_EVERY or sys.getprofile():
            return call(*arguments, **options)
        counter = itertools.count()
        sys.setprofile(lambda *_: next(counter))
        try:
            return call(*arguments, **options)
        finally:
            sys.setprofile(None)
            events[:] = events[1], next(counter)

    return call if budget == math.inf else charge
