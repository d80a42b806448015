"""A float32 matrix product that tells which points may be near each other. Its distances err only low.

A point is shrunk to a row of float32 that ends with minus half its squared length. A tile holds one in each lane.
"""

from typing import Any

import numpy as np

from clusterql.engine.arrays import Floats
from clusterql.engine.jit import lean_step
from clusterql.engine.lanes import LANES, load, multiply_add, spread

GROUP = 4  # queries whose running sums stay in registers together
UNDERFLOW = 1e-30  # a score may be too low by this much
_CACHE_LINE = 64


def frame(points: Floats, reach: float = 0.0) -> tuple[Floats, float]:
    """An origin and a scale to shrink by. Queries may lie as far apart in a column as the points, or as `reach`."""
    # The screen is sharpest near its origin. A mean would follow a far outlier, away from all the others.
    few = np.sort(points[:: 1 + len(points) // 64], axis=0)
    return few[len(few) // 2].astype(np.float64), 1 / max(reach, float(points.max()) - float(points.min()), 1e-150)


def empty_tiles(count: int, columns: int, width: Any) -> Floats:
    """They start on a cache line, since a load that straddles two costs double."""
    size = count * columns * LANES
    room = np.empty(size + _CACHE_LINE, width)
    skip = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[skip : skip + size].reshape(count, columns, LANES)


@lean_step
def shrink(point: Floats, origin: Floats, scale: float, result: Floats) -> None:
    """The length is cut by its share of the product's rounding."""
    columns, square = len(point), 0.0
    for column in range(columns):
        value = (point[column] - origin[column]) * scale
        result[column] = value
        square += value * value
    result[columns] = -0.5 * (1.0 - (4 * columns + 32) * 2.0**-24) * square


@lean_step
def scores(tile: Floats, queries: Floats, group: tuple[Any, ...]) -> tuple[Any, Any, Any, Any]:
    """x . q - |x|^2 / 2 for the points x of a tile and four of the shrunk queries q."""
    columns = queries.shape[1] - 1
    p, q, r, s = group
    a = b = c = d = load(tile, columns)
    for column in range(columns):
        values = load(tile, column)
        a = multiply_add(values, spread(queries[p, column]), a)
        b = multiply_add(values, spread(queries[q, column]), b)
        c = multiply_add(values, spread(queries[r, column]), c)
        d = multiply_add(values, spread(queries[s, column]), d)
    return a, b, c, d
