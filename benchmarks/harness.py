"""What the benchmark areas share: a row of the table, and a fair way to time it."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """Our figure beside a peer's, both from this run.

    With a `peer`, the target is the least ratio of `ours` to `theirs`; `theirs` is None when the
    peer is not installed. Without one, `ours` is a cost and the target is the most it may be.
    """

    work: str
    unit: str
    ours: float
    peer: str | None = None
    theirs: float | None = None
    target: float | None = None


def rate(work: Callable[[], object], count: float, repeats: int = 3) -> float:
    """`count` over the shortest time that `work` takes, after one call to warm up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return count / min(times)
