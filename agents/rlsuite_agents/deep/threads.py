"""Small networks run faster on one thread than on many."""

import contextlib
import functools
from collections.abc import Iterator

import torch
from threadpoolctl import ThreadpoolController


@functools.cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


@contextlib.contextmanager
def one_torch_thread() -> Iterator[None]:
    """Unlike `torch.set_num_threads`, this binds only the calling thread."""
    torch.get_num_threads()  # a thread's first call sets its count, which would undo the limit
    with _openmp().limit(limits=1):
        yield
