"""Random numbers for kernels, drawn straight from a NumPy generator."""

import ctypes
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from gym_rlsuite.jit import kernel, kernel_methods


class _Addresses(NamedTuple):
    function: int
    state: int


@kernel_methods
class Stream(_Addresses):
    """The addresses of a generator's `next_double` and of its state.

    Passing a `Generator` to compiled code costs over 10 us; two integers cost nothing, and Python
    and kernels go on drawing from one sequence. `Stream.of` keeps the generator alive.
    """

    generator: np.random.Generator | np.random.RandomState

    @classmethod
    def of(cls, generator: np.random.Generator | np.random.RandomState) -> "Stream":
        interface = bit_generator_of(generator).ctypes
        function = ctypes.c_void_p.from_buffer(interface.next_double).value
        stream = cls(function or 0, interface.state_address)
        stream.generator = generator
        return stream

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream.of, (self.generator,)  # a copy draws from a copy of the generator

    def uniform(self) -> float:
        """The number that `generator.random()` would give."""
        return _next_double(self.function, self.state)

    def between(self, low: float, high: float) -> float:
        """The number that `generator.uniform(low, high)` would give."""
        return low + (high - low) * self.uniform()

    def below(self, count: int) -> int:
        """A uniform integer in [0, count)."""
        return int(self.uniform() * count)


def bit_generator_of(generator: np.random.Generator | np.random.RandomState) -> Any:
    is_legacy = isinstance(generator, np.random.RandomState)
    return getattr(generator, "_bit_generator" if is_legacy else "bit_generator")


def stream_array(generators: Iterable[np.random.Generator]) -> np.ndarray:
    """Many streams as one array, for `stream_at`. The caller keeps the generators alive."""
    return np.array([Stream.of(generator) for generator in generators], dtype=np.int64)


@kernel
def stream_at(streams: np.ndarray, index: int) -> Stream:
    return Stream(streams[index, 0], streams[index, 1])


def _next_double(function: int, state: int) -> float:
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(int(function))(int(state))


@intrinsic
def _call_address(_context, function, state):  # type: ignore[no-untyped-def]
    def generate(_context, builder, _signature, args):  # type: ignore[no-untyped-def]
        prototype = ir.FunctionType(ir.DoubleType(), [ir.IntType(64)])
        return builder.call(builder.inttoptr(args[0], prototype.as_pointer()), [args[1]])

    return types.float64(types.int64, types.int64), generate


@overload(_next_double, jit_options={"forceinline": True})
def _compiled_next_double(function, state):  # type: ignore[no-untyped-def]
    return lambda function, state: _call_address(function, state)
