"""Refusing a user's plain code that Numba would compile, but to another effect than Python's."""

import builtins
import operator
import random
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core import ir, ir_utils
from numba.core.errors import TypingError
from numba.core.utils import INPLACE_BINOPS_TO_OPERATORS

from gym_rlsuite.jit import kernel_with
from gym_rlsuite.jit.errors import CompileError
from gym_rlsuite.jit.sources import instructions_of

_UNBOUNDED = (operator.pow, operator.ipow, operator.lshift, operator.ilshift)
_RESIZING = ("append", "concatenate", "delete", "hstack", "vstack", "resize", "unique")
_VIEWING = ("reshape", "ravel", "view", "transpose")
_PYTHON_NUMBERS = ("item", "shape", "size", "pi", "e")


def check_bytecode(function: Any) -> None:
    code = function.__code__
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    known = vars(builtins) | function.__globals__
    known |= {name: cell.cell_contents for name, cell in cells}
    value: Any = None
    for each in instructions_of(code):
        if each.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            value = known.get(each.argval)
        elif each.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
            value = getattr(value, each.argval, None)
        else:
            value = None
        cause = _why_not_used(value)
        if each.opname == "STORE_DEREF" and each.argval in code.co_freevars:
            cause = f"it assigns to the nonlocal {each.argval}"
        elif each.opname == "PUSH_EXC_INFO":  # compiled arithmetic raises nothing to catch
            cause = "it handles exceptions"
        if cause:
            line = each.positions and each.positions.lineno
            raise CompileError(cause, code.co_filename, line or code.co_firstlineno)


def _why_not_used(value: object) -> str | None:
    if value is print:
        return "it prints"
    if value is getattr or value is hasattr:  # compiled code has only those named after a dot
        return f"it looks for an attribute with {value.__name__}"
    is_draw = isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState)
    is_random = is_draw or value is random or value is np.random
    return "it draws from a global generator" if is_random else None


def check_types(function: Any, kinds: Mapping[str, Any]) -> None:
    """:param function: in Numba's intermediate form.
    :param kinds: the types of its variables.
    """
    for block in function.blocks.values():
        for each in block.body:
            cause = None
            if isinstance(each, ir.SetAttr) and _callee(function, each.value, kinds) in _RESIZING:
                cause = f"self.{each.attr} may change its shape"
            elif isinstance(each, ir.Assign) and _may_not_fit(each.value, kinds):
                cause = "a power of integers may fit no 64-bit integer; make its base a float"
            elif isinstance(each, ir.Assign) and _is_given_output(each.value, kinds):
                cause = "a NumPy function is given an array to write to; assign its result instead"
            elif isinstance(each, ir.Assign) and not each.target.is_temp:
                name = _rebound_behind(function, each.value, kinds)
                if name and isinstance(kinds[each.target.name], types.Array):
                    cause = f"a variable shares self.{name}, which is also assigned a new array"
            if cause:
                raise TypingError(cause, each.loc)
    raise_on_zero_division(function, kinds)
    copy_before_overwriting(function, kinds)


def copy_before_overwriting(function: Any, kinds: Mapping[str, Any]) -> None:
    """In `q += q[::-1]`, NumPy reads all before it writes, and Numba does not."""
    for block in function.blocks.values():
        for value in block.find_exprs("inplace_binop"):
            operands = kinds[value.lhs.name], kinds[value.rhs.name]
            source = value.rhs.is_temp and _definition(function, value.rhs)
            is_fresh = getattr(source, "op", None) in ("binop", "unary")
            if all(isinstance(each, types.Array) for each in operands) and not is_fresh:
                value.fn = _FROM_A_COPY[value.fn]


def _from_a_copy(operation: Any) -> Any:
    return kernel_with(_nrt=True)(lambda target, source: operation(target, source.copy()))


_FROM_A_COPY = {each: _from_a_copy(each) for each in INPLACE_BINOPS_TO_OPERATORS.values()}


def raise_on_zero_division(function: Any, kinds: Mapping[str, Any]) -> None:
    """Python raises where NumPy gives infinity, and Numba has one type for the numbers of both.

    So a division raises unless this very function took one of its operands from NumPy.
    """
    blocks = function.blocks.values()
    assignments = [each for block in blocks for each in block.find_insts(ir.Assign)]
    numpys = {name for name, kind in kinds.items() if _is_numpys(kind)}
    while more := {
        each.target.name
        for each in assignments
        if each.target.name not in numpys
        and any(part.name in numpys for part in each.list_vars())
        and not _gives_python_number(each.value, kinds)
    }:
        numpys |= more
    for each in assignments:
        value, kind = each.value, getattr(each.value, "op", None)
        if kind in ("binop", "inplace_binop") and each.target.name not in numpys:
            operation = value.fn if kind == "binop" else value.immutable_fn
            if operation in _RAISING:
                value.op, value.fn = "binop", _RAISING[operation]


def _raising(division: Any) -> Any:
    return kernel_with(error_model="python")(lambda first, second: division(first, second))


_RAISING = {each: _raising(each) for each in (operator.truediv, operator.floordiv, operator.mod)}


def _is_numpys(kind: Any) -> bool:
    return isinstance(kind, types.Array) or getattr(kind, "pymod", None) is np


def _gives_python_number(value: Any, kinds: Mapping[str, Any]) -> bool:
    if getattr(value, "op", None) == "call":
        callee = getattr(kinds[value.func.name], "typing_key", None)
        return callee in (int, float, len) or getattr(callee, "__module__", None) == "math"
    return getattr(value, "op", None) == "getattr" and value.attr in _PYTHON_NUMBERS


def _may_not_fit(value: Any, kinds: Mapping[str, Any]) -> bool:
    """To Numba, both 2 ** -1 and 2 ** 64 are 0."""
    if getattr(value, "op", None) not in ("binop", "inplace_binop") or value.fn not in _UNBOUNDED:
        return False
    base, exponent = kinds[value.lhs.name], kinds[value.rhs.name]
    are_integers = isinstance(base, types.Integer) and isinstance(exponent, types.Integer)
    return are_integers and getattr(exponent, "literal_value", None) not in (0, 1, 2)


def _is_given_output(value: Any, kinds: Mapping[str, Any]) -> bool:
    """An output might overlap the inputs, as in `copy_before_overwriting`."""
    is_call = getattr(value, "op", None) == "call"
    callee = is_call and getattr(kinds[value.func.name], "typing_key", None)
    return isinstance(callee, np.ufunc) and len(value.args) > callee.nin


def _definition(function: object, value: object) -> Any:
    is_variable = isinstance(value, ir.Var)
    return ir_utils.guard(ir_utils.get_definition, function, value) if is_variable else value


def _callee(function: object, value: object, kinds: Mapping[str, Any]) -> str | None:
    call = _definition(function, value)
    if getattr(call, "op", None) != "call":
        return None
    return getattr(getattr(kinds[call.func.name], "typing_key", None), "__name__", None)


def _rebound_behind(function: object, value: object, kinds: Mapping[str, Any]) -> str | None:
    """The attribute that `value` is a view of, if assigning to that one overwrites its memory."""
    source = _definition(function, value)
    match getattr(source, "op", None):
        case "getattr" if hasattr(owner := kinds[source.value.name], "rebound"):
            return source.attr if source.attr in owner.rebound else None
        case "getattr" if source.attr in ("T", *_VIEWING):
            parts = [source.value]
        case "getitem" | "static_getitem" | "exhaust_iter":
            parts = [source.value]
        case "build_tuple":
            parts = source.items
        case "call":
            parts = [source.func]
        case _:
            parts = []
    return next(filter(None, (_rebound_behind(function, each, kinds) for each in parts)), None)
