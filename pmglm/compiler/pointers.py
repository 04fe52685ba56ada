"""Raw memory and calls through addresses, for compiled code that allocates no arrays."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

DOUBLES = types.CPointer(types.float64)

malloc = types.ExternalFunction("malloc", types.int64(types.int64))
free = types.ExternalFunction("free", types.void(types.int64))


@intrinsic
def doubles_at(typing: Any, address: Any) -> Any:
    """The address as a pointer to doubles."""
    return DOUBLES(types.int64), lambda context, builder, _, args: builder.inttoptr(
        args[0], ir.DoubleType().as_pointer()
    )


@intrinsic
def shifted(typing: Any, pointer: Any, count: Any) -> Any:
    """The pointer moved on by `count` elements."""
    return pointer(pointer, types.int64), lambda context, builder, _, args: builder.gep(args[0], [args[1]])


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at this address with a tuple of arguments, ignoring any result."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)
        return context.get_dummy_value()

    return types.void(types.int64, arguments), generate


@intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    """Ask for the cache line at this address, without waiting for it. Any address is safe."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(args[0], cgutils.voidptr_t), flag(0), flag(2), flag(1)])
        return context.get_dummy_value()

    return types.void(pointer), generate
