"""The nearest points among those of given cells, by looking at all of them.

A float32 matrix product screens the candidates and errs only low. Those that pass are measured by float64 differences,
so the answer is always that of the float64 differences. A tie goes to the lower row.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step, unsigned
from clusterql.engine.lanes import LANES, at_least, spread
from clusterql.engine.vectors.nearest import as_points, in_blocks, squared_distance
from clusterql.engine.vectors.screen import GROUP, UNDERFLOW, empty_tiles, frame, scores, shrink

_TASK_WORK = 4_000_000_000  # multiply-adds in one kernel call
_STRIDE = 24  # by which a long list is searched
_MOST_QUERIES = 512  # in one kernel call, so that they stay in the cache


lowest_bit: Any = numbers.trailing_zeros


@dataclass(frozen=True)
class Cells:
    """Points laid out cell by cell, in tiles that hold one point in each lane."""

    points: Floats
    offsets: Ints  # (cells + 1,) where each cell's tiles begin
    members: Ints  # (tiles, LANES) rows of `points`, and -1 in a lane that is empty
    tiles: Floats  # (tiles, columns + 1, LANES) float32, of shrunk points
    origin: Floats
    scale: float

    @classmethod
    def of(cls, points: Floats, labels: Labels | None = None, count: int = 1, reach: float = 0.0) -> "Cells":
        """`labels` gives each point one of `count` cells. Without them, all are in one.

        Queries may lie as far apart in a column as the points do, or as `reach`.
        """
        labels = np.zeros(len(points), np.int32) if labels is None else labels
        sizes = np.bincount(labels, minlength=count)
        offsets = np.append(0, np.cumsum(-(-sizes // LANES)))
        members = np.full((offsets[-1], LANES), -1, np.int32)
        places = np.arange(len(points)) + np.repeat(offsets[:-1] * LANES - (np.cumsum(sizes) - sizes), sizes)
        # Sorted points would come ever nearer to a query, and each would pass the screen. So they are shuffled.
        shuffled = np.random.default_rng(0).permutation(len(points))
        members.reshape(-1)[places] = shuffled[np.argsort(labels[shuffled], kind="stable")]
        tiles = empty_tiles(len(members), points.shape[1] + 1, np.float32)
        cells = cls(as_points(points), offsets, members, tiles, *frame(points, reach))

        def fill(start: int, stop: int) -> None:
            rows = cells.shrunk(cells.points, members[start:stop].reshape(-1))
            tiles[start:stop] = rows.reshape(stop - start, LANES, -1).transpose(0, 2, 1)

        in_blocks(fill, len(tiles), max(1, (1 << 18) // tiles[0].size))
        return cells

    def shrunk(self, points: Floats, rows: Ints) -> Floats:
        result = np.empty((len(rows), points.shape[1] + 1), np.float32)
        _shrink(points, rows, self.origin, self.scale, result)
        return result

    def block_size(self, candidates: float, k: int) -> int:
        """How many queries to search at a time, if each looks at this many points."""
        work = candidates * (self.points.shape[1] + 16) + 64 * k * (k + self.points.shape[1])
        return int(np.clip(_TASK_WORK / work, GROUP, _MOST_QUERIES))

    def search(self, queries: Floats, k: int, probes: Ints | None = None) -> tuple[Ints, Floats]:
        """The rows of each query's k nearest points, and their squared distances. Where there are fewer, -1 and inf.

        A query looks in the cells of its row of `probes`, the likeliest first; without `probes`, in all.
        """
        queries = as_points(queries)
        everyone = np.arange(len(queries), dtype=np.int32)
        screened = self.shrunk(queries, everyone)
        found, squares = np.full((len(queries), k), -1, np.int32), np.full((len(queries), k), np.inf)
        given = self.points, self.members, self.tiles, self.scale, queries, screened
        floors = np.full(len(queries), -np.inf, np.float32)
        if probes is None:
            _scan(*given, self.offsets[[0, -1]], np.array([0, len(queries)]), everyone, floors, found, squares)
            return found, squares
        # What the likeliest cell gives lets the screen turn away most of the other cells' points.
        for cells in (probes[:, :1], probes[:, 1:]):
            visitors = everyone.repeat(cells.shape[1])[np.argsort(cells, axis=None)]
            bounds = np.append(0, np.cumsum(np.bincount(cells.reshape(-1), minlength=len(self.offsets) - 1)))
            _scan(*given, self.offsets, bounds, visitors, floors, found, squares)
        return found, squares


@lean_kernel
def _shrink(points: Floats, rows: Ints, origin: Floats, scale: float, result: Floats) -> None:
    for place in range(len(rows)):
        shrink(points[max(rows[place], 0)], origin, scale, result[place])
        if rows[place] < 0:
            result[place, points.shape[1]] = np.nan  # which passes no screen


@lean_step
def _screen(tile: Floats, screened: Floats, floors: Floats, group: tuple[Any, ...]) -> tuple[int, ...]:
    """For each of four queries, a bit for each point of the tile whose score reaches the query's floor."""
    p, q, r, s = group
    a, b, c, d = scores(tile, screened, group)
    return (
        at_least(a, spread(floors[p])),
        at_least(b, spread(floors[q])),
        at_least(c, spread(floors[r])),
        at_least(d, spread(floors[s])),
    )


@lean_step
def insert(found: Ints, squares: Floats, query: np.int64, row: np.int64, square: float) -> None:
    """Into a query's sorted list, unless it would come after the last."""
    last = place = found.shape[1] - 1
    while place >= _STRIDE and square < squares[query, place - _STRIDE]:
        place -= _STRIDE
    if place < last:  # these loops compile to block moves
        for back in range(unsigned(last - place)):
            found[query, unsigned(last) - back] = found[query, unsigned(last - 1) - back]
        for back in range(unsigned(last - place)):
            squares[query, unsigned(last) - back] = squares[query, unsigned(last - 1) - back]
    while place >= 0 and (
        square < squares[query, place] or (square == squares[query, place] and row < found[query, place])
    ):
        if place < last:
            found[query, place + 1], squares[query, place + 1] = found[query, place], squares[query, place]
        place -= 1
    if place < last:
        found[query, place + 1], squares[query, place + 1] = row, square


@lean_kernel
def _scan(
    points: Floats, members: Ints, tiles: Floats, scale: float, queries: Floats, screened: Floats,
    offsets: Ints, bounds: Ints, visitors: Ints, floors: Floats, found: Ints, squares: Floats,
) -> None:  # fmt: skip
    """`visitors[bounds[cell]:bounds[cell + 1]]` are the queries that look in a cell.

    A point's score is x . q - |x|^2 / 2. Below a query's floor, the point is farther than the last of those found.
    """
    columns, worst, factor = points.shape[1], found.shape[1] - 1, -0.5 * scale * scale
    for cell in range(len(offsets) - 1):
        last = bounds[cell + 1] - 1
        for tile in range(offsets[cell], offsets[cell + 1]):
            for first in range(bounds[cell], last + 1, GROUP):
                group = (
                    np.uint32(visitors[np.uint64(first)]),
                    np.uint32(visitors[np.uint64(min(first + 1, last))]),
                    np.uint32(visitors[np.uint64(min(first + 2, last))]),
                    np.uint32(visitors[np.uint64(min(first + 3, last))]),
                )
                passes = _screen(tiles[tile], screened, floors, group)
                if not passes[0] | passes[1] | passes[2] | passes[3]:
                    continue
                for place in range(min(GROUP, last + 1 - first)):
                    query, passed = np.int64(group[place]), passes[place]
                    while passed:
                        row = np.int64(members[tile, lowest_bit(passed)])
                        insert(found, squares, query, row, squared_distance(queries, query, points, row))
                        passed &= passed - 1
                    floors[query] = factor * squares[query, worst] - screened[query, columns] - UNDERFLOW
