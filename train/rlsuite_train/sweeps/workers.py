"""Where the runs happen: in this process, in worker processes, or on a Dask cluster."""

import contextlib
import functools
import gc
import itertools
import os
import pickle
import secrets
import sys
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cloudpickle
import joblib
import torch
from threadpoolctl import threadpool_limits

from rlsuite_train.data_files import conflicting_files
from rlsuite_train.fingerprint import is_installed
from rlsuite_train.sweeps.forking import ForkBackend, can_fork
from rlsuite_train.sweeps.inputs import worker_facts
from rlsuite_train.sweeps.plan import Sweep
from rlsuite_train.sweeps.run import Failure, Result, attempt_all

Outcomes = list[Result | Failure]
Keep = Callable[[Outcomes], None]

_CONNECT_SECONDS = 10
_CLUSTER_JOBS = 64  # as a guess, since workers may join at any time
_BATCH_STEPS, _STEPS_AN_EPISODE, _LARGEST_BATCH = 1_000_000, 20, 500
_ONE_RUN_AT_A_TIME = threading.RLock()  # SB3's agents, and users' code, draw from global generators
_sweeps: dict[str, Sweep] = {}
"""By token. Forked workers inherit it, and others unpickle a sweep into it once."""


class _SentSweep(NamedTuple):
    token: str
    pickled: bytes = b""
    facts: dict[str, str] | None = None  # from `worker_facts`


class _WorkerDiffers(Exception):
    """A worker would not run the code or read the data that the sweep was planned with."""


def run_all(
    sweep: Sweep, numbers: Iterable[int], jobs: int, scheduler: str | None, keep: Keep
) -> None:
    """Hand each run's outcome to `keep`, once, as it comes."""
    waiting = dict.fromkeys(sorted(numbers))
    jobs = _CLUSTER_JOBS if scheduler else min(jobs, len(waiting))
    checked: set[tuple[str, str]] = set()

    def finish(outcomes: Outcomes) -> None:
        if scheduler:
            read = {
                each for done in outcomes if isinstance(done, Result) for each in done.files.items()
            }
            if differing := conflicting_files(dict(read - checked)):
                raise _WorkerDiffers(f"{differing[0]} is different")
            checked.update(read)
        keep(outcomes)
        for outcome in outcomes:
            del waiting[outcome.number]

    try:
        if jobs > 1:
            _run_on_workers(sweep, waiting, jobs, scheduler, finish)
    except _WorkerDiffers as error:
        if scheduler:
            raise ValueError(
                f"On the cluster's workers, {error}. Give them your files and variables, and "
                "reload any module that you edited or changed after importing it"
            ) from None
        print(
            f"Doing one run at a time: in another process, {error}. Was a module edited or changed "
            "after it was imported?",
            file=sys.stderr,
        )
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(_single_threaded())
        for batch in _batches(sweep, waiting, 1):
            finish(_attempt_batch(sweep, batch))


def _run_on_workers(
    sweep: Sweep, waiting: Collection[int], jobs: int, scheduler: str | None, finish: Keep
) -> None:
    """Go on until `finish` has emptied `waiting`."""
    forks = scheduler is None and can_fork() and not _may_use_cuda(sweep)
    sent, batches = _SentSweep(secrets.token_hex()), _batches(sweep, waiting, jobs)
    if not forks:
        sent = sent._replace(facts=worker_facts(sweep), pickled=_pickled(sweep))
    with contextlib.ExitStack() as stack:
        _sweeps[sent.token] = sweep
        stack.callback(_sweeps.pop, sent.token, None)
        stack.enter_context(_cluster(scheduler) if scheduler else _processes(jobs, forks))
        while waiting:
            # After a worker's death one run goes alone, so that a run which kills is found out.
            if _send(sent, batches, finish) and waiting:
                suspect = next(iter(waiting))
                if error := _send(sent, [[suspect]], finish):
                    finish([Failure(suspect, f"Its worker died or could not run it: {error}")])
            batches = [[number] for number in waiting]


def _batches(sweep: Sweep, numbers: Collection[int], jobs: int) -> list[list[int]]:
    """Group an arm's short runs, since sending and storing one costs more than running it."""
    batches, share = [], -(-len(numbers) // (4 * jobs))
    for index, group in itertools.groupby(numbers, lambda number: number // sweep.seeds):
        arm, runs = sweep.arms[index], list(group)
        steps = (arm.experiment.episodes or 0) * _STEPS_AN_EPISODE or arm.experiment.steps
        size = max(min(_BATCH_STEPS // steps, _LARGEST_BATCH, share), 1)
        if arm.experiment.algorithm.has_network or not arm.experiment.algorithm.is_ours:
            size = 1
        batches += [runs[first : first + size] for first in range(0, len(runs), size)]
    # Seed by seed, so that a machine's changing load weighs on all agents' times alike.
    return sorted(batches, key=lambda batch: batch[0] % sweep.seeds)


def _send(sent: _SentSweep, batches: list[list[int]], keep: Keep) -> str | None:
    """Run batches on the workers. Returns the error if a worker died; runs' errors go to `keep`."""
    calls = (joblib.delayed(_attempt_in_worker)(sent, batch) for batch in batches)
    outcomes = joblib.Parallel(batch_size=1, return_as="generator_unordered")(calls)
    with contextlib.closing(outcomes):
        while True:
            try:
                finished = next(outcomes)
            except StopIteration:
                return None
            except _WorkerDiffers:
                raise
            except Exception as error:
                return f"{type(error).__name__}: {error}".splitlines()[0]
            keep(finished)


def _pickled(sweep: Sweep) -> bytes:
    """Classes and functions of a notebook or script travel with their code."""
    try:
        return cloudpickle.dumps(sweep)
    except Exception as error:
        raise ValueError(
            f"Your env, agent or measure cannot be sent to another process: {error}. Make that "
            "object inside the function that needs it, or use jobs=1"
        ) from error


def _may_use_cuda(sweep: Sweep) -> bool:
    has_network = any(arm.experiment.algorithm.has_network for arm in sweep.arms)
    return has_network or torch.cuda.is_initialized()


def _processes(jobs: int, forks: bool) -> joblib.parallel_config:
    """A fork spares the seconds of importing torch, but CUDA bars it."""
    if forks:
        return joblib.parallel_config(ForkBackend(), n_jobs=jobs)
    # Loky keeps its workers from call to call, until these arguments change.
    inherited = Path.cwd(), list(sys.path), dict(os.environ)
    return joblib.parallel_config("loky", n_jobs=jobs, initializer=str, initargs=(inherited,))


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise ValueError('A scheduler needs Dask: pip install "gym-rlsuite[cluster]"') from None
    get_address_host_port(address)  # a client that meets a malformed address hangs at exit
    with Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        client.wait_for_workers(1)
        with joblib.parallel_config("dask", client=client, n_jobs=-1):
            yield


def _single_threaded() -> threadpool_limits:
    """Use one thread, since a sum's rounding depends on how many share it."""
    torch.set_num_threads(1)
    return threadpool_limits(1)


@functools.cache
def _start_worker() -> set[str]:
    """Returns the names of the modules that it had before any sweep."""
    _single_threaded()
    return set(sys.modules)


def _attempt_in_worker(sent: _SentSweep, batch: list[int]) -> Outcomes:
    with _ONE_RUN_AT_A_TIME:
        first_modules = _start_worker()
        if sent.token not in _sweeps:
            _sweeps.clear()
            for name in sys.modules.keys() - first_modules:  # they may have been edited since
                file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
                if str(file).endswith(".py") and not is_installed(name):
                    del sys.modules[name]
            _sweeps[sent.token] = _unpickled(sent)
        return _attempt_batch(_sweeps[sent.token], batch)


def _unpickled(sent: _SentSweep) -> Sweep:
    try:
        with warnings.catch_warnings(action="ignore"):  # of an id that is registered again
            facts = worker_facts(sweep := pickle.loads(sent.pickled))
    except Exception as error:
        raise _WorkerDiffers(f"your code cannot be loaded ({error})") from error
    for name, expected in (sent.facts or {}).items():
        if facts.get(name, expected) != expected:
            raise _WorkerDiffers(f"{name} is different")
    return sweep


def _attempt_batch(sweep: Sweep, batch: list[int]) -> Outcomes:
    jobs = [sweep.job(number) for number in batch]
    with _ONE_RUN_AT_A_TIME:
        outcomes = list(attempt_all(jobs))
        if jobs[0].experiment.algorithm.has_network:
            gc.collect()  # a replay buffer is too large to leave lying
    return outcomes
