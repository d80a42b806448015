"""SIMD instructions on tiles. A tile holds `WIDTH` float64 points side by side, as (columns, WIDTH).

A set of a tile's lanes is a bit mask. An empty lane holds NaN, which fails every comparison. All distances are squared,
and all are summed in one order without fused multiply-adds, so a box is never farther than a point inside it.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from clusterql.engine.lanes import LANES, instruction, splat

WIDTH = LANES
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_ZERO = _VECTOR(None)
_FIRST = cgutils.intp_t(0)


class _Emitter:
    """Writes one instruction. Its array arguments are C-order float64."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def address(self, array: Any, *indices: Any) -> Any:
        offset = _FIRST
        for axis, index in enumerate(indices):
            length = self.builder.extract_value(array.shape, axis)
            offset = self.builder.add(self.builder.mul(offset, length), index)
        return self.builder.gep(array.data, [offset])

    def lanes(self, array: Any, *indices: Any) -> Any:
        return self.builder.bitcast(self.address(array, *indices), _VECTOR.as_pointer())

    def load(self, array: Any, *indices: Any) -> Any:
        return self.builder.load(self.lanes(array, *indices), align=8)

    def spread(self, value: Any) -> Any:
        return splat(self.builder, value)

    def load_one(self, array: Any, *indices: Any) -> Any:
        return self.spread(self.builder.load(self.address(array, *indices)))

    def larger(self, left: Any, right: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", left, right), left, right)

    def sum_squares(self, tiles: Any, difference: Callable[[Any], Any]) -> Any:
        builder = self.builder
        total = cgutils.alloca_once_value(builder, _ZERO)
        with cgutils.for_range(builder, builder.extract_value(tiles.shape, 1)) as loop:
            value = difference(loop.index)
            builder.store(builder.fadd(builder.load(total), builder.fmul(value, value)), total)
        return builder.load(total)

    def mask(self, operator: str, left: Any, right: Any) -> Any:
        bits = self.builder.bitcast(self.builder.fcmp_ordered(operator, left, right), ir.IntType(WIDTH))
        return self.builder.zext(bits, ir.IntType(64))


@instruction
def near_point(typing: Any, tiles: Any, tile: Any, queries: Any, query: Any, lane: Any, limit: Any, out: Any) -> Any:
    """The lanes of `tiles[tile]` that are nearer than `limit` to `queries[query, :, lane]`. Distances go to `out`."""

    def emit(*call: Any) -> Any:
        code = _Emitter(*call)
        tiles, tile, queries, query, lane, limit, out = code.arguments
        squares = code.sum_squares(
            tiles,
            lambda column: code.builder.fsub(
                code.load(tiles, tile, column, _FIRST), code.load_one(queries, query, column, lane)
            ),
        )
        code.builder.store(squares, code.lanes(out), align=8)
        return code.mask("<", squares, code.spread(limit))

    return types.int64(tiles, types.intp, queries, types.intp, types.intp, types.float64, out), emit


@instruction
def near_box(typing: Any, queries: Any, query: Any, low: Any, high: Any, box: Any, limits: Any) -> Any:
    """The lanes of `queries[query]` that are nearer than their `limits` to a box."""

    def emit(*call: Any) -> Any:
        code = _Emitter(*call)
        queries, query, low, high, box, limits = code.arguments

        def gap(column: Any) -> Any:
            values = code.load(queries, query, column, _FIRST)
            below = code.builder.fsub(code.load_one(low, box, column), values)
            above = code.builder.fsub(values, code.load_one(high, box, column))
            return code.larger(_ZERO, code.larger(below, above))

        return code.mask("<", code.sum_squares(queries, gap), code.load(limits))

    return types.int64(queries, types.intp, low, high, types.intp, limits), emit


@instruction
def differing(typing: Any, values: Any, first: Any, value: Any) -> Any:
    """Which of `WIDTH` elements of a flat array, from `first` on, are not `value`."""

    def emit(*call: Any) -> Any:
        code = _Emitter(*call)
        values, first, value = code.arguments
        return code.mask("!=", code.load(values, first), code.spread(value))

    return types.int64(values, types.intp, types.float64), emit


@instruction
def sum_below(typing: Any, left: Any, right: Any, first: Any, limit: Any) -> Any:
    """Which of `WIDTH` elements of `left + right`, from `first` on, are below `limit`."""

    def emit(*call: Any) -> Any:
        code = _Emitter(*call)
        left, right, first, limit = code.arguments
        return code.mask("<", code.builder.fadd(code.load(left, first), code.load(right, first)), code.spread(limit))

    return types.int64(left, right, types.intp, types.float64), emit


@instruction
def sum_lanes(typing: Any, tiles: Any, tile: Any, column: Any, lanes: Any) -> Any:
    """The sum of one column over some of a tile's lanes."""

    def emit(*call: Any) -> Any:
        code = _Emitter(*call)
        builder, (tiles, tile, column, lanes) = code.builder, code.arguments
        chosen = builder.bitcast(builder.trunc(lanes, ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH))
        total, half = builder.select(chosen, code.load(tiles, tile, column, _FIRST), _ZERO), WIDTH
        while half := half // 2:
            halves = (ir.VectorType(ir.IntType(32), half)(list(range(first, first + half))) for first in (0, half))
            total = builder.fadd(*(builder.shuffle_vector(total, total, part) for part in halves))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float64(tiles, types.intp, types.intp, types.int64), emit


@instruction
def first_lane(typing: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, given: builder.cttz(given[0], cgutils.true_bit)


@instruction
def count_lanes(typing: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, given: builder.ctpop(given[0])
