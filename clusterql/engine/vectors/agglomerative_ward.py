"""Ward's linkage (Ward 1963) in linear memory, by merging all mutual nearest neighbours in each round.

A merged cluster is never nearer to a third than both its parts were (Bruynooghe 1977). So the rounds give the same
hierarchy as one merge at a time, and only clusters whose neighbour has merged need to search again.
"""

from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.lanes import below, broadcast, load, multiply_add, store
from clusterql.engine.vectors.core_distances import searchable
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
from clusterql.engine.vectors.kd_tree import Tree, build, fill_screen
from clusterql.engine.vectors.merges import Edges
from clusterql.engine.vectors.tiles import WIDTH, first_lane

_UNKNOWN, _GONE, _MERGED = -1, -2, -3  # in place of a neighbour; the last only while a round merges
_SEARCHES = 4  # from every point, that the rounds come to where the tree prunes little
_ROUNDING = 1 + 1e-12
_EAGER = 0.04  # the share of the waiting clusters that search in a round without being needed


class _Clusters(NamedTuple):
    """By slot. The tree's tiles hold the centroids."""

    point: Ints  # any member
    size: Floats
    height: Floats  # of the merge that made it, as a cost
    neighbour: Ints
    cost: Floats  # of merging with the neighbour: what that adds to the sum of squares. If unknown, a bound from below


def ward(points: Floats, weights: Floats) -> Edges:
    live = len(points)
    edges, tree = Edges.empty(live - 1), searchable(points, _SEARCHES)
    clusters = _Clusters(np.arange(live), weights, np.zeros(live), np.full(live, _UNKNOWN), np.zeros(live))
    while True:
        slots = np.argsort(tree.order)
        clusters = _moved(clusters, tree.order, slots)
        live = _thin_out(tree, clusters, edges)
        if live == 1:
            return Edges(edges.a, edges.b, np.sqrt(2 * edges.height))
        kept = np.flatnonzero(clusters.neighbour != _GONE)
        clusters = _moved(clusters, kept, np.cumsum(clusters.neighbour != _GONE) - 1)
        centroids = tree.rows[tree.order[kept]] if len(tree.rows) else tree.tiles[kept // WIDTH, :, kept % WIDTH]
        tree = build(centroids, screened=True)


def _moved(clusters: _Clusters, sources: Ints, destinations: Ints) -> _Clusters:
    moved = _Clusters._make(values[sources] for values in clusters)
    known = moved.neighbour >= 0
    moved.neighbour[known] = destinations[moved.neighbour[known]]
    return moved


def _thin_out(tree: Tree, clusters: _Clusters, edges: Edges) -> int:
    """Merge until the tree is so empty that a new one pays. Counts the clusters left."""
    live = len(tree.order)
    shares, largest = np.zeros(len(tree.tiles) * WIDTH), np.zeros(2 * tree.base)
    _find_shares(tree, clusters.size, shares, largest)
    space, patient = scratch(tree, (2, WIDTH)), len(tree.rows) > 0
    enough = live * 2 // 3 if live > 8 * WIDTH else 1
    while live > enough:
        runtime.checkpoint(f"{live:,} clusters")
        sweep(_search, tree, space, _asking(clusters, patient), clusters, shares, largest)
        before, live = live, _merge_mutual(tree, clusters, shares, live, edges, patient)
        # After a round with no merge, nobody waits.
        patient = len(tree.rows) > 0 and live < before
    return live


def _asking(clusters: _Clusters, patient: bool) -> Ints:
    """The clusters that search in this round.

    In many columns a few hubs are the neighbours of all, and an outlier would search again each time that its hub
    merged. So a cluster waits until it is another's neighbour, or among those that may be cheapest to merge.
    """
    unknown = clusters.neighbour == _UNKNOWN
    if patient and len(costs := clusters.cost[unknown]) > WIDTH:
        rank = max(WIDTH, int(_EAGER * len(costs)))
        due = clusters.cost <= np.partition(costs, rank)[rank]
        due[clusters.neighbour[clusters.neighbour >= 0]] = True
        unknown &= due
    return unknown.nonzero()[0]


@lean_kernel
def _find_shares(tree: Tree, sizes: Floats, shares: Floats, largest: Floats) -> None:
    """One over each size, and the largest of these in each node. Sizes only grow, so that stays a bound."""
    for slot in range(len(sizes)):
        shares[slot], node = 1 / sizes[slot], tree.base + slot // WIDTH
        while node and shares[slot] > largest[node]:
            largest[node], node = shares[slot], node >> 1


@lean_kernel
def _search(
    tree: Tree,
    space: Scratch,
    start: int,
    stop: int,
    asking: Ints,
    clusters: _Clusters,
    shares: Floats,
    largest: Floats,
) -> int:
    """Clusters of sizes a and b cost their squared distance over 1 / a + 1 / b.

    So a neighbour's squared distance is below a line in 1 / b. `space.notes` holds its slopes and then its intercepts.
    """
    lines, reads = space.notes, 0
    while start < stop and reads * tree.tiles.shape[1] < CALL_WORK:
        count, depth = start_walk(tree, space, asking, start, stop)
        for lane in range(count):
            clusters.cost[space.slots[lane]] = lines[0, lane] = lines[1, lane] = np.inf
        while depth:
            depth, node, lanes = pop(space, depth)
            store(space.limits, 0, multiply_add(load(lines, 0), broadcast(largest[node]), load(lines, 1)))
            depth, lanes = enter(tree, space, depth, node, in_reach(tree, space, node, lanes))
            leaf, reads = node - tree.base, reads + 1
            while lanes:
                lane, lanes, reads = first_lane(lanes), lanes & (lanes - 1), reads + 1
                found = near(tree, space, lane, leaf)
                if not found:
                    continue
                reach = multiply_add(broadcast(lines[0, lane]), load(shares, leaf), broadcast(lines[1, lane]))
                slot, found = space.slots[lane], found & int(np.int64(below(load(space.squares, 0), reach)))
                while found:
                    other, found = leaf * WIDTH + first_lane(found), found & (found - 1)
                    _offer(clusters, slot, other, square_to(tree, space, lane, other) / (shares[slot] + shares[other]))
                lines[0, lane] = clusters.cost[slot] * _ROUNDING
                lines[1, lane] = lines[0, lane] * shares[slot] + 1e-300
        start += count
    return start


@lean_step
def _offer(clusters: _Clusters, slot: int, other: int, cost: float) -> None:
    """Both ends rank a tie alike, by XOR, and so an even grid pairs off in one round."""
    best = clusters.cost[slot]
    if other != slot and (cost < best or (cost == best and slot ^ other < slot ^ clusters.neighbour[slot])):
        clusters.cost[slot], clusters.neighbour[slot] = cost, other


@lean_kernel
def _merge_mutual(tree: Tree, clusters: _Clusters, shares: Floats, live: int, edges: Edges, patient: bool) -> int:
    """Counts the clusters left."""
    neighbour, before = clusters.neighbour, live
    for slot in range(len(neighbour)):
        other = neighbour[slot]
        if other > slot and neighbour[other] == slot:
            edge = len(edges.a) + 1 - live
            # Rounding must not put a merge below those that made its sides.
            height = max(clusters.cost[slot], clusters.height[slot], clusters.height[other])
            edges.a[edge], edges.b[edge], edges.height[edge] = clusters.point[slot], clusters.point[other], height
            keeper, gone = (slot, other) if clusters.size[slot] >= clusters.size[other] else (other, slot)
            clusters.size[keeper] += clusters.size[gone]
            _move_centroid(tree, keeper, gone, clusters.size[gone] / clusters.size[keeper])
            clusters.height[keeper], shares[keeper] = height, 1 / clusters.size[keeper]
            neighbour[keeper], neighbour[gone] = _MERGED, _GONE
            live -= 1
    # Old ties can form a cycle with no mutual pair in it. Fresh answers cannot.
    stuck = live == before and not patient
    for slot in range(len(neighbour)):
        if neighbour[slot] >= 0 and (neighbour[neighbour[slot]] < _UNKNOWN or stuck):
            neighbour[slot] = _UNKNOWN
    for slot in range(len(neighbour)):
        if neighbour[slot] == _MERGED:
            neighbour[slot] = _UNKNOWN
    return live


@lean_step
def _move_centroid(tree: Tree, keeper: int, gone: int, share: float) -> None:
    leaf, lane = keeper // WIDTH, keeper % WIDTH
    for column in range(tree.tiles.shape[1]):
        value = tree.tiles[leaf, column, lane]
        value += (tree.tiles[gone // WIDTH, column, gone % WIDTH] - value) * share
        tree.tiles[leaf, column, lane], tree.tiles[gone // WIDTH, column, gone % WIDTH] = value, np.nan
        node = tree.base + leaf
        while node and not tree.low[node, column] <= value <= tree.high[node, column]:
            tree.low[node, column] = min(tree.low[node, column], value)
            tree.high[node, column] = max(tree.high[node, column], value)
            node >>= 1
    if len(tree.rows):
        for column in range(tree.rows.shape[1]):
            tree.rows[tree.order[keeper], column] = tree.tiles[leaf, column, lane]
        fill_screen(tree, keeper, keeper + 1)
        tree.screen[gone // WIDTH, tree.tiles.shape[1], gone % WIDTH] = np.nan
