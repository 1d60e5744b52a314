"""A joblib backend whose workers are forked, and so start at once with all already imported."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from joblib import ParallelBackendBase
from joblib.externals.loky import ProcessPoolExecutor


def can_fork() -> bool:
    """Another thread might hold a lock, which would then never be released in the child."""
    return sys.platform == "linux" and threading.active_count() == 1


class ForkBackend(ParallelBackendBase):
    """joblib's own forking backend hangs when a worker dies, and yields no result until the end."""

    supports_retrieve_callback = True

    def effective_n_jobs(self, n_jobs: int) -> int:
        return n_jobs

    def configure(self, n_jobs: int = 1, parallel: Any = None, **_: object) -> int:
        context = multiprocessing.get_context("fork")
        self.parallel = parallel
        self.pool = ProcessPoolExecutor(n_jobs, context=context, initializer=_follow_parent)
        return n_jobs

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Future:
        future = self.pool.submit(func)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future) -> Any:
        return out.result()

    def terminate(self) -> None:
        self.pool.shutdown(kill_workers=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it: an orphan would keep the folder locked."""

    def end_with(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with, args=[multiprocessing.parent_process()], daemon=True).start()
