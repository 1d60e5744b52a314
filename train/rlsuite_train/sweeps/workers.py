"""Where the runs happen: in this process, in others beside it, or on a Dask cluster."""

import contextlib
import functools
import gc
import itertools
import pickle
import secrets
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import cloudpickle
import joblib
import torch
from threadpoolctl import threadpool_limits

from rlsuite_train.sweeps.forking import ForkBackend, can_fork
from rlsuite_train.sweeps.inputs import Inputs
from rlsuite_train.sweeps.plan import Sweep
from rlsuite_train.sweeps.run import Failure, Result, attempt_all

Outcomes = list[Result | Failure]
Keep = Callable[[Outcomes], None]

_CONNECT_SECONDS = 10
_CLUSTER_JOBS = 64  # as a guess, since workers may join at any time
_BATCH_STEPS, _STEPS_AN_EPISODE, _LARGEST_BATCH = 1_000_000, 20, 500
_ONE_RUN_AT_A_TIME = threading.RLock()
_sweeps: dict[str, Sweep] = {}
"""By token. Forked workers inherit it, and others unpack a sweep into it once."""


def run_all(
    sweep: Sweep,
    numbers: Iterable[int],
    inputs: Inputs,
    jobs: int,
    scheduler: str | None,
    keep: Keep,
) -> None:
    """Hand each run's outcome to `keep`, once, as it comes."""
    waiting = dict.fromkeys(sorted(numbers))
    jobs = min(jobs, len(waiting))
    batches = _batches(sweep, waiting, _CLUSTER_JOBS if scheduler else jobs)
    if scheduler is None and jobs == 1:
        with contextlib.ExitStack() as stack:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            stack.enter_context(_single_threaded())
            for batch in batches:
                keep(_attempt_batch(sweep, batch))
        return

    def finish(outcomes: Outcomes) -> None:
        keep(outcomes)
        for outcome in outcomes:
            del waiting[outcome.number]

    forks = scheduler is None and can_fork() and not _may_use_cuda(sweep)
    parcel = secrets.token_hex(), b"" if forks else _packed(sweep)
    with contextlib.ExitStack() as stack:
        _sweeps[parcel[0]] = sweep
        stack.callback(_sweeps.pop, parcel[0], None)
        stack.enter_context(_cluster(scheduler) if scheduler else _processes(inputs, jobs, forks))
        while waiting:
            # After a worker's death one run goes alone, so that a run which kills is found out.
            if _run_elsewhere(parcel, batches, finish) and waiting:
                suspect = next(iter(waiting))
                if error := _run_elsewhere(parcel, [[suspect]], finish):
                    finish([Failure(suspect, f"Its worker died or could not run it: {error}")])
            batches = [[number] for number in waiting]


def _batches(sweep: Sweep, numbers: Collection[int], jobs: int) -> list[list[int]]:
    """Short runs of an arm go together, since sending and storing each would cost more than it."""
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


def _run_elsewhere(parcel: tuple[str, bytes], batches: list[list[int]], keep: Keep) -> str | None:
    """Returns what broke the workers, if anything did. A run's own errors are outcomes."""
    calls = (joblib.delayed(_attempt_in_worker)(*parcel, batch) for batch in batches)
    outcomes = joblib.Parallel(batch_size=1, return_as="generator_unordered")(calls)
    with contextlib.closing(outcomes):
        while True:
            try:
                finished = next(outcomes)
            except StopIteration:
                return None
            except Exception as error:
                return f"{type(error).__name__}: {error}".splitlines()[0]
            keep(finished)


def _packed(sweep: Sweep) -> bytes:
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


def _processes(inputs: Inputs, jobs: int, forks: bool) -> Any:
    """A fork spares the seconds of importing torch, but CUDA bars it."""
    if forks:
        return joblib.parallel_config(ForkBackend(), n_jobs=jobs)
    # Loky keeps its workers, and the modules that they imported, until these arguments change.
    code = inputs.facts if inputs.has_foreign_code else None
    return joblib.parallel_config("loky", n_jobs=jobs, initializer=str, initargs=(code,))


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


def _single_threaded() -> Any:
    """A sum's rounding depends on how many threads share it, and results must not."""
    torch.set_num_threads(1)
    return threadpool_limits(1)


_prepare_worker = functools.cache(_single_threaded)


def _attempt_in_worker(token: str, packed: bytes, batch: list[int]) -> Outcomes:
    _prepare_worker()
    if (sweep := _sweeps.get(token)) is None:
        _sweeps.clear()
        sweep = _sweeps[token] = pickle.loads(packed)
    return _attempt_batch(sweep, batch)


def _attempt_batch(sweep: Sweep, batch: list[int]) -> Outcomes:
    jobs = [sweep.job(number) for number in batch]
    with _ONE_RUN_AT_A_TIME:  # SB3's own agents, and users' code, draw from global generators
        outcomes = list(attempt_all(jobs))
        if jobs[0].experiment.algorithm.has_network:
            gc.collect()  # a replay buffer is too large to leave lying
    return outcomes
