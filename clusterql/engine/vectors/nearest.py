"""Each point's nearest centroid.

A float32 matrix product screens the centroids and bounds its own rounding error. A point that it leaves in doubt is
settled by float64 differences, so the answer is always that of the float64 differences. A tie goes to the centroid
whose coordinates sort first, so the answer does not depend on the order of the centroids either.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import STEP, kernel_with, lean_kernel, lean_step
from clusterql.engine.lanes import LANES, load, multiply_add, prefetch, spread, store, where_less
from clusterql.engine.vectors.transpose import SIDE, transpose
from clusterql.errors import InputError

Result = TypeVar("Result")
Index: TypeAlias = int | np.int64  # callers cast, since each other integer type would compile a kernel again

BLOCK_WORK = 40_000_000  # multiply-adds in one kernel call: about a millisecond, which pays for a thread
_GROUP = 4  # centroids whose running sums stay in registers together
_UNDERFLOW = 1e-30
_NORM, _BEST, _SECOND, _WINNER, _MARGIN = range(0, 5 * LANES, LANES)  # where each starts, after a tile's columns


def nearest(points: Floats, centroids: Floats) -> tuple[Labels, Floats]:
    """The index of each point's nearest centroid, and the Euclidean distance to it."""
    points = as_points(points)
    centroids = np.array(centroids, np.float64, order="C")
    if centroids.ndim != 2 or not len(centroids) or centroids.shape[1] != points.shape[1]:
        raise InputError(
            f"The centroids do not have the points' {points.shape[1]} columns. Use the columns of the fit."
        )
    labels = np.zeros(len(points), np.int32)
    reassign(points, centroids, np.zeros(len(centroids)), labels, np.zeros(len(points)))
    squares = squared_distances(points, centroids, labels)
    return labels, np.sqrt(squares, out=squares)


def as_points(points: Floats) -> Floats:
    """A read-only C-order view, so that each float width has one compiled signature."""
    width: Any = np.float32 if points.dtype == np.float32 else np.float64
    view = np.ascontiguousarray(points, width).view()
    view.flags.writeable = False
    return view


def row_work(k: int, columns: int) -> int:
    """What screening one point costs, in multiply-adds, with its overheads."""
    return (k + 16) * (columns + 6)


def in_blocks(task: Callable[[int, int], Result], length: int, size: int) -> list[Result]:
    """`task(start, stop)` over a range, at next to no overhead where that is one block."""
    if length <= size:
        runtime.checkpoint()
        return [task(0, length)]
    return runtime.parallel(lambda block: task(*block), runtime.blocks(length, size))


def reassign(points: Floats, centroids: Floats, erosion: Floats, labels: Labels, slack: Floats) -> int:
    """Bring `labels` up to date in place, and count the points that had to be looked at.

    `slack` is at most how much farther a point's second nearest centroid is than its nearest. `erosion` is, for each
    cluster, the most that the centroids' last move can have taken from it.
    """
    k, columns = centroids.shape
    padded = -(-k // _GROUP) * _GROUP
    origin, weights, bias = np.empty(columns), np.zeros((padded, columns), np.float32), np.empty(padded, np.float32)
    scale = _prepare_screen(centroids, origin, weights, bias)

    def block(start: int, stop: int) -> int:
        rows, tile = np.empty(stop - start + LANES, np.int64), np.empty((columns + 6) * LANES, np.float32)
        return _reassign(points, centroids, origin, scale, weights, bias, erosion, labels, slack, start, rows, tile)

    return sum(in_blocks(block, len(points), max(4 * LANES, BLOCK_WORK // row_work(k, columns))))


def squared_distances(points: Floats, centroids: Floats, labels: Labels) -> Floats:
    """From each point to its own centroid."""
    squares = np.empty(len(points))
    size = max(1, BLOCK_WORK // row_work(0, points.shape[1]))
    in_blocks(lambda start, stop: _measure(points, centroids, labels, start, stop, squares), len(points), size)
    return squares


@kernel_with(**STEP, fastmath={"reassoc"})
def squared_distance(left: Floats, left_row: Index, right: Floats, right_row: Index) -> float:
    total = 0.0
    for column in range(left.shape[1]):
        difference = np.float64(left[left_row, column]) - np.float64(right[right_row, column])
        total += difference * difference
    return total


@lean_kernel
def _measure(points: Floats, centroids: Floats, labels: Labels, start: int, stop: int, squares: Floats) -> None:
    for row in range(start, stop):
        squares[row] = squared_distance(points, row, centroids, np.int64(labels[row]))


@lean_step
def _rounding(columns: int) -> float:
    """The screen's squared distance from x to c is off by less than this share of |x|^2 + |c|^2."""
    return (4 * columns + 32) * 2.0**-24


@lean_kernel
def _prepare_screen(centroids: Floats, origin: Floats, weights: Floats, bias: Floats) -> float:
    """Shift and scale the centroids into float32's range, so that |x - c|^2 is about |x|^2 + weights . x + bias."""
    k, columns = centroids.shape
    # The origin is the most central centroid. Their mean would follow a far outlier, away from all the others.
    for column in range(columns):
        origin[column] = 0.0
    for cluster in range(k):
        for column in range(columns):
            origin[column] += centroids[cluster, column]
    central, least = 0, np.inf
    for cluster in range(k):
        square = 0.0
        for column in range(columns):
            square += (k * centroids[cluster, column] - origin[column]) ** 2
        if square < least:
            central, least = cluster, square
    widest = 0.0
    for cluster in range(k):
        square = squared_distance(centroids, cluster, centroids, np.int64(central))
        widest = square if square > widest else widest
    scale = 1.0 / math.sqrt(widest) if widest > 0 else 1.0
    for column in range(columns):
        origin[column] = centroids[central, column]
    for cluster in range(k):
        square = 0.0
        for column in range(columns):
            value = (centroids[cluster, column] - origin[column]) * scale
            weights[cluster, column] = -2.0 * value
            square += value * value
        bias[cluster] = square * (1.0 - _rounding(columns))  # each score errs low, by its own centroid's share
    for cluster in range(k, len(bias)):
        bias[cluster] = np.inf
    return scale


@lean_step
def _fill(tile: Floats, points: Floats, rows: Ints, first: int, origin: Floats, scale: float) -> None:
    """A lane for each of the `rows` from `first` on."""
    columns = points.shape[1]
    if columns < SIDE:
        for lane in range(LANES):
            row = np.uint64(rows[first + lane])
            for column in range(columns):
                tile[np.uint64(column * LANES + lane)] = (points[row, column] - origin[column]) * scale
        return
    for lane in range(0, LANES, SIDE):
        for column in range(0, columns, SIDE):
            transpose(points, rows, first + lane, min(column, columns - SIDE), origin, scale, tile, lane)


@lean_step
def _rank(score: Any, cluster: int, best: Any, second: Any, winner: Any) -> tuple[Any, Any, Any]:
    loser = where_less(score, best, best, score)
    return (
        where_less(score, best, score, best),
        where_less(loser, second, loser, second),
        where_less(score, best, spread(cluster), winner),
    )


@lean_step
def _screen(tile: Floats, weights: Floats, bias: Floats) -> None:
    """`tile` holds a point in each lane. Rows past its columns get |x|^2, the two lowest scores, and the winner."""
    columns = weights.shape[1]
    norm = winner = spread(0.0)
    best = second = spread(np.inf)
    for column in range(columns):
        values = load(tile, column)
        norm = multiply_add(values, values, norm)
    for group in range(len(bias) // _GROUP):
        first = group * _GROUP
        a, b, c, d = spread(bias[first]), spread(bias[first + 1]), spread(bias[first + 2]), spread(bias[first + 3])
        for column in range(columns):
            values = load(tile, column)
            a = multiply_add(values, spread(weights[first, column]), a)
            b = multiply_add(values, spread(weights[first + 1, column]), b)
            c = multiply_add(values, spread(weights[first + 2, column]), c)
            d = multiply_add(values, spread(weights[first + 3, column]), d)
        best, second, winner = _rank(a, first, best, second, winner)
        best, second, winner = _rank(b, first + 1, best, second, winner)
        best, second, winner = _rank(c, first + 2, best, second, winner)
        best, second, winner = _rank(d, first + 3, best, second, winner)
    store(tile, columns, norm)
    store(tile, columns + 1, best)
    store(tile, columns + 2, second)
    store(tile, columns + 3, winner)


@lean_step
def _bound(results: Floats, bias: Floats, rounding: float) -> None:
    """The least by which each lane's second centroid is farther than its winner. The second loop runs in SIMD."""
    for lane in range(LANES):
        results[_MARGIN + lane] = bias[np.uint32(results[_WINNER + lane])]
    for lane in range(LANES):
        norm = np.float64(results[_NORM + lane])
        upper = results[_BEST + lane] + norm + rounding * (norm + 2.5 * results[_MARGIN + lane]) + _UNDERFLOW
        lower = results[_SECOND + lane] + norm - rounding * norm - _UNDERFLOW
        results[_MARGIN + lane] = (math.sqrt(lower) - math.sqrt(upper)) * (1 - 2.0**-23)


@lean_step
def _sorts_before(centroids: Floats, one: Index, other: Index) -> bool:
    for column in range(centroids.shape[1]):
        if centroids[one, column] != centroids[other, column]:
            return centroids[one, column] < centroids[other, column]
    return False


@lean_step
def _settle_doubt(points: Floats, row: Index, centroids: Floats) -> tuple[Index, float]:
    winner: Index
    winner, best, second = np.int64(0), np.inf, np.inf
    for cluster in range(len(centroids)):
        square = squared_distance(points, row, centroids, cluster)
        if square < best or (square == best and _sorts_before(centroids, cluster, winner)):
            winner, best, second = cluster, square, best
        elif square < second:
            second = square
    return winner, math.sqrt(second) * (1 - 1e-11) - math.sqrt(best)


@lean_kernel
def _reassign(
    points: Floats,
    centroids: Floats,
    origin: Floats,
    scale: float,
    weights: Floats,
    bias: Floats,
    erosion: Floats,
    labels: Labels,
    slack: Floats,
    start: int,
    rows: Ints,
    spare: Floats,
) -> int:
    columns = points.shape[1]
    rounding, unit = _rounding(columns), 1.0 / scale
    # A load that straddles two cache lines takes twice as long.
    tile = spare[(-np.int64(spare.ctypes.data) & 63) // 4 :]
    results = tile[columns * LANES :]
    count = 0
    for offset in range(len(rows) - LANES):
        row = np.uint64(start + offset)
        slack[row] -= erosion[np.uint32(labels[row])]
        rows[np.uint64(count)] = row
        count += not slack[row] > 0
    for lane in range(LANES):
        rows[count + lane] = start
    for first in range(0, count, LANES):
        _fill(tile, points, rows, first, origin, scale)
        for ahead in range(first + LANES, min(first + 2 * LANES, count)):
            for column in range(0, min(columns, 64) + 7, 8):  # from there the processor goes on by itself
                prefetch(points, rows[ahead] * columns + min(column, columns - 1))
        _screen(tile, weights, bias)
        _bound(results, bias, rounding)
        for lane in range(min(LANES, count - first)):
            index, margin = np.uint64(rows[first + lane]), results[np.uint64(_MARGIN + lane)]
            if margin > 0 and rounding < 0.1:  # an overflow gives NaN, and so lands among the doubtful
                labels[index], slack[index] = results[np.uint64(_WINNER + lane)], margin * unit
            else:
                labels[index], slack[index] = _settle_doubt(points, np.int64(index), centroids)
    return count
