"""Random numbers for kernels, drawn straight from a NumPy generator."""

import ctypes
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from gym_rlsuite.jit import kernel, kernel_methods


class _Addresses(NamedTuple):
    function: int
    state: int
    bits_function: int


@kernel_methods
class Stream(_Addresses):
    """The addresses of a generator's `next_double`, its state and its `next_uint32`.

    Passing a `Generator` to compiled code costs over 10 us; three integers cost nothing, and Python
    and kernels go on drawing from one sequence. `Stream.of` keeps the generator alive.
    """

    generator: np.random.Generator | np.random.RandomState

    @classmethod
    def of(cls, generator: np.random.Generator | np.random.RandomState) -> "Stream":
        interface = bit_generator_of(generator).ctypes
        function = ctypes.c_void_p.from_buffer(interface.next_double).value
        bits_function = ctypes.c_void_p.from_buffer(interface.next_uint32).value
        stream = cls(function or 0, interface.state_address, bits_function or 0)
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

    def integer(self, count: int) -> int:
        """The number that `generator.integers(count)` would give, for a count from 2 to 2**31."""
        while True:  # Lemire's method
            product = _next_uint32(self.bits_function, self.state) * count
            if product % 2**32 >= 2**32 % count:
                return product >> 32

    def normal(self) -> float:
        """A standard normal number, by the Box-Muller transform."""
        radius = math.sqrt(-2 * math.log(1 - self.uniform()))
        return radius * math.cos(2 * math.pi * self.uniform())


def bit_generator_of(generator: np.random.Generator | np.random.RandomState) -> Any:
    is_legacy = isinstance(generator, np.random.RandomState)
    return getattr(generator, "_bit_generator" if is_legacy else "bit_generator")


def stream_array(generators: Iterable[np.random.Generator]) -> np.ndarray:
    """Many streams as one array, for `stream_at`. The caller keeps the generators alive."""
    return np.array([Stream.of(generator) for generator in generators], dtype=np.int64)


@kernel
def stream_at(streams: np.ndarray, index: int) -> Stream:
    return Stream(streams[index, 0], streams[index, 1], streams[index, 2])


def _next_double(function: int, state: int) -> float:
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(int(function))(int(state))


def _next_uint32(function: int, state: int) -> int:
    return ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_void_p)(int(function))(int(state))


def _compile_as_call(caller: Callable[[int, int], float], result: types.Type) -> None:
    """In compiled code, let `caller` call the function at its first address on the second."""

    @intrinsic
    def call(_context, function, state):  # type: ignore[no-untyped-def]
        def generate(context, builder, _signature, args):  # type: ignore[no-untyped-def]
            prototype = ir.FunctionType(context.get_value_type(result), [ir.IntType(64)])
            return builder.call(builder.inttoptr(args[0], prototype.as_pointer()), [args[1]])

        return result(types.int64, types.int64), generate

    @overload(caller, jit_options={"forceinline": True})
    def compiled(function, state):  # type: ignore[no-untyped-def]
        return lambda function, state: call(function, state)


_compile_as_call(_next_double, types.float64)
_compile_as_call(_next_uint32, types.uint32)
