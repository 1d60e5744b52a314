"""A Python object as compiled code sees it: attributes that it may read and assign, and methods."""

import hashlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils, ir, ir_utils
from numba.core.errors import TypingError
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, models, register_model, typeof_impl, unbox

from gym_rlsuite.jit import pin
from gym_rlsuite.jit.extensions import dispatch_by_class
from gym_rlsuite.jit.sources import bytecode_of

NEEDS_FLOAT = "is an integer, but is assigned a float"
_NUMBERS = {bool: types.boolean, int: types.int64, float: types.float64}
_CODE: dict[str, Any] = {}  # by a type's name, so that Numba's cache need store no function


class Struct(int):
    """The address of `words`, which holds each number, and the address of each other value.

    :param values: numbers, texts, None, functions, arrays, and tuples of numbers and arrays.
    :param methods: functions that take the struct first. They and those in `values` are kernels.
    :param rebound: the arrays that are assigned to, which overwrites their memory.
    """

    words: np.ndarray
    functions: dict[str, Callable[..., Any]]
    values: dict[str, Any]
    rebound: tuple[str, ...]
    kind: Any
    _methods: dict[str, Callable[..., Any]]

    def __new__(
        cls,
        values: dict[str, Any],
        methods: dict[str, Callable[..., Any]],
        rebound: Iterable[str] = (),
    ) -> "Struct":
        words = np.zeros(len(values), np.int64)
        self = super().__new__(cls, words.ctypes.data)
        self.words, self.values, self._methods = words, dict(values), methods
        self.functions = methods | {k: v for k, v in values.items() if inspect.isfunction(v)}
        self.rebound = tuple(sorted(rebound))
        kinds: list[Any] = []
        for name, value in values.items():
            if type(value) in _NUMBERS:
                self.cell(name)[0] = value
            elif isinstance(value, np.ndarray | tuple):
                self.values[name] = pinned = pin((value,))
                words[len(kinds)] = pinned
            is_constant = value is None or isinstance(value, str) or inspect.isfunction(value)
            kinds.append(value if is_constant else getattr(self.values[name], "kind", type(value)))
        self.kind = tuple(values), tuple(kinds), tuple(methods.items()), self.rebound
        return self

    def cell(self, name: str) -> np.ndarray:
        """A vector that is the very memory of a number, or of a tuple of integers."""
        value, index = self.values[name], list(self.values).index(name)
        if type(value) not in _NUMBERS:
            return value.memory[: len(value.value[0])]
        return self.words[index : index + 1].view(float if type(value) is float else np.int64)

    def numba_type(self) -> "StructType":
        fields = {name: _field_type(value) for name, value in self.values.items()}
        code = [(name, bytecode_of(each)) for name, each in self.functions.items()]
        summary = repr([fields, code, self.rebound])
        name = f"object({hashlib.sha256(summary.encode()).hexdigest()[:12]})"
        _CODE[name] = type("Methods", (), self._methods), self.functions
        for method in self._methods:
            dispatch_by_class(method, StructType)
        return StructType(name, fields, self.rebound)


def can_hold(value: object) -> bool:
    """Whether a `Struct` takes the value as it is."""
    if type(value) is np.ndarray:
        return value.dtype.kind in "biuf" and value.dtype != np.float16 and value.flags.c_contiguous
    if isinstance(value, tuple):
        return all(
            type(each) not in (str, type(None)) and not callable(each) and can_hold(each)
            for each in value
        )
    if type(value) is int:
        return abs(value) < 2**63
    return type(value) in (bool, float, str, type(None)) or inspect.isfunction(value)


def _field_type(value: Any) -> Any:
    if hasattr(value, "memory"):
        return numba.typeof(value.value[0])
    if isinstance(value, str):
        return types.literal(value)
    return None if inspect.isfunction(value) else numba.typeof(value)


class StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any], rebound: tuple[str, ...]) -> None:
        self.fields, self.rebound = fields, rebound
        super().__init__(name)

    @property
    def instance_class(self) -> type:
        return _CODE[self.name][0]

    def check_assignment(self, statement: ir.SetAttr, value: object, function: object) -> None:
        """Numba would cut a float to an integer, and we copy an array that Python would share."""
        field, name = self.fields[statement.attr], statement.attr
        if isinstance(field, types.Array):
            source = ir_utils.guard(ir_utils.get_definition, function, statement.value)
            is_new = getattr(source, "op", None) in ("call", "binop", "inplace_binop", "unary")
            fault = None if is_new else "is made another name for an existing array"
        elif field == types.int64 and isinstance(value, types.Float):
            fault = NEEDS_FLOAT
        else:
            fits = isinstance(value, types.Boolean if field == types.boolean else types.Number)
            fault = (
                None if fits and field in _NUMBERS.values() else "is assigned another kind of value"
            )
        if fault:
            raise TypingError(f"self.{name} {fault}", statement.loc)


register_model(StructType)(models.OpaqueModel)
typeof_impl.register(Struct)(lambda struct, _: struct.numba_type())
unbox(StructType)(lambda _, address, c: NativeValue(c.pyapi.long_as_voidptr(address)))


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        if name in struct.fields and struct.fields[name] is None:
            return self.context.resolve_value_type(_CODE[struct.name][1][name])
        return struct.fields.get(name)


def _word(builder: Any, struct: StructType, address: Any, name: str) -> Any:
    words = builder.bitcast(address, cgutils.intp_t.as_pointer())
    return cgutils.gep_inbounds(builder, words, list(struct.fields).index(name))


@lower_getattr_generic(StructType)
def _get(context, builder, struct, address, name):  # type: ignore[no-untyped-def]
    field = struct.fields[name]
    if field is None or field == types.none or isinstance(field, types.Literal):
        return context.get_dummy_value()
    word = _word(builder, struct, address, name)
    if field == types.boolean:
        return cgutils.as_bool_bit(builder, builder.load(word))
    pointer = context.get_value_type(field).as_pointer()
    if field in _NUMBERS.values():
        return builder.load(builder.bitcast(word, pointer))
    return builder.load(builder.inttoptr(builder.load(word), pointer))


@lower_setattr_generic(StructType)
def _set(context, builder, signature, args, name):  # type: ignore[no-untyped-def]
    (struct, field), (address, value) = signature.args, args
    if not isinstance(field, types.Array):
        value = builder.zext(value, cgutils.intp_t) if field == types.boolean else value
        word = _word(builder, struct, address, name)
        builder.store(value, builder.bitcast(word, value.type.as_pointer()))
        return
    arrays = _get(context, builder, struct, address, name), value
    old, new = (context.make_array(field)(context, builder, each) for each in arrays)
    for sizes in zip(*(cgutils.unpack_tuple(builder, x.shape) for x in (old, new)), strict=True):
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", *sizes)):
            context.call_conv.return_user_exc(builder, ValueError, ())
    cgutils.raw_memmove(builder, old.data, new.data, old.nitems, old.itemsize)
