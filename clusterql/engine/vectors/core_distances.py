"""How far each point is from its k-th nearest, and whether a tree can answer such questions in reasonable time."""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.vectors.kd_tree import (
    CALL_WORK,
    Scratch,
    Tree,
    build,
    descend,
    filled,
    scratch,
    start_walk,
    sweep,
)
from clusterql.engine.vectors.tiles import WIDTH, first_lane, near_box, near_point
from clusterql.errors import InputError

MOST_WORK = 4e12  # differences of coordinates: a few minutes on one thread
MOST_NEIGHBOURS = 2e9  # points times k
_PROBES = 5
_TREELESS = 64  # columns from which a tree is not worth building just to probe it


def searchable(points: Floats, searches: int) -> Tree:
    """The points' tree, unless a few trial searches show that it prunes too little for `searches` from each point."""
    count, columns = points.shape
    all_pairs = searches * count * count * columns
    if columns < _TREELESS or all_pairs <= 25 * MOST_WORK:
        tree = build(points)
        if all_pairs <= MOST_WORK:
            return tree
        leaves = [(2 * probe + 1) * len(tree.tiles) // (2 * _PROBES) for probe in range(_PROBES)]
        work = runtime.parallel(lambda leaf: _search(tree, scratch(2), leaf), leaves)
        if searches * np.mean(work) * WIDTH * len(tree.tiles) <= MOST_WORK:
            return tree
    raise InputError(
        f"finding neighbours among {count:,} rows of {columns:,} dimensions would take too long. Up to "
        f"{int((MOST_WORK / searches / columns) ** 0.5):,} such rows always work. Take a sample, reduce the "
        "dimensions with pca, or use kmeans"
    )


def core_squares(tree: Tree, k: int) -> Floats:
    """By slot, the squared distance to the k-th nearest point. The point itself is the first."""
    count = len(tree.order)
    k = min(k, count)
    if count * k > MOST_NEIGHBOURS:
        raise InputError(f"min_points can be at most {int(MOST_NEIGHBOURS / count):,} for {count:,} rows")
    squares = np.zeros(len(tree.tiles) * WIDTH)
    if k > 1:
        sweep(_measure, tree, squares, notes=k)
    return squares


@lean_kernel
def _measure(tree: Tree, space: Scratch, leaf: int, stop: int, squares: Floats) -> int:
    work = 0
    while leaf < stop and work < CALL_WORK:
        work += _search(tree, space, leaf) + 8 * space.notes.size
        for lane in range(WIDTH):
            squares[leaf * WIDTH + lane] = space.limits[lane]
        leaf += 1
    return leaf


@lean_kernel
def _search(tree: Tree, space: Scratch, leaf: int) -> int:
    """Leave each lane's k-th distance in `space.limits`, and count the tile rows read."""
    tiles, (stack, limits, squares, heaps) = tree.tiles, space
    for lane in range(WIDTH):
        limits[lane] = np.inf
        for place in range(heaps.shape[1]):
            heaps[lane, place] = np.inf
    depth, reads = start_walk(tree, stack, leaf), 0
    while depth:
        depth, reads = depth - 1, reads + 1
        node = stack[depth]
        lanes = near_box(tiles, leaf, tree.low, tree.high, node, limits) & filled(tree, leaf)
        if lanes and node < tree.base:
            depth = descend(tree, stack, depth, node, leaf, lanes)
            continue
        while lanes:
            lane, lanes, reads = first_lane(lanes), lanes & (lanes - 1), reads + 1
            found = near_point(tiles, node - tree.base, tiles, leaf, lane, limits[lane], squares)
            while found:
                square, found = squares[first_lane(found)], found & (found - 1)
                if square < limits[lane]:
                    _replace_largest(heaps, lane, square)
                    limits[lane] = heaps[lane, 0]
    return reads * tiles.shape[1]


@lean_step
def _replace_largest(heaps: Floats, lane: int, value: float) -> None:
    k = heaps.shape[1]
    if k <= 16:  # a row in falling order is a heap too, and is kept so without a branch
        for place in range(k - 1):
            ahead, here = heaps[lane, place + 1], heaps[lane, place]
            lower = value if value < here else here
            heaps[lane, place] = ahead if ahead > lower else lower
        heaps[lane, k - 1] = min(value, heaps[lane, k - 1])
        return
    place = 0
    while 2 * place + 1 < k:
        left = 2 * place + 1
        child = left + (1 if heaps[lane, min(left + 1, k - 1)] > heaps[lane, left] else 0)
        if heaps[lane, child] <= value:
            break
        heaps[lane, place] = heaps[lane, child]
        place = child
    heaps[lane, place] = value
