"""How far each point is from its k-th nearest, and whether a tree can answer such questions in reasonable time."""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.vectors.kd_search import (
    CALL_WORK,
    Scratch,
    enter,
    in_reach,
    near,
    pop,
    scratch,
    square_to,
    start_walk,
    sweep,
)
from clusterql.engine.vectors.kd_tree import SCREENED_COLUMNS, Tree, build
from clusterql.engine.vectors.tiles import WIDTH, first_lane
from clusterql.errors import InputError

MOST_WORK = 4e12  # differences of coordinates: a few minutes on one thread
MOST_NEIGHBOURS = 2e9  # points times k
_SCREEN_GAIN = 4  # times as many are screened in that time
_PROBES = 5
_TREELESS = 64  # columns from which a tree is not worth building just to probe it


def searchable(points: Floats, searches: float) -> Tree:
    """The points' tree, unless a few trial searches show that it prunes too little for `searches` from each point."""
    count, columns = points.shape
    most = MOST_WORK * (_SCREEN_GAIN if columns >= SCREENED_COLUMNS else 1)
    all_pairs = searches * count * count * columns
    if columns < _TREELESS or all_pairs <= 25 * most:
        tree = build(points, screened=True)
        if all_pairs <= most:
            return tree
        leaves = [(2 * probe + 1) * len(tree.tiles) // (2 * _PROBES) for probe in range(_PROBES)]
        work = runtime.parallel(lambda leaf: _probe(tree, leaf), leaves)
        if searches * np.mean(work) * WIDTH * len(tree.tiles) <= most:
            return tree
    raise InputError(
        f"finding neighbours among {count:,} rows of {columns:,} dimensions would take too long. Up to "
        f"{int((most / searches / columns) ** 0.5):,} such rows always work. Take a sample, reduce the "
        "dimensions with pca, or use kmeans"
    )


def _probe(tree: Tree, leaf: int) -> int:
    """The tile rows that a leaf's search reads."""
    space, squares = scratch(tree, (WIDTH, 2)), np.empty(len(tree.order))
    asking = np.arange(leaf * WIDTH, min((leaf + 1) * WIDTH, len(squares)))
    _measure(tree, space, 0, len(asking), asking, squares)
    return int(space.stack[0]) * tree.tiles.shape[1]


def core_squares(tree: Tree, k: int, asking: Ints | None = None) -> Floats:
    """By slot, the squared distance to the k-th nearest point, for all or for `asking`. A point is its own first."""
    count = len(tree.order)
    k = min(k, count)
    if count * k > MOST_NEIGHBOURS:
        raise InputError(f"min_points can be at most {int(MOST_NEIGHBOURS / count):,} for {count:,} rows")
    squares = np.zeros(len(tree.tiles) * WIDTH)
    if k > 1:
        sweep(_measure, tree, scratch(tree, (WIDTH, k)), np.arange(count) if asking is None else asking, squares)
    return squares


@lean_kernel
def _measure(tree: Tree, space: Scratch, start: int, stop: int, asking: Ints, squares: Floats) -> int:
    """Leaves at the bottom of the stack how many tiles the last walk read."""
    limits, heaps, work, reads = space.limits, space.notes, 0, 0
    while start < stop and work < CALL_WORK:
        (count, depth), reads = start_walk(tree, space, asking, start, stop), 0
        for lane in range(count):
            limits[lane] = np.inf
            for place in range(heaps.shape[1]):
                heaps[lane, place] = np.inf
        while depth:
            depth, node, lanes = pop(space, depth)
            depth, lanes = enter(tree, space, depth, node, in_reach(tree, space, node, lanes))
            leaf, reads = node - tree.base, reads + 1
            while lanes:
                lane, lanes, reads = first_lane(lanes), lanes & (lanes - 1), reads + 1
                found = near(tree, space, lane, leaf)
                while found:
                    end, found = first_lane(found), found & (found - 1)
                    if space.squares[end] < limits[lane]:
                        square = square_to(tree, space, lane, leaf * WIDTH + end)
                        _replace_largest(heaps, lane, min(square, limits[lane]))
                        limits[lane] = heaps[lane, 0]
        for lane in range(count):
            squares[space.slots[lane]] = limits[lane]
        start, work = start + count, work + reads * tree.tiles.shape[1] + 8 * heaps.size
    space.stack[0] = reads
    return start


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
