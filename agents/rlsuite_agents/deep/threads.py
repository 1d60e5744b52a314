"""Small networks run faster on one thread than on many."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import ClassVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
import torch
from stable_baselines3.dqn.policies import DQNPolicy
from threadpoolctl import ThreadpoolController

_WORK_FOR_THREADS = 4e6


def work_of(policy: DQNPolicy, batch_size: int) -> int:
    """Weights times samples: what one update costs."""
    return batch_size * sum(weights.numel() for weights in policy.q_net.parameters())


@functools.cache
def _pools(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


class _BlasLimit:
    """BLAS has one thread count for the process, so the last run to end puts the usual one back."""

    lock, usual = threading.Lock(), contextlib.ExitStack()
    n_runs: ClassVar[int] = 0

    @classmethod
    @contextlib.contextmanager
    def at(cls, count: int) -> Iterator[None]:
        with cls.lock:
            cls.usual.enter_context(_pools("blas").limit(limits=count))
            cls.n_runs += 1
        try:
            yield
        finally:
            with cls.lock:
                cls.n_runs -= 1
                if not cls.n_runs:
                    cls.usual.close()


@contextlib.contextmanager
def threads_for(work: int) -> Iterator[None]:
    """Torch and BLAS get one thread for little work, and else torch's count.

    Unlike `torch.set_num_threads`, this binds torch only in the calling thread.
    """
    # A thread's first call sets its count, which would undo a limit.
    count = torch.get_num_threads()
    with contextlib.ExitStack() as limits:
        if work < _WORK_FOR_THREADS:
            count = 1
            limits.enter_context(_pools("openmp").limit(limits=1))
        limits.enter_context(_BlasLimit.at(count))
        yield
