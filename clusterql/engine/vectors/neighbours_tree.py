"""Each point's nearest points, by a k-d tree. A tie at a distance above 0 goes to the lower row."""

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel
from clusterql.engine.vectors.kd_search import (
    CALL_WORK,
    Scratch,
    enter,
    in_reach,
    near,
    pop,
    scratch,
    start_walk,
    sweep,
)
from clusterql.engine.vectors.kd_tree import Tree, build
from clusterql.engine.vectors.neighbours_scan import insert
from clusterql.engine.vectors.tiles import WIDTH, first_lane


def by_tree(points: Floats, k: int) -> tuple[Ints, Floats]:
    """The rows of the k nearest, and their squared distances."""
    tree = build(points)
    found, squares = np.empty((len(points), k), np.int32), np.empty((len(points), k))
    sweep(_search, tree, scratch(tree), np.arange(len(points)), found, squares)
    return found, squares


@lean_kernel
def _search(tree: Tree, space: Scratch, start: int, stop: int, asking: Ints, found: Ints, squares: Floats) -> int:
    k, work = found.shape[1], 0
    while start < stop and work < CALL_WORK:
        work += WIDTH * k
        count, depth = start_walk(tree, space, asking, start, stop)
        for lane in range(count):
            space.limits[lane], row = np.inf, tree.order[space.slots[lane]]
            for place in range(k):
                found[row, place], squares[row, place] = -1, np.inf
        while depth:
            depth, node, lanes = pop(space, depth)
            depth, lanes = enter(tree, space, depth, node, in_reach(tree, space, node, lanes))
            first, work = (node - tree.base) * WIDTH, work + tree.tiles.shape[1]
            while lanes:
                lane, lanes, work = first_lane(lanes), lanes & (lanes - 1), work + tree.tiles.shape[1] + k
                ends = near(tree, space, lane, node - tree.base)
                if ends:
                    row = tree.order[space.slots[lane]]
                    while ends:
                        end, ends = first_lane(ends), ends & (ends - 1)
                        insert(found, squares, row, tree.order[first + end], space.squares[end])
                    space.limits[lane] = squares[row, k - 1] * (1 + 1e-15)  # a tie may still enter, unless at 0
        start += count
    return start
