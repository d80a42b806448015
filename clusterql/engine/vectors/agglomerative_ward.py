"""Ward's linkage (Ward 1963) in linear memory, by merging all mutual nearest neighbours in each round.

A merged cluster is never nearer to a third than both its parts were (Bruynooghe 1977). So the rounds give the same
hierarchy as one merge at a time, and only clusters whose neighbour has merged need to search again.
"""

from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.vectors.core_distances import searchable
from clusterql.engine.vectors.kd_tree import CALL_WORK, Scratch, Tree, build, descend, resume, start_walk, sweep
from clusterql.engine.vectors.merges import Edges
from clusterql.engine.vectors.tiles import WIDTH, first_lane, near_box, near_point

_ASKING, _GONE = -1, -2  # in place of a neighbour
_SEARCHES = 10  # from every point, that the rounds come to where the tree prunes little
_ROUNDING = 1 + 1e-12
_THREAD_WORK = 2_000_000  # searches times clusters times columns, below which threads cost more than they give


class _Clusters(NamedTuple):
    """By slot. The tree's tiles hold the centroids."""

    point: Ints  # any member
    size: Floats
    height: Floats  # of the merge that made it, as a cost
    neighbour: Ints
    cost: Floats  # of merging with the neighbour: what that adds to the sum of squares


def ward(points: Floats, weights: Floats) -> Edges:
    live = len(points)
    edges, tree = Edges.empty(live - 1), searchable(points, _SEARCHES)
    clusters = _Clusters(np.arange(live), weights, np.zeros(live), np.full(live, _ASKING), np.zeros(live))
    while True:
        slots = np.argsort(tree.order)
        clusters = _moved(clusters, tree.order, slots)
        live = _thin_out(tree, clusters, edges)
        if live == 1:
            return Edges(edges.a, edges.b, np.sqrt(2 * edges.height))
        kept = np.flatnonzero(clusters.neighbour != _GONE)
        clusters = _moved(clusters, kept, np.cumsum(clusters.neighbour != _GONE) - 1)
        tree = build(tree.tiles[kept // WIDTH, :, kept % WIDTH])


def _moved(clusters: _Clusters, sources: Ints, destinations: Ints) -> _Clusters:
    moved = _Clusters._make(values[sources] for values in clusters)
    known = moved.neighbour >= 0
    moved.neighbour[known] = destinations[moved.neighbour[known]]
    return moved


def _thin_out(tree: Tree, clusters: _Clusters, edges: Edges) -> int:
    """Merge until the tree is so empty that a new one pays. Counts the clusters left."""
    live = asking = len(tree.order)
    smallest = np.full(2 * tree.base, np.inf)
    _find_smallest(tree, clusters.size, smallest)
    enough = live * 2 // 3 if live > 8 * WIDTH else 1
    while live > enough:
        runtime.checkpoint(f"{live:,} clusters")
        if asking * live * tree.tiles.shape[1] > _THREAD_WORK:
            sweep(_search, tree, clusters, smallest)
        else:
            resume(_search, tree, 0, len(tree.tiles), clusters, smallest)
        live, asking = _merge_mutual(tree, clusters, live, edges)
    return live


@lean_kernel
def _find_smallest(tree: Tree, sizes: Floats, smallest: Floats) -> None:
    """The least size in each node. Sizes only grow, so it stays a bound."""
    for slot in range(len(sizes)):
        node = tree.base + slot // WIDTH
        while node and sizes[slot] < smallest[node]:
            smallest[node], node = sizes[slot], node >> 1


@lean_kernel
def _search(tree: Tree, space: Scratch, leaf: int, stop: int, clusters: _Clusters, smallest: Floats) -> int:
    """Clusters of sizes a and b cost their squared distance over 1 / a + 1 / b."""
    tiles, (stack, limits, squares, shares), reads = tree.tiles, space, 0
    while leaf < stop and reads * tiles.shape[1] < CALL_WORK:
        first, asking = leaf * WIDTH, 0
        count = min(WIDTH, len(tree.order) - first)
        costs = clusters.cost[first : first + count]
        for lane in range(count):
            shares[lane, 0] = 1 / clusters.size[first + lane]
            if clusters.neighbour[first + lane] == _ASKING:
                asking, costs[lane] = asking | 1 << lane, np.inf
        depth = start_walk(tree, stack, leaf)
        while depth and asking:
            depth, reads = depth - 1, reads + 1
            node = stack[depth]
            share = 1 / smallest[node]
            for lane in range(count):
                limits[lane] = costs[lane] * (shares[lane, 0] + share) * _ROUNDING + 1e-300
            lanes = near_box(tiles, leaf, tree.low, tree.high, node, limits) & asking
            if lanes and node < tree.base:
                depth = descend(tree, stack, depth, node, leaf, lanes)
                continue
            other = node - tree.base
            while lanes:
                lane, lanes, reads = first_lane(lanes), lanes & (lanes - 1), reads + 1
                found = near_point(tiles, other, tiles, leaf, lane, limits[lane], squares)
                while found:
                    end, found = first_lane(found), found & (found - 1)
                    slot = other * WIDTH + end
                    _offer(clusters, first + lane, slot, squares[end] / (shares[lane, 0] + 1 / clusters.size[slot]))
        leaf += 1
    return leaf


@lean_step
def _offer(clusters: _Clusters, slot: int, other: int, cost: float) -> None:
    """Both ends rank a tie alike, by XOR, and so an even grid pairs off in one round."""
    best = clusters.cost[slot]
    if other != slot and (cost < best or (cost == best and slot ^ other < slot ^ clusters.neighbour[slot])):
        clusters.cost[slot], clusters.neighbour[slot] = cost, other


@lean_kernel
def _merge_mutual(tree: Tree, clusters: _Clusters, live: int, edges: Edges) -> tuple[int, int]:
    """Counts the clusters left, and those that must search again."""
    neighbour, before, asking = clusters.neighbour, live, 0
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
            clusters.height[keeper], neighbour[keeper], neighbour[gone] = height, _ASKING, _GONE
            clusters.cost[keeper] = clusters.cost[gone] = -1.0
            live -= 1
    for slot in range(len(neighbour)):
        # Old ties can form a cycle with no mutual pair in it. Fresh answers cannot.
        if neighbour[slot] >= 0 and (clusters.cost[neighbour[slot]] < 0 or live == before):
            neighbour[slot] = _ASKING
        asking += neighbour[slot] == _ASKING
    return live, asking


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
