"""Each cluster's size, mean and scatter, kept up to date as points change cluster."""

from typing import NamedTuple

import numpy as np

from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.lanes import prefetch
from clusterql.engine.vectors.nearest import BLOCK_WORK, Index, in_blocks, row_work, squared_distance

# Columns of the table of sums. The coordinates' sums follow.
_SIZE, _SQUARES, _TURNOVER, _SUMS = range(4)


class Totals(NamedTuple):
    """What is read of a `Tally`."""

    sizes: Floats
    means: Floats
    scatter: Floats


class Tally:
    """Sums are taken around a member of each cluster, so a tight cluster far from the origin keeps its digits.

    Points labelled -1 are left out. An empty cluster's mean is its row of `centroids`.
    """

    def __init__(self, points: Floats, labels: Labels, centroids: Floats) -> None:
        k, columns = centroids.shape
        self._points, self._anchors = points, centroids.copy()
        self._counted = np.full(len(points), -1, np.int32)
        self.sizes, self.means, self.scatter = np.empty(k), np.empty((k, columns)), np.zeros(k)
        _choose_anchors(points, labels, self._anchors, self.scatter)
        self._sums = np.zeros((k, _SUMS + columns))
        self.update(labels)

    def totals(self) -> Totals:
        return Totals(self.sizes.copy(), self.means.copy(), self.scatter.copy())

    def update(self, labels: Labels) -> int:
        """Count the points that changed cluster. `reliable` turns false if their leaving cancelled too many digits."""
        k, columns = self.means.shape

        def block(start: int, stop: int) -> tuple[int, Floats]:
            sums = np.zeros(self._sums.shape) if start else self._sums
            return _transfer(self._points, labels, self._counted, self._anchors, start, stop, sums), sums

        (moved, _), *others = in_blocks(block, len(labels), max(64 * k, BLOCK_WORK // row_work(0, columns)))
        for more, sums in others:
            moved += more
            self._sums += sums
        self.reliable: bool = _summarize(self._sums, self._anchors, self.sizes, self.means, self.scatter)
        return moved


@lean_kernel
def _choose_anchors(points: Floats, labels: Labels, anchors: Floats, seen: Floats) -> None:
    missing = len(anchors)
    for row in range(len(points)):
        cluster = labels[row]
        if cluster >= 0 and not seen[cluster]:
            seen[cluster] = 1
            for column in range(points.shape[1]):
                anchors[cluster, column] = points[row, column]
            missing -= 1
            if not missing:
                return


@lean_step
def _add(points: Floats, row: int, anchors: Floats, cluster: Index, sign: float, sums: Floats) -> None:
    square = squared_distance(points, row, anchors, cluster)
    sums[cluster, _SIZE] += sign
    sums[cluster, _SQUARES] += sign * square
    sums[cluster, _TURNOVER] += square
    for column in range(points.shape[1]):
        sums[cluster, np.uint64(_SUMS + column)] += sign * (points[row, column] - anchors[cluster, column])


@lean_kernel
def _transfer(
    points: Floats, labels: Labels, counted: Labels, anchors: Floats, start: int, stop: int, sums: Floats
) -> int:
    moved = 0
    for row in range(start, stop):
        ahead = np.uint64(row + 64)
        if row + 64 < stop and labels[ahead] != counted[ahead]:
            prefetch(points, (row + 64) * points.shape[1])
            prefetch(points, (row + 64) * points.shape[1] + 8)
        old, new = np.int64(counted[np.uint64(row)]), np.int64(labels[np.uint64(row)])
        if old != new:
            if old >= 0:
                _add(points, row, anchors, old, -1.0, sums)
            _add(points, row, anchors, new, 1.0, sums)
            counted[row] = new
            moved += 1
    return moved


@lean_kernel
def _summarize(sums: Floats, anchors: Floats, sizes: Floats, means: Floats, scatter: Floats) -> bool:
    turnover = total = 0.0
    for cluster in range(len(anchors)):
        size, squares = sums[cluster, _SIZE], sums[cluster, _SQUARES]
        for column in range(anchors.shape[1]):
            offset = sums[cluster, _SUMS + column] / size if size else 0.0
            means[cluster, column] = anchors[cluster, column] + offset
            squares -= size * offset * offset
        sizes[cluster], scatter[cluster] = size, squares if size and squares > 0 else 0.0
        turnover += sums[cluster, _TURNOVER]
        total += scatter[cluster]
    return turnover <= 1e8 * total
