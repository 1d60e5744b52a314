"""What Numba is taught here: methods on named tuples, returning views, and prefetching."""

import functools
import inspect
from collections.abc import Callable, Container
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.ir import SetAttr
from numba.core.typed_passes import NopythonTypeInference
from numba.core.typing.templates import AttributeTemplate, _OverloadFunctionTemplate, bound_function
from numba.cpython.unsafe import numbers
from numba.extending import infer_getattr, intrinsic, lower_builtin, overload

TYPE_CHECKS: dict[Any, Callable[[Any, Any], None]] = {}
"""By kernel. Each sees its intermediate form and its variables' types, and may refuse it."""


_METHODS: dict[tuple[Any, str], Callable[..., Any]] = {}


class _Methods(AttributeTemplate):
    def generic_resolve(self, instance: Any, name: str) -> Any:
        bind = _METHODS.get((self.key, name))
        if bind and inspect.isfunction(getattr(instance.instance_class, name, None)):
            return bind(self, instance)
        return None


@functools.cache
def _look_up_methods(owner: object) -> None:
    """One template serves all names, since Numba tries each template on each attribute."""
    infer_getattr(type("Methods", (_Methods,), {"key": owner}))


@functools.cache
def dispatch_by_class(name: str, owner: object = types.BaseNamedTuple) -> None:
    """Compile `instance.name(...)` as a call of the kernel `type(instance).name`.

    `overload_method` could do this only through a wrapper, which doubles the time to compile.
    """
    key = f"kernel.{name}"

    def callee(context: Any, *args: Any) -> tuple[Any, Any]:
        function = context.resolve_value_type(getattr(args[0].instance_class, name))
        return function, function.get_call_type(context, args, {})

    @bound_function(key)
    def bind(template: Any, instance: object, args: Any, _keywords: Any) -> Any:
        return callee(template.context, instance, *args)[1].as_method()

    _METHODS[owner, name] = bind
    _look_up_methods(owner)

    @lower_builtin(key, owner, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        call = context.get_function(*callee(context.typing_context, *signature.args))
        context.add_linking_libs(getattr(call, "libs", ()))
        if len(args) < len(signature.args):  # Numba drops a `self` that has no fields
            args = [context.get_constant_undef(signature.args[0]), *args]
        return call(builder, args)


@register_pass(mutates_CFG=True, analysis_only=False)
class _InferAsIfCounted(NopythonTypeInference):
    _name = "rlsuite_type_inference"

    def run_pass(self, state: Any) -> bool:
        context = state.targetctx
        state.targetctx = context.subtarget(enable_nrt=True)
        try:
            super().run_pass(state)
        finally:
            state.targetctx = context
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(SetAttr):
                if check := getattr(state.typemap[statement.target.name], "check_assignment", None):
                    check(statement, state.typemap[statement.value.name], state.func_ir)
        if check := TYPE_CHECKS.get(state.func_id.func):
            check(state.func_ir, state.typemap)
        return True


class _KernelLibrary(JITCodeLibrary):
    """A kernel runs only as a part of its caller, so making its own machine code is wasted time."""

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # Numba keeps this copy for the callers
        for function in self.get_defined_functions():
            function.linkage = "available_externally"
        super()._finalize_final_module()


class KernelCompiler(Compiler):
    """Without reference counts Numba lets no view be returned, lest it outlive its array.

    Between kernels that cannot happen: Python holds every array until the entry returns.
    """

    failures: ClassVar[list[tuple[Any, Exception]]] = []
    """Each function that has failed to compile, with its own error rather than its caller's."""

    def compile_extra(self, function: Any) -> Any:
        flags = self.state.flags
        flags.no_cfunc_wrapper = True  # which would be a second copy of all that is inlined
        flags.boundscheck = bool(config.BOUNDSCHECK)  # Numba keeps kernels by their callers' flags
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        try:
            return super().compile_extra(function)
        except Exception as error:
            self.failures.append((function, error))
            raise

    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [
            (_InferAsIfCounted if step is NopythonTypeInference else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


def forget_compiled(kernels: Container[Any], with_checks: Container[bool]) -> None:
    """Have these kernels compiled afresh when next called, with bounds checks or without."""
    for template in _OverloadFunctionTemplate.__subclasses__():
        if inspect.isfunction(template.key) and template.key in kernels:
            for key in list(template._impl_cache):
                flags = key[-1]
                if flags is None or flags.boundscheck in with_checks:
                    del template._impl_cache[key]


def trailing_zeros(bits: int) -> int:
    """The place of the lowest bit that is set."""
    return (int(bits) & -int(bits)).bit_length() - 1


@overload(trailing_zeros, strict=False, jit_options={"forceinline": True})
def _compiled_trailing_zeros(bits):  # type: ignore[no-untyped-def]
    return lambda bits: numbers.trailing_zeros(bits)


def prefetch(vector: np.ndarray, index: int) -> None:
    """Start fetching `vector[index]` into the cache, without waiting for it."""


@intrinsic
def _emit_prefetch(_context, vector, index):  # type: ignore[no-untyped-def]
    def generate(context, builder, signature, args):  # type: ignore[no-untyped-def]
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        for_reading, keep_close, is_data = map(cgutils.int32_t, (0, 3, 1))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, for_reading, keep_close, is_data])

    return types.void(vector, types.intp), generate


@overload(prefetch, strict=False, jit_options={"forceinline": True})
def _compiled_prefetch(vector, index):  # type: ignore[no-untyped-def]
    return lambda vector, index: _emit_prefetch(vector, index)
