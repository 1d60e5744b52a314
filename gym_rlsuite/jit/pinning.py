"""Handing a named tuple to compiled code once, instead of field by field at every call."""

from typing import Any, TypeVar

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    intrinsic,
    models,
    overload,
    register_model,
    typeof_impl,
    unbox,
)

Value = TypeVar("Value")


class Pinned(int):
    """The address of a named tuple's native form. It keeps that, and the tuple's arrays, alive."""

    value: Any
    memory: np.ndarray
    kind: Any


def unpin(value: Value) -> Value:
    """In compiled code, the named tuple that was pinned. In Python nothing is."""
    return value


class _PinnedType(types.Type):
    def __init__(self, inner: Any) -> None:
        self.inner = inner
        super().__init__(f"pinned({inner})")

    @property
    def key(self) -> Any:
        return self.inner


register_model(_PinnedType)(models.OpaqueModel)
typeof_impl.register(Pinned)(lambda pinned, _: _PinnedType(numba.typeof(pinned.value)))
unbox(_PinnedType)(lambda _, address, c: NativeValue(c.pyapi.long_as_voidptr(address)))


@intrinsic
def _load(_context, pinned):  # type: ignore[no-untyped-def]
    def generate(context, builder, signature, args):  # type: ignore[no-untyped-def]
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.bitcast(args[0], pointer))

    return pinned.inner(pinned), generate


# Not `inline="always"`: Numba then drops writes to the arrays, which it takes for unused.
@overload(unpin, jit_options={"forceinline": True})
def _compiled_unpin(value):  # type: ignore[no-untyped-def]
    return (lambda value: _load(value)) if isinstance(value, _PinnedType) else (lambda value: value)


@intrinsic
def store(_context, value, memory):  # type: ignore[no-untyped-def]
    """Write `value` into an array of 8-byte words, if it fits. Return the words that it takes."""

    def generate(context, builder, signature, args):  # type: ignore[no-untyped-def]
        words = cgutils.intp_t(context.get_abi_sizeof(args[0].type) // 8 + 1)
        array = context.make_array(signature.args[1])(context, builder, args[1])
        with builder.if_then(builder.icmp_signed("<=", words, array.nitems)):
            builder.store(args[0], builder.bitcast(array.data, args[0].type.as_pointer()))
        return words

    return types.intp(value, memory), generate
