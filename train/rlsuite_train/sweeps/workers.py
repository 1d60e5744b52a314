"""Where the runs happen: in this process, its threads, other processes or a Dask cluster."""

import contextlib
import functools
import gc
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import joblib
import torch
from threadpoolctl import threadpool_limits

from rlsuite_agents.loops.copies import EnvCopy
from rlsuite_train.sweeps.plan import Job, Sweep
from rlsuite_train.sweeps.run import Failure, Result, attempt

Keep = Callable[[Result | Failure], None]

_MOST_THREADS = 4  # about a sixth of a short run holds the GIL
_CONNECT_SECONDS = 10
_ONE_NETWORK_AT_A_TIME = threading.Lock()


def run_all(
    sweep: Sweep, numbers: Iterable[int], jobs: int, scheduler: str | None, keep: Keep
) -> None:
    """Hand each run's outcome to `keep`, once, as it comes."""
    waiting = dict.fromkeys(numbers)

    def finish(outcome: Result | Failure) -> None:
        keep(outcome)
        del waiting[outcome.number]

    if scheduler is None and (jobs == 1 or len(waiting) == 1 or _suits_threads(sweep, jobs)):
        _run_here(sweep, list(waiting), jobs if _suits_threads(sweep, jobs) else 1, finish)
        return
    with _cluster(scheduler) if scheduler else joblib.parallel_config("loky", n_jobs=jobs):
        while waiting:
            # After a worker's death one run goes alone, so that a run which kills is found out.
            if _run_elsewhere(sweep, list(waiting), finish) and waiting:
                suspect = next(iter(waiting))
                if error := _run_elsewhere(sweep, [suspect], finish):
                    finish(Failure(suspect, f"Its worker died or could not run it: {error}"))


def _suits_threads(sweep: Sweep, jobs: int) -> bool:
    """Threads start at once, where a process takes seconds, but only compiled code gains."""
    families = {arm.experiment.algorithm.family for arm in sweep.arms}
    if jobs > _MOST_THREADS or "network" in families:
        return False
    try:
        copy = EnvCopy(sweep.job(0).experiment.make_training_env())
    except ValueError:
        return False
    return copy.twin.mdp is not None  # sampled scores are plain Python


def _run_here(sweep: Sweep, numbers: list[int], threads: int, finish: Keep) -> None:
    stop = threading.Event()
    calls = (joblib.delayed(_attempt_apart)(sweep.job(number), stop) for number in numbers)
    parallel = joblib.Parallel(threads, backend="threading", return_as="generator_unordered")
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(_single_threaded())
        stack.callback(stop.set)
        for outcome in parallel(calls):
            finish(outcome)


def _run_elsewhere(sweep: Sweep, numbers: list[int], finish: Keep) -> str | None:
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
                return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            finish(outcome)


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('A scheduler needs Dask: pip install "gym-rlsuite[cluster]"') from None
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
    return _attempt_apart(job, None)


def _attempt_apart(job: Job, stop: threading.Event | None) -> Result | Failure:
    if job.experiment.algorithm.family != "network":
        return attempt(job, stop)
    with _ONE_NETWORK_AT_A_TIME:  # SB3's own agents draw from global generators
        outcome = attempt(job, stop)
        gc.collect()  # a replay buffer is too large to leave lying
    return outcome
