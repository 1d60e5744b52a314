"""What a user's code keeps in globals and class attributes, which runs in one process share."""

import contextlib
from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

from rlsuite_train.context import Context
from rlsuite_train.fingerprint import Fingerprint
from rlsuite_train.seeding import SHARED, seed_all
from rlsuite_train.sweeps.plan import Job

LEAK = (
    "One run affects the next: the agent or env changes a global or a class attribute, and the "
    "same seed then gave another result. Make such counts, tables and rates in __init__, and seed "
    "each generator"
)


class SharedState:
    """The globals and class attributes that one agent and its env refer to."""

    def __init__(self, job: Job) -> None:
        self._code = [job.experiment.algorithm.maker, job.experiment.env_code()]
        self._before = Fingerprint(self._code)
        measures = Fingerprint([job.recording.measure, job.recording.track])
        self.imports_by_name = self._before.imports_by_name or measures.imports_by_name
        self.leaks: bool | None = None

    def check_for_leaks(self, repeats: Callable[[], bool]) -> None:
        """Call after a run. A changed global may be a mere log, so it leaks unless `repeats`."""
        if self.leaks is None:
            self.leaks = Fingerprint(self._code).digest != self._before.digest and not repeats()

    @contextlib.contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seed the shared generators for a run, or each worker's copies would draw alike."""
        with contextlib.ExitStack() as stack:
            stack.callback(seed_all(self._before.generators, seed, SHARED))
            yield


_STATES: WeakKeyDictionary[Context, dict[str, SharedState]] = WeakKeyDictionary()


def shared_state(job: Job) -> SharedState:
    experiment = job.experiment
    states = _STATES.setdefault(experiment.context, {})
    if experiment.algo not in states:
        states[experiment.algo] = SharedState(job)
    return states[experiment.algo]
