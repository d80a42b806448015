"""Each point's k nearest others, without a matrix of all distances.

Few columns go to a k-d tree, and few rows are scanned in full; both are exact. The rest go through an inverted
file (Sivic and Zisserman 2003): k-means cuts the points into cells, and a point looks only in the cells nearest to it.
The true neighbours of a sample tell how many cells that takes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.vectors.kd_tree import LARGEST
from clusterql.engine.vectors.lloyd import Lloyd
from clusterql.engine.vectors.nearest import as_points, in_blocks, nearest
from clusterql.engine.vectors.neighbours_scan import Cells
from clusterql.engine.vectors.neighbours_tree import by_tree
from clusterql.engine.vectors.seeding import sample
from clusterql.errors import InputError

TREE_COLUMNS = 6  # up to which the tree beats the inverted file
_PRUNED_COLUMNS = 12  # up to which it beats a full scan
_FEW = 64  # rows, for which a scan is not worth setting up
EXACT_WORK = 5 * 10**10  # rows x rows x columns, with overheads, up to which all pairs are scanned
RECALL = 0.97  # the share of the true neighbours that the inverted file aims for
MOST_CANDIDATES = 32_768  # that a point looks at, on average, where the cells cannot give that recall for less
MOST_WORK = 2 * 10**14
MOST_NEIGHBOURS = 100_000_000  # rows x k
_SAMPLE = 512


@dataclass(frozen=True)
class Neighbours:
    rows: Ints  # (n, k) int32, nearest first, without the point itself
    distances: Floats  # (n, k) float64, Euclidean
    recall: float  # 1 for an exact search; else the share of a sample's true neighbours that were found


def neighbours(points: Floats, k: int, *, exact: bool = False, seed: int = 0) -> Neighbours:
    """Search finite (n, d) points. A k above n - 1 gives all the others.

    Equal points are found at distance 0, but cost the square of their number: merge them first where they are many.
    """
    points = as_points(points)
    (count, columns), k = points.shape, min(k, len(points) - 1)
    in_full = exact or count * count * (columns + 16) <= EXACT_WORK
    _check(points, k, count if in_full else min(count, MOST_CANDIDATES))
    recall = 1.0
    if columns <= (_PRUNED_COLUMNS if in_full else TREE_COLUMNS) or count <= _FEW:
        rows, squares = by_tree(points, k + 1)
    elif in_full:
        rows, squares = _in_full(Cells.of(points), points, k + 1)
    else:
        rows, squares, recall = _by_cells(points, k + 1, np.random.default_rng(seed))
    # A point is its own nearest unless it has equals. One of them then takes its place, at the same distance of 0.
    for point in np.flatnonzero(rows[:, 0] != np.arange(count)):
        rows[point, rows[point] == point] = rows[point, 0]
    return Neighbours(rows[:, 1:].copy(), np.sqrt(squares[:, 1:]), recall)


def _check(points: Floats, k: int, candidates: int) -> None:
    count, columns = points.shape
    if count * k > MOST_NEIGHBOURS:
        raise InputError(f"{k:,} neighbours for each of {count:,} rows pass the limit of {MOST_NEIGHBOURS:,}. Lower k")
    if columns > TREE_COLUMNS and count * candidates * (columns + 16) > MOST_WORK:
        raise InputError(
            f"searching {count:,} rows of {columns:,} columns would take hours. Use fewer rows or columns"
            + (", or leave out exact := true" if candidates > MOST_CANDIDATES else "")
        )
    if not max(float(points.max()), -float(points.min())) <= LARGEST:
        raise InputError(f"the squared distances overflow. Scale the columns, or remove values beyond {LARGEST:g}")


def _collect(search: Callable[[Ints], tuple[Ints, Floats]], order: Ints, k: int, size: int) -> tuple[Ints, Floats]:
    """Run `search` on the queries, a block of `order` at a time."""
    rows, distances = np.empty((len(order), k), np.int32), np.empty((len(order), k))

    def block(start: int, stop: int) -> None:
        queries = order[start:stop]
        rows[queries], distances[queries] = search(queries)

    in_blocks(block, len(order), size)
    return rows, distances


def _in_full(cells: Cells, queries: Floats, k: int) -> tuple[Ints, Floats]:
    size = cells.block_size(len(cells.points), k)
    return _collect(lambda rows: cells.search(queries[rows], k), np.arange(len(queries)), k, size)


def _by_cells(points: Floats, k: int, random: np.random.Generator) -> tuple[Ints, Floats, float]:
    centroids = _centroids(points, random)
    labels = nearest(points, centroids)[0]
    cells = Cells.of(points, labels, len(centroids))
    directory = Cells.of(centroids, reach=1 / cells.scale)
    tried = random.choice(len(points), min(_SAMPLE, len(points)), replace=False)
    truth, true_squares = _in_full(cells, points[tried], k)
    probes, candidates = _count_probes(_in_full(directory, points[tried], len(centroids))[0], labels, truth[:, 1:])

    def search(rows: Ints) -> tuple[Ints, Floats]:
        queries = points[rows]
        return cells.search(queries, k, directory.search(queries, probes)[0])

    rows, squares = _collect(search, np.argsort(labels, kind="stable"), k, cells.block_size(candidates, k))
    if len(short := np.flatnonzero(rows[:, -1] < 0)):
        rows[short], squares[short] = _in_full(cells, points[short], k)
    return rows, squares, float(np.mean(squares[tried, 1:] <= true_squares[:, -1:]))


def _centroids(points: Floats, random: np.random.Generator) -> Floats:
    """A few rounds from random points, which keeps the cells more even in size than a good k-means would."""
    count = math.isqrt(2 * len(points))
    run = Lloyd(sample(points, 48 * count, random), points[random.choice(len(points), count, replace=False)])
    run.descend(6, 0.0)
    return run.centroids.astype(points.dtype)


def _count_probes(ranking: Ints, labels: Labels, truth: Ints) -> tuple[int, float]:
    """How many cells to look in, and the points that they hold. A sample gives its cells by distance and its truth."""
    ranks = np.take_along_axis(np.argsort(ranking, axis=1), labels[truth], axis=1)
    candidates = np.bincount(labels, minlength=ranking.shape[1])[ranking].mean(axis=0).cumsum()
    wanted = int(np.quantile(ranks, RECALL, method="higher")) + 1
    probes = max(1, min(wanted, int(np.searchsorted(candidates, MOST_CANDIDATES))))
    return probes, float(candidates[probes - 1])
