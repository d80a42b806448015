"""The walk of a k-d tree by a tile of queries, one in each lane.

A search kernel calls `start_walk`, and then `pop`, `in_reach` and `enter` until the stack is empty. At a leaf, `near`
gives each lane its candidates, and `square_to` the squared distance to one of them.

In few columns the queries come from one leaf, so that they meet the same boxes. In many, boxes prune little, and a walk
is a blocked comparison of all pairs: the queries fill the tile, and a float32 product screens each leaf for them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import STEP, kernel_with, lean_step, unsigned
from clusterql.engine.lanes import below, broadcast, load, store
from clusterql.engine.vectors.kd_tree import Tree
from clusterql.engine.vectors.nearest import in_blocks, squared_distance
from clusterql.engine.vectors.screen import UNDERFLOW, empty_tiles, scores
from clusterql.engine.vectors.tiles import WIDTH, first_lane, near_box, near_point

CALL_WORK = 4_000_000  # tile rows that a kernel reads before it returns: some tens of milliseconds
ALL = (1 << WIDTH) - 1
_IDLE = 63  # a place above any stack, which tells whether the last box turned no lane away
_NO_SCREEN = (np.empty((0, 0), np.float32),) * 2
_called = kernel_with(**STEP | {"forceinline": False})


class Scratch(NamedTuple):
    stack: Ints  # a node above the lanes that ask for it
    slots: Ints  # of the queries
    query: Floats  # one tile
    limits: Floats  # by lane: only a squared distance below this matters
    squares: Floats  # from one query to each lane of a leaf
    notes: Floats  # whatever else a search keeps
    shrunk: Floats  # the queries, for the screen
    scores: Floats  # (queries, lanes of the leaf)


def scratch(tree: Tree, notes: tuple[int, ...] = (WIDTH, 1)) -> Scratch:
    columns, (shrunk, scores) = tree.tiles.shape[1], _NO_SCREEN
    if len(tree.rows):
        shrunk, scores = np.empty((WIDTH, columns + 1), np.float32), np.empty((WIDTH, WIDTH), np.float32)
    query = empty_tiles(1, columns, np.float64)
    query.fill(0)
    stack, slots = np.zeros(_IDLE + 1, np.int64), np.empty(WIDTH, np.int64)
    return Scratch(stack, slots, query, np.zeros(WIDTH), np.empty(WIDTH), np.zeros(notes), shrunk, scores)


def resume(search: Callable[..., int], tree: Tree, space: Scratch, start: int, stop: int, *arguments: Any) -> None:
    """Run a kernel that works from `start` until it has done `CALL_WORK`, and returns where to go on."""
    while start < stop and (start := search(tree, space, start, stop, *arguments)) < stop:
        runtime.checkpoint()


def block_size(tree: Tree) -> int:
    """Queries that pay for a thread. A search costs more in more dimensions and in a larger tree."""
    leaves, columns, _ = tree.tiles.shape
    return WIDTH * max(2, 2048 // max(columns, 2) ** 2, 32_768 // (columns * leaves))


def sweep(search: Callable[..., int], tree: Tree, space: Scratch, asking: Ints, *arguments: Any) -> None:
    """`resume` over the rising slots `asking`. If they are many, on all threads, with scratch like `space` for each."""
    if len(asking) <= WIDTH or len(asking) <= block_size(tree):
        resume(search, tree, space, 0, len(asking), asking, *arguments)
        return

    def block(start: int, stop: int) -> None:
        resume(search, tree, scratch(tree, space.notes.shape), start, stop, asking, *arguments)

    in_blocks(block, len(asking), block_size(tree))


@lean_step
def _gather(tiles: Floats, slots: Ints, count: int, query: Floats) -> None:
    if count == WIDTH and slots[0] // WIDTH == slots[WIDTH - 1] // WIDTH:
        for column in range(len(query)):
            store(query, column, load(tiles[slots[0] // WIDTH], column))
        return
    for lane in range(count):
        leaf, source = unsigned(slots[lane] // WIDTH), unsigned(slots[lane] % WIDTH)
        for column in range(len(query)):
            query[column, lane] = tiles[leaf, column, source]


@_called
def start_walk(tree: Tree, space: Scratch, asking: Ints, start: int, stop: int) -> tuple[int, int]:
    """Take queries from `asking[start:stop]`. Gives their number and the stack's depth.

    The stacked subtrees cover the tree. The first query's leaf comes off first, and its relatives next.
    """
    leaf, count = asking[start] // WIDTH, 0
    while count < min(WIDTH, stop - start) and (len(tree.rows) or asking[start + count] // WIDTH == leaf):
        space.slots[count], count = asking[start + count], count + 1
    _gather(tree.tiles, space.slots, count, space.query[0])
    for lane in range(count if len(tree.rows) else 0):
        slot = space.slots[lane]
        for column in range(space.shrunk.shape[1]):
            space.shrunk[lane, column] = tree.screen[slot // WIDTH, column, slot % WIDTH]
    node, depth, lanes = tree.base + leaf, first_lane(tree.base), (1 << count) - 1
    for level in range(depth):
        push(space, depth - 1 - level, (node >> level) ^ 1, lanes)
    return count, push(space, depth, node, lanes)


@lean_step
def push(space: Scratch, depth: int, node: int, lanes: int) -> int:
    space.stack[unsigned(depth)] = node << WIDTH | lanes
    return depth + 1


@lean_step
def pop(space: Scratch, depth: int) -> tuple[int, int, int]:
    """The new depth, a node, and the lanes that ask for it."""
    entry = space.stack[unsigned(depth - 1)]
    return depth - 1, entry >> WIDTH, entry & ALL


@lean_step
def in_reach(tree: Tree, space: Scratch, node: int, lanes: int) -> int:
    """Those of the lanes whose limits may reach a node's box."""
    if not lanes:
        return 0
    # A small box costs a good share of screening its leaves, so it is tried only while boxes turn lanes away.
    if len(tree.rows) and node >= tree.base // 2 and space.stack[_IDLE]:
        return lanes if tree.low[node, 0] <= tree.high[node, 0] else 0
    reached = int(lanes & near_box(space.query, 0, tree.low, tree.high, node, space.limits))
    space.stack[_IDLE] = lanes == reached
    return reached


@lean_step
def enter(tree: Tree, space: Scratch, depth: int, node: int, lanes: int) -> tuple[int, int]:
    """Stack an inner node's children, the nearer on top. Gives the depth, and the lanes that have come to a leaf."""
    if lanes and node < tree.base:
        axis = unsigned(tree.axis[unsigned(node)])
        right = 1 if space.query[0, axis, unsigned(first_lane(lanes))] > tree.high[unsigned(2 * node), axis] else 0
        return push(space, push(space, depth, 2 * node + 1 - right, lanes), 2 * node + right, lanes), 0
    if lanes and len(tree.rows):
        _screen(tree.screen, node - tree.base, space.shrunk, lanes, space.scores)
    return depth, lanes


@_called
def _screen(tiles: Floats, leaf: int, shrunk: Floats, lanes: int, result: Floats) -> None:
    while lanes:
        p, lanes = first_lane(lanes), lanes & (lanes - 1)
        q, lanes = first_lane(lanes) if lanes else p, lanes & (lanes - 1)
        r, lanes = first_lane(lanes) if lanes else p, lanes & (lanes - 1)
        s, lanes = first_lane(lanes) if lanes else p, lanes & (lanes - 1)
        a, b, c, d = scores(tiles[leaf], shrunk, (unsigned(p), unsigned(q), unsigned(r), unsigned(s)))
        store(result, p, a)
        store(result, q, b)
        store(result, r, c)
        store(result, s, d)


@lean_step
def near(tree: Tree, space: Scratch, lane: int, leaf: int) -> int:
    """The points of the entered leaf that may be within a lane's limit. `space.squares` gets bounds from below."""
    if not len(tree.rows):
        return int(near_point(tree.tiles, leaf, space.query, 0, lane, space.limits[unsigned(lane)], space.squares))
    own, factor = space.shrunk[lane, space.shrunk.shape[1] - 1] + UNDERFLOW, -2 / (tree.scale * tree.scale)
    for end in range(len(space.squares)):
        space.squares[end] = (space.scores[unsigned(lane), end] + own) * factor
    return int(np.int64(below(load(space.squares, 0), broadcast(space.limits[lane]))))


@lean_step
def square_to(tree: Tree, space: Scratch, lane: int, slot: int) -> float:
    """The squared distance to a slot that `near` has just given."""
    if len(tree.rows):
        return squared_distance(tree.rows, tree.order[space.slots[lane]], tree.rows, tree.order[slot])
    return float(space.squares[unsigned(slot & WIDTH - 1)])
