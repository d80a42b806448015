"""Complete and average linkage by the nearest-neighbour chain (Murtagh 1983), without the matrix of distances.

A lone point's row of that matrix is computed when the chain reaches it, and a row is held only while its cluster
lives. No column is ever written: a row catches up on the merges that it missed when it is next read.
"""

import math
from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.vectors.kd_tree import build
from clusterql.engine.vectors.merges import Edges
from clusterql.engine.vectors.tiles import WIDTH, first_lane, near_point, sum_below
from clusterql.errors import InputError

MOST_POINTS = 100_000
MOST_WORK = 4e11  # points squared times columns: 32,000 points in 384 dimensions
MOST_BYTES = 4 << 30
_CALL_WORK = 200_000_000
_LONG_CHAIN = 64  # past this depth, lone points give their rows back
_DEPTH, _MERGED, _FREE = range(3)


class _Chain(NamedTuple):
    """A cluster goes by one of its slots."""

    size: Floats
    height: Floats
    barred: Floats  # infinite for a cluster that is in the chain or gone, else 0
    row: Ints  # where its distances are held, or -1
    seen: Ints  # how many merges its row knows of
    links: Ints  # the chain
    lengths: Floats  # from each link to the one before
    shares: Floats  # by merge: the second side's part of the whole
    free: Ints  # a stack of unused rows
    counts: Ints


def chain_linkage(points: Floats, weights: Floats, average: bool) -> Edges:
    count, columns = points.shape
    most = min(MOST_POINTS, int((MOST_WORK / columns) ** 0.5))
    if count > most:
        raise InputError(
            f"complete and average linkage compare all pairs, so they take at most {most:,} distinct rows of "
            f"{columns:,} dimensions, not {count:,}. Use linkage := 'ward' or 'single', or kmeans"
        )
    tree, edges = build(points), Edges.empty(count - 1)
    width = len(tree.tiles) * WIDTH
    # Only the rows that are used take up memory.
    rows = np.empty((min(count // 2 + _LONG_CHAIN + 2, MOST_BYTES // (8 * width)), width))
    chain = _Chain(
        size=weights[tree.order],
        height=np.zeros(count),
        barred=np.where(np.arange(width) < count, 0, np.inf),
        row=np.full(count, -1),
        seen=np.zeros(count, np.int64),
        links=np.zeros(count, np.int64),
        lengths=np.zeros(count),
        shares=np.zeros(count),
        free=np.arange(len(rows))[::-1].copy(),
        counts=np.array([0, 0, len(rows)]),
    )
    while chain.counts[_MERGED] < count - 1:
        runtime.checkpoint(f"{count - chain.counts[_MERGED]:,} clusters")
        if not _advance(tree.tiles, rows, chain, edges, average, max(1, _CALL_WORK // (count * (columns + 8)))):
            raise InputError(
                f"these rows need over {MOST_BYTES >> 30} GB under this linkage. Use linkage := 'ward' or a sample"
            )
    return Edges(tree.order[edges.a], tree.order[edges.b], edges.height)


@lean_kernel
def _advance(tiles: Floats, rows: Floats, chain: _Chain, edges: Edges, average: bool, steps: int) -> bool:
    """Lengthen the chain, or merge its last two links, `steps` times. False once the rows run out."""
    counts = chain.counts
    for _ in range(steps):
        depth, merged = counts[_DEPTH], counts[_MERGED]
        if merged == len(edges.a):
            break
        if depth == 0:
            depth = _extend(chain, depth, edges.a[merged - 1] if merged else 0, np.inf)
        tip = chain.links[depth - 1]
        if not _refresh(tiles, rows, chain, edges, tip, average):
            return False
        nearest, length = _nearest(rows[chain.row[tip]], chain.barred)
        if length < chain.lengths[depth - 1]:
            if depth > _LONG_CHAIN and chain.height[tip] == 0:
                _release(chain, tip)
            counts[_DEPTH] = _extend(chain, depth, nearest, length)
            continue
        keeper = chain.links[depth - 2]
        if not _refresh(tiles, rows, chain, edges, keeper, average):
            return False
        _merge(rows, chain, edges, keeper, tip, chain.lengths[depth - 1], average)
        counts[_DEPTH] = depth - 2
    return True


@lean_step
def _extend(chain: _Chain, depth: int, cluster: int, length: float) -> int:
    chain.links[depth], chain.lengths[depth], chain.barred[cluster] = cluster, length, np.inf
    return depth + 1


@lean_step
def _release(chain: _Chain, cluster: int) -> None:
    chain.free[chain.counts[_FREE]], chain.row[cluster] = chain.row[cluster], -1
    chain.counts[_FREE] += 1


@lean_step
def _combine(first: float, second: float, share: float, average: bool) -> float:
    """The update of Lance and Williams."""
    return first + (second - first) * share if average else (first if first > second else second)


@lean_kernel
def _refresh(tiles: Floats, rows: Floats, chain: _Chain, edges: Edges, cluster: int, average: bool) -> bool:
    if chain.row[cluster] < 0:
        if not chain.counts[_FREE]:
            return False
        chain.counts[_FREE] -= 1
        chain.row[cluster], chain.seen[cluster] = chain.free[chain.counts[_FREE]], 0
        row = rows[chain.row[cluster]]
        for leaf in range(len(tiles)):
            near_point(tiles, leaf, tiles, cluster // WIDTH, cluster % WIDTH, 0.0, row[leaf * WIDTH :])
        for slot in range(len(row)):
            row[slot] = math.sqrt(row[slot])
    row = rows[chain.row[cluster]]
    for merge in range(np.uint64(chain.seen[cluster]), np.uint64(chain.counts[_MERGED])):
        keeper, gone = np.uint64(edges.a[merge]), np.uint64(edges.b[merge])
        row[keeper] = _combine(row[keeper], row[gone], chain.shares[merge], average)
    chain.seen[cluster] = chain.counts[_MERGED]
    return True


@lean_step
def _nearest(row: Floats, barred: Floats) -> tuple[int, float]:
    nearest, least = 0, np.inf
    for first in range(0, len(row), WIDTH):
        lanes = sum_below(row, barred, first, least)
        while lanes:
            slot, lanes = first + first_lane(lanes), lanes & (lanes - 1)
            if row[slot] < least:
                nearest, least = slot, row[slot]
    return nearest, least


@lean_step
def _merge(rows: Floats, chain: _Chain, edges: Edges, keeper: int, gone: int, length: float, average: bool) -> None:
    merge = chain.counts[_MERGED]
    chain.size[keeper] += chain.size[gone]
    share = chain.shares[merge] = chain.size[gone] / chain.size[keeper]
    kept, lost = rows[chain.row[keeper]], rows[chain.row[gone]]
    for slot in range(len(kept)):
        kept[slot] = _combine(kept[slot], lost[slot], share, average)
    # A merged cluster's height is above 0, and rounding must not put it below the merges that made its sides.
    height = chain.height[keeper] = max(length, chain.height[keeper], chain.height[gone], 5e-324)
    edges.a[merge], edges.b[merge], edges.height[merge] = keeper, gone, height
    chain.barred[keeper], chain.counts[_MERGED] = 0.0, merge + 1
    _release(chain, gone)
