"""Matrix products for small layers, sixteen samples at a time.

A *tile* is a float32 array of (units, LANES): one row per unit, one column per sample. A row fits
the processor's vector registers, and these loops keep their sums there. At such sizes a call of
BLAS spends as long packing its operands as multiplying them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from gym_rlsuite.jit import kernel_with

LANES = 16

loop_kernel = kernel_with(forceinline=False, error_model="numpy")
"""For long loops: compiled once rather than at each call, and free to vectorise divisions."""


@loop_kernel
def multiply(
    matrix: np.ndarray, row_step: int, column_step: int, tile: np.ndarray, out: np.ndarray
) -> None:
    """out = M @ tile, where M[row, column] is matrix[row * row_step + column * column_step]."""
    last = len(out) - 1
    for row0 in range(0, len(out), 4):
        # Past the end, the last row is simply worked out again.
        row1, row2, row3 = min(row0 + 1, last), min(row0 + 2, last), min(row0 + 3, last)
        sum0 = sum1 = sum2 = sum3 = _zeros()
        for column in range(len(tile)):
            inputs, at = _load(tile, column), column * column_step
            sum0 = _add_product(sum0, _repeat(matrix, row0 * row_step + at), inputs)
            sum1 = _add_product(sum1, _repeat(matrix, row1 * row_step + at), inputs)
            sum2 = _add_product(sum2, _repeat(matrix, row2 * row_step + at), inputs)
            sum3 = _add_product(sum3, _repeat(matrix, row3 * row_step + at), inputs)
        _store(out, row0, sum0)
        _store(out, row1, sum1)
        _store(out, row2, sum2)
        _store(out, row3, sum3)


@loop_kernel
def correlate(left: np.ndarray, right: np.ndarray, rows: Any, columns: Any, out: Any) -> None:
    """out[row, column] = the sum over all samples of left[row] * right[column].

    `left` and `right` are stacks of tiles, `rows` and `columns` ranges of their units, as
    (first, count), and `out` is flat.
    """
    (top, n_rows), (side, n_columns), n_units = rows, columns, left.shape[1]
    for row0 in range(0, n_rows, 2):
        row1 = min(row0 + 1, n_rows - 1)
        out0, out1 = out[row0 * n_columns :], out[row1 * n_columns :]
        for column0 in range(0, n_columns, 2):
            column1 = min(column0 + 1, n_columns - 1)
            sum00 = sum01 = sum10 = sum11 = _zeros()
            for tile in range(len(left)):
                above, beside = tile * n_units + top, tile * n_units + side
                left0, left1 = _load(left, above + row0), _load(left, above + row1)
                right0, right1 = _load(right, beside + column0), _load(right, beside + column1)
                sum00, sum01 = (
                    _add_product(sum00, left0, right0),
                    _add_product(sum01, left0, right1),
                )
                sum10, sum11 = (
                    _add_product(sum10, left1, right0),
                    _add_product(sum11, left1, right1),
                )
            totals = _totals(sum00, sum01, sum10, sum11)
            out0[column0], out0[column1], out1[column0], out1[column1] = totals


@loop_kernel
def add_biases(biases: np.ndarray, floor: np.ndarray, tile: np.ndarray) -> None:
    """tile = max(tile + biases, floor[0]). A NaN stays one."""
    for row in range(len(tile)):
        shifted = _add(_load(tile, row), _repeat(biases, row))
        _store(tile, row, _if_below(shifted, _repeat(floor, 0), _repeat(floor, 0), shifted))


@loop_kernel
def pass_where_active(activations: np.ndarray, deltas: np.ndarray) -> None:
    """Back through a ReLU."""
    for row in range(len(deltas)):
        zeros = _zeros()
        _store(deltas, row, _if_below(zeros, _load(activations, row), _load(deltas, row), zeros))


@loop_kernel
def sum_samples(tiles: np.ndarray, first: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        total = _zeros()
        for tile in range(len(tiles)):
            total = _add(total, _load(tiles, tile * tiles.shape[1] + first + row))
        out[row] = _totals(total, total, total, total)[0]


@loop_kernel
def sum_squares(numbers: np.ndarray) -> float:
    """Of a vector whose length is a multiple of LANES."""
    total = _zeros()
    for row in range(len(numbers) // LANES):
        total = _add_product(total, _load(numbers, row), _load(numbers, row))
    return _totals(total, total, total, total)[0]


# A row of a tile as one LLVM vector. Every sum has a fixed order, so the bits do not depend on
# where a kernel is inlined. These stay in this file, whose text is part of the cache's key.

_VECTOR, _INDEX = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any, element: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, element.as_pointer()), [args[1]])


def _pick(builder: Any, first: Any, second: Any, places: Any) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(places)), list(places))
    return builder.shuffle_vector(first, second, mask)


@intrinsic
def _zeros(_: Any) -> Any:
    return _lanes(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def _load(_: Any, tiles: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _VECTOR), align=4)

    return _lanes(tiles, types.intp), generate


@intrinsic
def _store(_: Any, tiles: Any, row: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, _VECTOR), align=4)

    return types.void(tiles, types.intp, _lanes), generate


@intrinsic
def _repeat(_: Any, numbers: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = builder.load(_address(context, builder, signature, args, ir.FloatType()))
        first = builder.insert_element(ir.Constant(_VECTOR, None), number, _INDEX(0))
        return _pick(builder, first, first, [0] * LANES)

    return _lanes(numbers, types.intp), generate


@intrinsic
def _add(_: Any, first: Any, second: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda _, builder, __, args: builder.fadd(*args)


@intrinsic
def _add_product(_: Any, total: Any, first: Any, second: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        prototype, name = ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
        function = cgutils.get_or_insert_function(builder.module, prototype, name)
        return builder.call(function, [args[1], args[2], args[0]])

    return _lanes(_lanes, _lanes, _lanes), generate


@intrinsic
def _if_below(_: Any, value: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return _lanes(_lanes, _lanes, _lanes, _lanes), generate


@intrinsic
def _totals(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """The sum of each vector's lanes. Four together share most of the shuffling."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def folded(vector: Any) -> Any:
            half = vector.type.count // 2
            low, high = (_pick(builder, vector, vector, range(at, at + half)) for at in (0, half))
            return builder.fadd(low, high)

        def paired(left: Any, right: Any) -> Any:
            evens, odds = [0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15]
            return builder.fadd(*(_pick(builder, left, right, each) for each in (evens, odds)))

        a, b, c, d = map(folded, args)
        sums = folded(paired(paired(a, b), paired(c, d)))
        parts = [builder.extract_element(sums, _INDEX(index)) for index in range(4)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(types.float32, 4)(_lanes, _lanes, _lanes, _lanes), generate
