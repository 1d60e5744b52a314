"""Matrix products from BLAS, and sums and exponentials that vectorise. All are float32."""

import math

import numpy as np
from numba import types

from gym_rlsuite.jit import kernel_with

vector_kernel = kernel_with(forceinline=True, error_model="numpy", fastmath={"contract", "reassoc"})
"""A kernel that may sum in any order and divide by zero, as vector instructions do."""

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)

_CHAR, _SIZE, _DATA = types.int8, types.intp, types.voidptr
# Numba's own way into SciPy's BLAS, which `np.dot` takes too.
_GEMM = types.ExternalFunction(
    "numba_xxgemm",
    types.intc(*[_CHAR] * 3, *[_SIZE] * 3, _DATA, *[_DATA, _SIZE] * 2, _DATA, _DATA, _SIZE),
)
_GEMV = types.ExternalFunction(
    "numba_xxgemv", types.intc(*[_CHAR] * 2, *[_SIZE] * 2, _DATA, _DATA, _SIZE, *[_DATA] * 3)
)
_SINGLE, _PLAIN, _TRANSPOSED = b"snt"
_ALPHA, _BETA = np.ones(1, np.float32), np.zeros(1, np.float32)

_LARGEST_EXPONENT = np.float32(40)  # products of anything smaller would be slow denormals
_LOG2_E = np.float32(1 / math.log(2))
_TAYLOR = tuple(np.float32(math.log(2) ** k / math.factorial(k)) for k in range(7, 0, -1))
_CACHE_LINE = 64


def aligned_zeros(*shape: int) -> np.ndarray:
    """From the start of a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spacious = np.zeros(size + _CACHE_LINE // 4, np.float32)
    skipped = -spacious.ctypes.data % _CACHE_LINE // 4
    return spacious[skipped : skipped + size].reshape(shape)


@vector_kernel
def multiply(
    left: np.ndarray, flips_left: bool, right: np.ndarray, flips_right: bool, out: np.ndarray
) -> None:
    """out = left @ right, with either one transposed. All are C-contiguous."""
    (rows, columns), depth = out.shape, left.shape[0] if flips_left else left.shape[1]
    # BLAS counts by columns, so it is asked for the transposed product.
    if columns == 1 and not flips_left:  # a product of matrices would first pack the left one
        _GEMV(
            _SINGLE, _TRANSPOSED, depth, rows, _ALPHA.ctypes, left.ctypes, depth, right.ctypes,
            _BETA.ctypes, out.ctypes,
        )  # fmt: skip
        return
    flips = _TRANSPOSED if flips_right else _PLAIN, _TRANSPOSED if flips_left else _PLAIN
    _GEMM(
        _SINGLE, flips[0], flips[1], columns, rows, depth,
        _ALPHA.ctypes, right.ctypes, right.shape[1], left.ctypes, left.shape[1],
        _BETA.ctypes, out.ctypes, columns,
    )  # fmt: skip


@vector_kernel
def dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    result = ZERO
    for index in range(len(first)):
        result += first[index] * second[index]
    return result


@vector_kernel
def total(values: np.ndarray) -> np.float32:
    result = ZERO
    for index in range(len(values)):
        result += values[index]
    return result


@vector_kernel
def exp_parts(x: np.float32) -> tuple[np.float32, np.float32]:
    """A power of two and a rest, whose sum is exp(x). Beyond +-40, x counts as that."""
    x = _LARGEST_EXPONENT if x > _LARGEST_EXPONENT else x  # unlike `min`, this keeps a NaN
    x = -_LARGEST_EXPONENT if x < -_LARGEST_EXPONENT else x
    whole = np.rint(x * _LOG2_E)
    fraction, series = x * _LOG2_E - whole, ZERO
    for coefficient in _TAYLOR:
        series = (series + coefficient) * fraction
    exponent = np.int32(whole if whole == whole else ZERO)
    power = np.int32((exponent + np.int32(127)) << np.int32(23)).view(np.float32)
    return power, power * series


@vector_kernel
def exp(x: np.float32) -> np.float32:
    power, rest = exp_parts(x)
    return power + rest


@kernel_with(forceinline=True)
def expm1(x: np.float32) -> np.float32:
    power, rest = exp_parts(x)
    return (power - ONE) + rest


@vector_kernel
def reciprocal(x: np.float32) -> np.float32:
    return ONE / x
