"""A value of every type that a file can hold, and a way to compare them that minds types."""

import random
from collections import Counter, OrderedDict, defaultdict, deque
from functools import partial
from pathlib import Path

import numpy as np
import torch


def one_of_each():
    sparse = np.full((90, 90), 7.5)
    sparse[0, 0], sparse[3, 4] = -0.0, np.nan
    return {
        "plain": [None, True, 2**100, -0.0, float("nan"), "é", (1, [2]), 1 + 2j, range(9, 0, -2)],
        "bytes": [b"\0a\0", bytearray(b"b")],
        "sets": [{(1, 2), "a"}, frozenset([frozenset([3])])],
        "queues": [deque([1, 2], maxlen=2), deque()],
        "dicts": [Counter("aab"), OrderedDict(b=1, a=2), {(0, 1): {None: 2}}],
        "defaults": [
            defaultdict(None, a=1),
            defaultdict(list, a=[1]),
            defaultdict(lambda: 0.5),
            defaultdict(lambda: np.zeros(4)),
            defaultdict(lambda: defaultdict(int)),
            defaultdict(partial(np.full, 3, fill_value=2)),
        ],
        "scalars": [np.float32(0.1), np.uint64(2**63), np.True_, np.str_("a\0"), np.complex64(1j)],
        "arrays": [sparse, np.array(3), np.zeros((0, 2), ">i2"), np.array([(1, "a")], "i1,U2")],
        "numpy": [np.dtype("f4"), np.dtype([("a", "i1")]), np.datetime64("2020-01-02")],
        "torch": [torch.ones(2, requires_grad=True), torch.Size([2]), torch.device("cpu")],
        "path": Path("runs/mine"),
        "generators": [np.random.default_rng(1), np.random.RandomState(2), random.Random(3)],
        "long": {(n, -n): np.float32(n) for n in range(300)},
        "long rows": [[True, n / 3, 128, np.arange(2, dtype="i1")] for n in range(300)],
    }


def described(value):
    """Equal for two values only if their types and contents are."""
    match value:
        case defaultdict():
            parts = [list(value.items()), value.default_factory and value.default_factory()]
        case dict():
            parts = list(value.items())
        case deque():
            parts = [value.maxlen, *value]
        case list() | tuple():
            parts = value
        case set() | frozenset():
            return type(value), sorted(map(described, value), key=repr)
        case np.ndarray() | np.generic():
            return type(value), value.dtype, value.shape, value.tobytes()
        case torch.Tensor():
            parts = [value.requires_grad, value.detach().numpy()]
        case np.random.Generator():
            parts = [value.bit_generator.state]
        case np.random.RandomState():
            parts = [value.get_state()]
        case random.Random():
            parts = [value.getstate()]
        case _:
            return type(value), repr(value)
    return type(value), list(map(described, parts))
