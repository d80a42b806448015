"""The minimum spanning tree of points, by Borůvka's rounds on a k-d tree (March, Ram and Gray 2010).

An edge costs the largest of its squared length and the `cores` of its two ends, which is HDBSCAN's mutual reachability.
"""

from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.vectors.kd_search import (
    CALL_WORK,
    Scratch,
    block_size,
    enter,
    in_reach,
    near,
    pop,
    resume,
    scratch,
    square_to,
    start_walk,
)
from clusterql.engine.vectors.kd_tree import Tree, root
from clusterql.engine.vectors.merges import Edges
from clusterql.engine.vectors.nearest import in_blocks
from clusterql.engine.vectors.tiles import WIDTH, differing, first_lane

SEARCHES = 4  # from every point, that the rounds come to where the tree prunes little
_MOST_BLOCKS = 16  # each has its own bounds, so that no thread's luck decides a tie


class _Forest(NamedTuple):
    """By slot, except for `shared`."""

    cores: Floats
    component: Floats  # whole numbers from 0, as floats for `differing`
    shared: Floats  # by node: the component of all its points, or -1
    floor: Floats  # no edge from here to another component costs less
    target: Ints  # the end of an edge that costs just that, or -1


def spanning_tree(tree: Tree, cores: Floats | None = None) -> Edges:
    count, leaves = len(tree.order), len(tree.tiles)
    cores = np.zeros(leaves * WIDTH) if cores is None else cores
    component = np.minimum(np.arange(leaves * WIDTH, dtype=np.float64), count - 1)
    forest = _Forest(cores, component, np.empty(2 * tree.base), cores.copy(), np.full(count, -1))
    edges = Edges.empty(count - 1)
    components = count
    while components > 1:
        runtime.checkpoint(f"{components:,} components")
        bounds, sources = np.full(components, np.inf), np.full(components, -1)
        _share(tree, forest)
        _cheapest(forest, bounds, sources)
        # The largest component is the dearest to search from, and the others will find it.
        largest = np.bincount(component.astype(np.int64)).argmax()
        bounds[largest] = sources[largest] = -1
        _search_all(tree, forest, bounds)
        _cheapest(forest, bounds, sources)
        components = _join(forest, sources, np.arange(components), np.full(components, -1), edges)
    return Edges(tree.order[edges.a], tree.order[edges.b], np.sqrt(edges.height))


def _search_all(tree: Tree, forest: _Forest, bounds: Floats) -> None:
    asking = np.flatnonzero((forest.floor < bounds[forest.component.astype(np.int64)])[: len(tree.order)])
    size = max(block_size(tree), WIDTH * -(-len(asking) // (WIDTH * _MOST_BLOCKS)))

    def block(start: int, stop: int) -> None:
        resume(_search, tree, scratch(tree), start, stop, asking, forest, bounds.copy())

    in_blocks(block, len(asking), size)


@lean_kernel
def _share(tree: Tree, forest: _Forest) -> None:
    shared, component = forest.shared, forest.component
    for leaf in range(tree.base):
        first = min(leaf, len(tree.tiles) - 1) * WIDTH
        shared[tree.base + leaf] = -1.0 if differing(component, first, component[first]) else component[first]
    for node in range(tree.base - 1, 0, -1):
        shared[node] = shared[2 * node] if shared[2 * node] == shared[2 * node + 1] else -1.0


@lean_kernel
def _cheapest(forest: _Forest, bounds: Floats, sources: Ints) -> None:
    """The cheapest known edge out of each component. Edges that have fallen inside one are forgotten."""
    for slot in range(len(forest.target)):
        own = int(forest.component[slot])
        if forest.target[slot] < 0 or forest.component[forest.target[slot]] == own:
            forest.target[slot] = -1
        elif forest.floor[slot] < bounds[own]:
            bounds[own], sources[own] = forest.floor[slot], slot


@lean_kernel
def _search(tree: Tree, space: Scratch, start: int, stop: int, slots: Ints, forest: _Forest, bounds: Floats) -> int:
    """Look for an edge from each point that might better its component's bound."""
    limits, owners, reads = space.limits, space.notes, 0
    while start < stop and reads * tree.tiles.shape[1] < CALL_WORK:
        (count, depth), asking = start_walk(tree, space, slots, start, stop), int(np.int64(0))
        for lane in range(count):
            owners[lane, 0] = forest.component[space.slots[lane]]
            bound = bounds[int(owners[lane, 0])]
            # Where boxes prune little a bound saves little, and an exact answer may serve for several rounds.
            limits[lane] = np.inf if len(tree.rows) else bound
            asking |= (1 if forest.floor[space.slots[lane]] < bound else 0) << lane
        start, reads = start + count, reads + 1 + _walk(tree, space, depth, asking, forest)
        while asking:
            lane, asking = first_lane(asking), asking & (asking - 1)
            own = int(owners[lane, 0])
            forest.floor[space.slots[lane]], bounds[own] = limits[lane], min(bounds[own], limits[lane])
    return start


@lean_step
def _walk(tree: Tree, space: Scratch, depth: int, asking: int, forest: _Forest) -> int:
    limits, owners, reads = space.limits, space.notes, 0
    while depth and asking:
        depth, node, lanes = pop(space, depth)
        lanes &= asking & differing(owners, 0, forest.shared[node])
        depth, lanes = enter(tree, space, depth, node, in_reach(tree, space, node, lanes))
        first, reads = (node - tree.base) * WIDTH, reads + 1
        while lanes:
            lane, lanes, reads = first_lane(lanes), lanes & (lanes - 1), reads + 1
            found = near(tree, space, lane, node - tree.base) & differing(forest.component, first, owners[lane, 0])
            if not found:
                continue
            slot, best = space.slots[lane], limits[lane]
            floor, target = forest.floor[slot], forest.target[slot]
            while found:
                end, found = first_lane(found), found & (found - 1)
                cost = max(space.squares[end], forest.cores[first + end], floor)
                if len(tree.rows) and cost < best:
                    cost = max(cost, square_to(tree, space, lane, first + end))
                target, best = first + end if cost < best else target, min(cost, best)
            limits[lane], forest.target[slot] = best, target
            asking &= ~((1 if best <= floor else 0) << lane)
    return reads


@lean_kernel
def _join(forest: _Forest, sources: Ints, parent: Ints, numbers: Ints, edges: Edges) -> int:
    """Add each component's edge, unless equal costs close a cycle. Renumber the components and count them."""
    component, edge = forest.component, len(forest.target) - len(sources)
    for own in range(len(sources)):
        slot = sources[own]
        if slot >= 0:
            first, second = root(parent, own), root(parent, int(component[forest.target[slot]]))
            if first != second:
                parent[first] = second
                edges.a[edge], edges.b[edge], edges.height[edge] = slot, forest.target[slot], forest.floor[slot]
                edge += 1
    count = 0
    for slot in range(len(component)):
        own = root(parent, int(component[slot]))
        if numbers[own] < 0:
            numbers[own], count = count, count + 1
        component[slot] = numbers[own]
    return count
