"""A Numba type that holds LANES floats in SIMD registers, and the instructions on it. They work inside kernels only.

LLVM's loop vectorizer does not keep a block of running sums in registers, which is what makes a matrix product fast,
and it passes a DTW cell's left neighbour through memory. Explicit vectors do better, and LLVM splits them into the
registers of whichever processor it compiles for. Arrays are in C order, and their type sets the lanes' precision.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 32  # enough independent registers to hide an instruction's latency; also the bits of a uint32

instruction: Any = intrinsic  # callers leave out the first parameter, which its declared type does not know


class LanesType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(name=f"Lanes({element})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.element).get_value_type(), LANES))


def splat(builder: Any, value: Any, width: int = LANES) -> Any:
    """Emits a vector with `value` in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


def _emitting(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, arguments: emit(builder, *arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, element: Any) -> Any:
    """Of the array's `arguments[1]`th value of the type `element`."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, context.get_value_type(element).as_pointer()), [arguments[1]])


@instruction
def load(typing: Any, array: Any, slot: Any) -> Any:
    """`slot` counts whole vectors from the array's start, whatever its shape."""
    lanes = LanesType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, lanes), align=array.dtype.bitwidth // 8)

    return lanes(array, types.intp), emit


@instruction
def store(typing: Any, array: Any, slot: Any, values: Any) -> Any:
    lanes = LanesType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, lanes)
        builder.store(arguments[2], address, align=array.dtype.bitwidth // 8)

    return types.void(array, types.intp, lanes), emit


@instruction
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to load the element at a flat offset. It is only a hint, so one out of bounds does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments, array.dtype), cgutils.voidptr_t)
        flag = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # to read, into every cache, as data

    return types.void(array, types.intp), emit


@instruction
def spread(typing: Any, value: Any) -> Any:
    """The same float32 in every lane."""
    return _emitting(LanesType(types.float32)(types.float32), splat)


@instruction
def broadcast(typing: Any, value: Any) -> Any:
    """The same float64 in every lane."""
    return _emitting(LanesType(types.float64)(types.float64), splat)


def _multiply_add(builder: Any, x: Any, y: Any, addend: Any) -> Any:
    return builder.fadd(builder.fmul(x, y, flags=["contract"]), addend, flags=["contract"])


@instruction
def multiply_add(typing: Any, x: Any, y: Any, addend: Any) -> Any:
    return _emitting(x(x, x, x), _multiply_add)


@instruction
def add_squared_gap(typing: Any, total: Any, x: Any, y: Any) -> Any:
    """total + (x - y) ** 2."""
    return _emitting(x(x, x, x), lambda b, total, x, y: _multiply_add(b, gap := b.fsub(x, y), gap, total))


@instruction
def where_less(typing: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    return _emitting(x(x, x, x, x), lambda b, x, y, *choices: b.select(b.fcmp_ordered("<", x, y), *choices))


@instruction
def lesser(typing: Any, x: Any, y: Any) -> Any:
    return _emitting(x(x, x), lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@instruction
def greater(typing: Any, x: Any, y: Any) -> Any:
    return _emitting(x(x, x), lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@instruction
def lane_sum(typing: Any, lanes: Any) -> Any:
    """Added by halves, in the same order on every processor."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,), index = arguments, ir.IntType(32)
        while half := vector.type.count // 2:
            picks = (ir.VectorType(index, half)(list(range(first, first + half))) for first in (0, half))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, pick) for pick in picks))
        return builder.extract_element(vector, index(0))

    return lanes.element(lanes), emit


def _mask(builder: Any, comparison: str, x: Any, y: Any) -> Any:
    return builder.bitcast(builder.fcmp_ordered(comparison, x, y), ir.IntType(LANES))


@instruction
def below(typing: Any, x: Any, y: Any) -> Any:
    """A uint32 with the bit of each lane set where x < y."""
    return _emitting(types.uint32(x, x), lambda b, x, y: _mask(b, "<", x, y))


@instruction
def at_least(typing: Any, x: Any, y: Any) -> Any:
    """An int64 with the bit of each lane set where x >= y."""
    return _emitting(types.int64(x, x), lambda b, x, y: b.zext(_mask(b, ">=", x, y), ir.IntType(64)))
