"""Where the runs happen: in this process, in others beside it, or on a Dask cluster."""

import contextlib
import functools
import gc
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import joblib
import torch
from threadpoolctl import threadpool_limits

from rlsuite_train.sweeps.forking import ForkBackend, can_fork
from rlsuite_train.sweeps.inputs import Inputs
from rlsuite_train.sweeps.plan import Job, Sweep
from rlsuite_train.sweeps.run import Failure, Result, attempt

Keep = Callable[[Result | Failure], None]

_CONNECT_SECONDS = 10
_ONE_NETWORK_AT_A_TIME = threading.Lock()


def run_all(
    sweep: Sweep,
    numbers: Iterable[int],
    inputs: Inputs,
    jobs: int,
    scheduler: str | None,
    keep: Keep,
) -> None:
    """Hand each run's outcome to `keep`, once, as it comes."""
    # Seed by seed, so that a machine's changing load weighs on all agents' times alike.
    waiting = dict.fromkeys(sorted(numbers, key=lambda number: number % sweep.seeds))
    jobs = min(jobs, len(waiting))
    if scheduler is None and jobs == 1:
        _run_here(sweep, waiting, keep)
        return

    def finish(outcome: Result | Failure) -> None:
        keep(outcome)
        del waiting[outcome.number]

    with _cluster(scheduler) if scheduler else _processes(sweep, inputs, jobs):
        while waiting:
            # After a worker's death one run goes alone, so that a run which kills is found out.
            if _run_elsewhere(sweep, list(waiting), finish) and waiting:
                suspect = next(iter(waiting))
                if error := _run_elsewhere(sweep, [suspect], finish):
                    finish(Failure(suspect, f"Its worker died or could not run it: {error}"))


def _run_here(sweep: Sweep, numbers: Iterable[int], keep: Keep) -> None:
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(_single_threaded())
        for number in numbers:
            keep(_attempt_apart(sweep.job(number)))


def _run_elsewhere(sweep: Sweep, numbers: list[int], keep: Keep) -> str | None:
    """Returns what broke the workers, if anything did. A run's own errors are outcomes."""
    calls = (joblib.delayed(_attempt_in_worker)(sweep.job(number)) for number in numbers)
    outcomes = joblib.Parallel(batch_size=1, return_as="generator_unordered")(calls)
    with contextlib.closing(outcomes):
        while True:
            try:
                outcome = next(outcomes)
            except StopIteration:
                return None
            except Exception as error:
                return f"{type(error).__name__}: {error}".splitlines()[0]
            keep(outcome)


def _processes(sweep: Sweep, inputs: Inputs, jobs: int) -> Any:
    """A fork spares the seconds of importing torch, but a network may need CUDA, which bars it."""
    has_network = any(arm.experiment.algorithm.family == "network" for arm in sweep.arms)
    if can_fork() and not has_network:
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


def _attempt_in_worker(job: Job) -> Result | Failure:
    _prepare_worker()
    return _attempt_apart(job)


def _attempt_apart(job: Job) -> Result | Failure:
    if job.experiment.algorithm.family != "network":
        return attempt(job)
    with _ONE_NETWORK_AT_A_TIME:  # SB3's own agents draw from global generators
        outcome = attempt(job)
        gc.collect()  # a replay buffer is too large to leave lying
    return outcome
