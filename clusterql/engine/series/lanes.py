"""A Numba type that holds LANES float64 values in SIMD registers, and the few operations that DTW needs on it.

LLVM's loop vectorizer passes a cell's left neighbour through memory and cannot give each lane a band of its own.
Explicit vectors can, and LLVM splits them into whatever registers the processor has. These work inside kernels only.
Arrays are C-contiguous float64, and `slot` counts whole vectors from the array's start, whatever its shape.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

LANES = 32  # enough independent registers to hide the latency of one cell; also the bits of a uint32
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_Typed = tuple[Any, Callable[..., Any]]  # a signature, and the function that emits its code


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _Lanes()
_operation: Callable[..., Callable[..., Any]] = intrinsic  # callers do not pass the typing context


def _emitting(signature: Any, emit: Callable[..., Any]) -> _Typed:
    return signature, lambda context, builder, _, arguments: emit(builder, *arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


@_operation
def load(typing: Any, array: Any, slot: Any) -> _Typed:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(array, types.intp), emit


@_operation
def store(typing: Any, array: Any, slot: Any, vector: Any) -> _Typed:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, _lanes), emit


@_operation
def broadcast(typing: Any, value: Any) -> _Typed:
    def emit(builder: Any, scalar: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _emitting(_lanes(types.float64), emit)


@_operation
def lesser(typing: Any, x: Any, y: Any) -> _Typed:
    return _emitting(
        _lanes(_lanes, _lanes), lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y)
    )


@_operation
def greater(typing: Any, x: Any, y: Any) -> _Typed:
    return _emitting(
        _lanes(_lanes, _lanes), lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y)
    )


@_operation
def below(typing: Any, x: Any, y: Any) -> _Typed:
    """A uint32 with the bit of each lane set where x < y."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered("<", x, y), ir.IntType(LANES))

    return _emitting(types.uint32(_lanes, _lanes), emit)


@_operation
def add_squared_gap(typing: Any, total: Any, x: Any, y: Any) -> _Typed:
    """total + (x - y) ** 2."""

    def emit(builder: Any, total: Any, x: Any, y: Any) -> Any:
        shape = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        gap = builder.fsub(x, y)
        return builder.call(
            get_or_insert_function(builder.module, shape, f"llvm.fmuladd.v{LANES}f64"), [gap, gap, total]
        )

    return _emitting(_lanes(_lanes, _lanes, _lanes), emit)
