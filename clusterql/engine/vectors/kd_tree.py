"""A k-d tree (Bentley 1975) whose leaves are tiles, so that one instruction tests a query against a whole leaf.

Node 1 is the root, and node i has the children 2i and 2i + 1. A slot is a position in the tree: leaf * WIDTH + lane.
"""

from typing import Any, NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.vectors.nearest import as_points
from clusterql.engine.vectors.screen import empty_tiles, frame, shrink
from clusterql.engine.vectors.tiles import WIDTH
from clusterql.errors import InputError

BRANCH = 512  # leaves of a subtree that one thread takes
SCREENED_COLUMNS = 24  # from which a float32 product beats measuring each pair
LARGEST = 1e140  # squares of larger values, times a cluster's size, overflow
_AXIS_SAMPLE = 24
_NO_SCREEN = np.empty((0, 0)), np.empty((0, 0, WIDTH), np.float32), np.empty(0), 1.0


class Tree(NamedTuple):
    tiles: Floats  # (leaves, columns, WIDTH)
    low: Floats  # (nodes, columns); an empty node has low above high
    high: Floats
    axis: Ints  # the column that each inner node splits
    order: Ints  # the point in each slot
    base: int  # the node of leaf 0, a power of two
    # The rest is empty unless the tree is screened.
    rows: Floats  # a copy of the points
    screen: Floats  # the tiles, shrunk
    origin: Floats
    scale: float


def build(points: Floats, screened: bool = False) -> Tree:
    """Only a tree of many columns and a few leaves gets the screen that `screened` asks for."""
    count, columns = points.shape
    leaves = -(-count // WIDTH)
    base = 1 << (leaves - 1).bit_length()
    low, high = np.full((2 * base, columns), np.inf), np.full((2 * base, columns), -np.inf)
    screen: tuple[Floats, Floats, Floats, float] = _NO_SCREEN
    if screened and columns >= SCREENED_COLUMNS and leaves > 2:
        points = np.array(points, np.float64, order="C")
        screen = points, empty_tiles(leaves, columns + 1, np.float32), *frame(points)
        screen[1][-1] = np.nan
    points = as_points(np.asarray(points, np.float64))
    tiles = empty_tiles(leaves, columns, np.float64)
    tree = Tree(tiles, low, high, np.zeros(base, np.int64), np.arange(count), base, *screen)
    keys = np.empty(count)

    def grow(node: int) -> None:
        span = base >> node.bit_length() - 1
        _split(points, tree, keys, node, span, span if span > BRANCH else 2)
        if span <= BRANCH:
            _fill(points, tree, node * span - base, min((node + 1) * span - base, leaves))
            _enclose(tree, node, span)
            if len(tree.rows):
                fill_screen(tree, (node * span - base) * WIDTH, min(((node + 1) * span - base) * WIDTH, count))

    span = base
    while True:
        first = base // span
        runtime.parallel(grow, range(first, first - (-leaves // span)))
        if span <= BRANCH:
            break
        span //= 2
    if base > span:
        _enclose(tree, 1, base // span)
    if max(-min(low[1].tolist()), *high[1].tolist()) > LARGEST:
        raise InputError(f"values beyond {LARGEST:g} are too large to measure distances. Use scale := true")
    return tree


def by_point(tree: Tree, values: Any) -> Any:
    """From the order of the slots to that of the points."""
    result = np.empty(len(tree.order), values.dtype)
    result[tree.order] = values[: len(result)]
    return result


def square_limit(distance: float, points: Floats) -> float:
    """What a squared distance must stay below to count as `distance` or less.

    Centring rounds the points, and must not part those that were exactly that far apart, as on a grid.
    """
    distance = min(distance, 1e150) * (1 + (1e-6 if points.dtype == np.float32 else 1e-9))
    return max(distance * distance, 5e-324)


@lean_kernel
def fill_screen(tree: Tree, start: int, stop: int) -> None:
    """Of some slots, from their `rows`."""
    for slot in range(start, stop):
        shrink(tree.rows[tree.order[slot]], tree.origin, tree.scale, tree.screen[slot // WIDTH, :, slot % WIDTH])


@lean_step
def root(parent: Ints, item: int) -> int:
    """Find in a union-find forest, halving the path."""
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item


@lean_kernel
def _split(points: Floats, tree: Tree, keys: Floats, top: int, span: int, least_span: int) -> None:
    """Split the nodes from `top`, which spans `span` leaves, down to those that span `least_span`."""
    order, nodes = tree.order, 1
    while span >= least_span:
        for node in range(top * nodes, (top + 1) * nodes):
            start = (node * span - tree.base) * WIDTH
            middle, stop = start + span * WIDTH // 2, min(start + span * WIDTH, len(order))
            if middle < stop:
                axis = tree.axis[node] = _widest(points, order, start, stop)
                for slot in range(start, stop):
                    keys[np.uint64(slot)] = points[np.uint64(order[np.uint64(slot)]), np.uint64(axis)]
                _select(keys, order, start, middle, stop)
        span, nodes = span // 2, nodes * 2


@lean_step
def _widest(points: Floats, order: Ints, start: int, stop: int) -> int:
    stride = (stop - start) // _AXIS_SAMPLE
    widest, most = 0, -1.0
    for column in range(points.shape[1]):
        origin, total, square = points[order[stop - 1], column], 0.0, 0.0
        for draw in range(_AXIS_SAMPLE):
            value = points[order[start + draw * stride], column] - origin
            total += value
            square += value * value
        spread = square - total * total / (_AXIS_SAMPLE + 1)
        if spread > most:
            widest, most = column, spread
    return widest


@lean_step
def _select(keys: Floats, order: Ints, start: int, middle: int, stop: int) -> None:
    """Quickselect: no key before `middle` is above one from there on."""
    draw = start
    while start < middle < stop:
        draw = (draw * 1103515245 + 12345) & 0x7FFFFFFF
        count = stop - start
        a, b, c = keys[start + draw % count], keys[(start + stop) // 2], keys[start + (draw >> 9) % count]
        pivot = max(min(a, b), min(max(a, b), c))
        cut = _partition(keys, order, start, stop, pivot)
        if cut == start:
            cut = _partition(keys, order, start, stop, np.nextafter(pivot, np.inf))
            if cut >= middle or cut == start:
                return
        if cut <= middle:
            start = cut
        else:
            stop = cut


@lean_step
def _partition(keys: Floats, order: Ints, start: int, stop: int, pivot: float) -> int:
    """Without a branch, since none could be predicted."""
    cut = np.uint64(start)
    for slot in range(np.uint64(start), np.uint64(stop)):
        key, point = keys[slot], order[slot]
        keys[slot], order[slot] = keys[cut], order[cut]
        keys[cut], order[cut] = key, point
        cut += np.uint64(key < pivot)
    return int(np.int64(cut))


@lean_kernel
def _fill(points: Floats, tree: Tree, start: int, stop: int) -> None:
    for leaf in range(start, stop):
        count = min(WIDTH, len(tree.order) - leaf * WIDTH)
        for column in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for lane in range(WIDTH):
                value = points[tree.order[leaf * WIDTH + lane], column] if lane < count else np.nan
                tree.tiles[leaf, column, lane] = value
                low, high = value if value < low else low, value if value > high else high
            tree.low[tree.base + leaf, column], tree.high[tree.base + leaf, column] = low, high


@lean_kernel
def _enclose(tree: Tree, top: int, nodes: int) -> None:
    """Set the boxes from `top` down, given those of its `nodes` descendants on one level."""
    while nodes > 1:
        nodes //= 2
        for node in range(top * nodes, (top + 1) * nodes):
            for column in range(tree.low.shape[1]):
                tree.low[node, column] = min(tree.low[2 * node, column], tree.low[2 * node + 1, column])
                tree.high[node, column] = max(tree.high[2 * node, column], tree.high[2 * node + 1, column])
