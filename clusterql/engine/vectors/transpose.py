"""The instruction that turns rows of points into a tile's lanes. One value at a time, that can outlast the screen."""

from typing import Any

from llvmlite import ir
from numba import types

from clusterql.engine.lanes import LANES, instruction, splat

SIDE = 8  # rows, and columns, that are turned at once


@instruction
def transpose(
    typing: Any, points: Any, rows: Any, first: Any, column: Any, origin: Any, scale: Any, tile: Any, lane: Any
) -> Any:
    """`tile[column + c, lane + r] = (points[rows[first + r], column + c] - origin[column + c]) * scale`.

    r and c are below SIDE. The arithmetic is float64, and the tile is float32.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        points, rows, first, column, origin, scale, tile, lane = (
            context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )

        def run(array: Any, offset: Any) -> Any:
            vector = ir.VectorType(array.data.type.pointee, SIDE)
            return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

        centre, factor = builder.load(run(origin, column), align=8), splat(builder, scale, SIDE)
        width, lines = builder.extract_value(points.shape, 1), []
        for step in range(SIDE):
            row = builder.load(builder.gep(rows.data, [builder.add(first, first.type(step))]))
            values = builder.load(run(points, builder.add(builder.mul(row, width), column)), align=4)
            values = values if values.type == centre.type else builder.fpext(values, centre.type)
            values = builder.fmul(builder.fsub(values, centre), factor)
            lines.append(builder.fptrunc(values, ir.VectorType(ir.FloatType(), SIDE)))
        corner = builder.add(builder.mul(column, column.type(LANES)), lane)
        for step, values in enumerate(_turned(builder, lines)):
            builder.store(values, run(tile, builder.add(corner, corner.type(step * LANES))), align=4)

    return types.void(points, rows, types.intp, types.intp, origin, types.float64, tile, types.intp), emit


def _turned(builder: Any, lines: list[Any]) -> list[Any]:
    """Each round interleaves the first half of the lines with the second."""
    half, mask = SIDE // 2, ir.VectorType(ir.IntType(32), SIDE)
    orders = [mask([start + place // 2 + place % 2 * SIDE for place in range(SIDE)]) for start in (0, half)]
    for _ in range(half.bit_length()):
        lines = [builder.shuffle_vector(lines[i], lines[i + half], order) for i in range(half) for order in orders]
    return lines
