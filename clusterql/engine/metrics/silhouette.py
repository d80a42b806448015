"""How much nearer each item is to its own cluster than to the next, from -1 to 1.

Rousseeuw, "Silhouettes: a graphical aid to the interpretation and validation of cluster analysis", 1987.

Distances to a cluster's members are float32, from coordinates centred on that cluster, so the error of their mean is
relative to that mean wherever the cluster lies. The mean is never below the distance to the centre (Jensen's
inequality), which rules out most clusters as the next one without a look at their members.
"""

import math

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.labels import dense
from clusterql.engine.lanes import LANES, load, multiply_add, spread, store
from clusterql.engine.vectors.nearest import as_points, in_blocks
from clusterql.errors import InputError

MOST_EXACT = 100_000  # items; more are measured against a sample of each cluster
SAMPLE = 10_000  # members, shared equally among the clusters
LEAST_SAMPLE = 100  # members of one cluster
MOST_WORK = 10**13  # items x clusters x dimensions: about a quarter of an hour

_BLOCK_WORK = 1_000_000_000  # coordinate differences in one kernel call, if no cluster is ruled out
_GROUP = 4  # members whose running sums stay in registers together
_REACH = 40  # coordinates are scaled to below 2**40, so that float32 holds their squares


def silhouette(points: Floats, labels: Ints) -> Floats:
    """By Euclidean distance. NaN for a negative label, and for all items if there are fewer than two clusters."""
    widths = np.full(len(labels), np.nan)
    rows, codes, sizes = _clustered(labels)
    if len(sizes) < 2:
        return widths
    if len(rows) * len(sizes) * points.shape[1] > MOST_WORK:
        raise InputError(
            f"{len(rows):,} rows in {len(sizes):,} clusters would take too long. Give a sample of the clusters"
        )
    quota = len(rows) if len(rows) <= MOST_EXACT else max(LEAST_SAMPLE, SAMPLE // len(sizes))
    sampled, counts = _sample(sizes, quota), np.minimum(sizes, quota)
    own, other = _measure(as_points(points), rows, codes, rows[sampled], counts)
    # An item is in its cluster's sample with the chance counts / sizes. Allowing for that treats equal items alike.
    widths[rows] = _widths(own, (counts - counts / sizes)[codes], other)
    return widths


def silhouette_of(distances: Floats, labels: Ints) -> Floats:
    """`silhouette` for a square matrix of distances with zeros on its diagonal."""
    widths = np.full(len(labels), np.nan)
    rows, codes, sizes = _clustered(labels)
    if len(sizes) < 2:
        return widths
    starts = np.cumsum(sizes) - sizes

    def block(start: int, stop: int) -> None:
        sums = np.add.reduceat(distances[np.ix_(rows[start:stop], rows)], starts, axis=1, dtype=np.float64)
        home = np.arange(stop - start), codes[start:stop]
        own, sums[home] = sums[home], np.inf
        widths[rows[start:stop]] = _widths(own, sizes[codes[start:stop]] - 1.0, (sums / sizes).min(axis=1))

    in_blocks(block, len(rows), max(1, 2**20 // len(rows)))
    return widths


def _clustered(labels: Ints) -> tuple[Ints, Labels, Ints]:
    """The items that have a cluster, cluster by cluster; their clusters from 0; and the clusters' sizes."""
    rows = np.flatnonzero(labels >= 0)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    codes = dense(labels[rows])[1]
    return rows, codes, np.bincount(codes)


def _widths(own: Floats, fellows: Floats, other: Floats) -> Floats:
    """From the sum of distances to an item's `fellows` in its cluster, and the mean distance to the next cluster."""
    within = own / np.maximum(fellows, 1)
    larger = np.maximum(within, other)
    widths: Floats = np.divide(other - within, larger, out=np.zeros(len(own)), where=(fellows > 0) & (larger > 0))
    return widths


def _sample(sizes: Ints, quota: int) -> Bools:
    """Marks `quota` members of each larger cluster. The draw does not depend on the cluster's number."""
    sampled = np.repeat(sizes <= quota, sizes)
    starts = np.cumsum(sizes) - sizes
    for cluster in np.flatnonzero(sizes > quota):
        sampled[starts[cluster] + np.random.default_rng(0).choice(sizes[cluster], quota, replace=False)] = True
    return sampled


def _measure(points: Floats, rows: Ints, codes: Labels, sample: Ints, counts: Ints) -> tuple[Floats, Floats]:
    """For each of `rows`, the sum of distances to its cluster's sample, and the least mean distance to another's."""
    k, columns = len(counts), points.shape[1]
    reach = max(float(points.max(initial=0)), -float(points.min(initial=0)))
    scale = math.ldexp(1.0, min(_REACH - math.frexp(reach)[1], 1000))
    bounds = np.append(0, np.cumsum(counts))
    centres, members = np.zeros((k, columns)), np.zeros((len(sample) + _GROUP, columns), np.float32)
    _centre_members(points, scale, sample, bounds, centres, members)
    own, other = np.empty(len(rows)), np.full(len(rows), np.inf)

    def block(start: int, stop: int) -> None:
        tile, floors, due = np.zeros((columns, LANES)), np.empty((k, LANES)), np.empty(k, np.bool_)
        scratch = np.empty((columns, LANES), np.float32), np.empty((_GROUP, LANES), np.float32), np.empty(LANES)
        part = slice(start, stop)
        clusters = centres, members, bounds
        _scan(points, scale, rows[part], codes[part], clusters, tile, floors, due, scratch, own[part], other[part])

    in_blocks(block, len(rows), LANES * max(1, _BLOCK_WORK // (LANES * (len(sample) + 8 * k) * (columns + 8))))
    return own, other


_Clusters = tuple[Floats, Floats, Ints]  # centres, members less their centre, and where each cluster's members start
_Scratch = tuple[Floats, Floats, Floats]  # a centred tile, a group's squared distances, and a sum for each lane


@lean_kernel
def _centre_members(points: Floats, scale: float, sample: Ints, bounds: Ints, centres: Floats, members: Floats) -> None:
    for cluster in range(len(centres)):
        first, stop = bounds[cluster], bounds[cluster + 1]
        # Summing offsets from one member makes the centre of equal members exact.
        origin = points[sample[first]]
        for member in range(first, stop):
            for column in range(len(origin)):
                centres[cluster, column] += points[sample[member], column] * scale - origin[column] * scale
        for column in range(len(origin)):
            centres[cluster, column] = origin[column] * scale + centres[cluster, column] / (stop - first)
        for member in range(first, stop):
            for column in range(len(origin)):
                members[member, column] = points[sample[member], column] * scale - centres[cluster, column]


@lean_kernel
def _scan(
    points: Floats,
    scale: float,
    rows: Ints,
    codes: Labels,
    clusters: _Clusters,
    tile: Floats,
    floors: Floats,
    due: Bools,
    scratch: _Scratch,
    own: Floats,
    other: Floats,
) -> None:
    centres, _, bounds = clusters
    sums = scratch[2]
    for first in range(0, len(rows), LANES):
        filled = min(LANES, len(rows) - first)
        for lane in range(filled):
            for column in range(len(tile)):
                tile[column, lane] = points[rows[first + lane], column] * scale
        _square_to_centres(tile, centres, floors)
        _mark_likely(floors, codes[first : first + filled], due)
        for likely in (True, False):
            for cluster in range(len(centres)):
                if due[cluster] == likely and (likely or _may_be_next(floors[cluster], other[first : first + filled])):
                    _sum_distances(tile, clusters, cluster, scratch)
                    for lane in range(filled):
                        if codes[first + lane] == cluster:
                            own[first + lane] = sums[lane]
                        else:
                            mean = sums[lane] / (bounds[cluster + 1] - bounds[cluster])
                            other[first + lane] = min(other[first + lane], mean)


@lean_step
def _square_to_centres(tile: Floats, centres: Floats, floors: Floats) -> None:
    for cluster in range(len(centres)):
        for lane in range(tile.shape[1]):
            floors[cluster, lane] = 0.0
        for column in range(len(tile)):
            centre = centres[cluster, column]
            for lane in range(tile.shape[1]):
                gap = tile[column, lane] - centre
                floors[cluster, lane] += gap * gap


@lean_step
def _mark_likely(floors: Floats, codes: Labels, due: Bools) -> None:
    """Each lane's own cluster, and the other one whose centre is nearest."""
    for cluster in range(len(due)):
        due[cluster] = False
    for lane in range(len(codes)):
        best, least = 0, np.inf
        for cluster in range(len(due)):
            if floors[cluster, lane] < least and cluster != codes[lane]:
                best, least = cluster, floors[cluster, lane]
        due[best] = due[codes[lane]] = True


@lean_step
def _may_be_next(floors: Floats, other: Floats) -> bool:
    # The margin covers rounding, so that a lane's answer does not depend on which lanes are beside it.
    open_lanes = 0
    for lane in range(len(other)):
        open_lanes += floors[lane] * 0.999 < other[lane] * other[lane]
    return open_lanes > 0


@lean_step
def _sum_distances(tile: Floats, clusters: _Clusters, cluster: int, scratch: _Scratch) -> None:
    centres, members, bounds = clusters
    centred, squares, sums = scratch
    for column in range(len(tile)):
        centre = centres[cluster, column]
        for lane in range(len(sums)):
            centred[column, lane] = tile[column, lane] - centre
    for lane in range(len(sums)):
        sums[lane] = 0.0
    stop = bounds[cluster + 1]
    for first in range(bounds[cluster], stop, _GROUP):
        _square_to_group(centred, members, first, squares)
        for member in range(min(_GROUP, stop - first)):
            for lane in range(len(sums)):
                sums[lane] += np.sqrt(squares[member, lane])


@lean_step
def _square_to_group(centred: Floats, members: Floats, first: int, squares: Floats) -> None:
    a = b = c = d = spread(np.float32(0))
    minus = spread(np.float32(-1))
    row = np.uint64(first)
    for column in range(len(centred)):
        values = load(centred, column)
        gap = multiply_add(minus, spread(members[row, column]), values)
        a = multiply_add(gap, gap, a)
        gap = multiply_add(minus, spread(members[row + np.uint64(1), column]), values)
        b = multiply_add(gap, gap, b)
        gap = multiply_add(minus, spread(members[row + np.uint64(2), column]), values)
        c = multiply_add(gap, gap, c)
        gap = multiply_add(minus, spread(members[row + np.uint64(3), column]), values)
        d = multiply_add(gap, gap, d)
    store(squares, 0, a)
    store(squares, 1, b)
    store(squares, 2, c)
    store(squares, 3, d)
