"""DBSCAN (Ester, Kriegel, Sander and Xu 1996): chains of dense points, with all else as noise.

No list of neighbours is ever held. Counting stops at `min_points`, and linking skips any subtree that is known to be
in the cluster already, so dense data costs no more than sparse. A border point joins its nearest core point, which
does not depend on the order of the points.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.vectors.core_distances import core_squares, searchable
from clusterql.engine.vectors.equal_rows import first_equal
from clusterql.engine.vectors.kd_search import (
    ALL,
    CALL_WORK,
    Scratch,
    block_size,
    enter,
    in_reach,
    near,
    pop,
    push,
    resume,
    scratch,
    square_to,
    start_walk,
    sweep,
)
from clusterql.engine.vectors.kd_tree import BRANCH, Tree, build, by_point, root, square_limit
from clusterql.engine.vectors.nearest import in_blocks
from clusterql.engine.vectors.tiles import WIDTH, count_lanes, first_lane, near_point

_SAMPLE = 4096  # points whose neighbours tell eps
_FEW_VALUES = 4  # times min_points: so few distinct points have no spacing to speak of
_NO_CORE, _MIXED = -2, -1  # in place of a slot that is linked to all of a node's core points


@dataclass(frozen=True)
class DenseClusters:
    labels: Labels
    eps: float


def dbscan(points: Floats, eps: float | None = None, min_points: int = 5, start: Labels | None = None) -> DenseClusters:
    """`min_points` counts the point itself, and a point at exactly `eps` is a neighbour. `start` is not needed."""
    tree = searchable(points, searches=1.5)
    leaves, space = len(tree.tiles), scratch(tree)
    if eps is None:
        eps = _estimate_eps(points, tree, max(min_points, 2))
    limit = square_limit(eps, points)
    runtime.checkpoint("core points")
    slots, crowds = np.arange(len(points)), np.zeros(leaves * WIDTH, np.int32)
    if min_points <= len(points):
        sweep(_find_cores, tree, space, slots, limit, min_points, crowds)
    cores = np.packbits(crowds >= min_points, bitorder="little").view("<u4").astype(np.int64)

    runtime.checkpoint("linking")
    parent, fellows = np.arange(leaves * WIDTH), np.zeros(leaves * WIDTH, np.int64)
    linked = np.full(2 * tree.base, _NO_CORE)
    for lowest, highest in pairwise([0, *_stages(tree)]):
        _link_branches(tree, lowest, highest, slots, limit, cores, parent, fellows, linked)

    clusters = np.full(leaves * WIDTH, -1, np.int32)
    _number(cores, parent, clusters)
    sparse = np.flatnonzero((crowds > 1) & (crowds < min_points))  # a point with no other in reach is noise
    sweep(_attach_borders, tree, space, sparse, limit, cores, linked, clusters)
    return DenseClusters(by_point(tree, clusters), eps)


def _stages(tree: Tree) -> list[int]:
    """The heights of the branches that are linked in turn, up to the whole tree."""
    levels = tree.base.bit_length() - 1
    if levels < 4 or len(tree.order) <= 2 * block_size(tree):
        return [levels]
    return sorted({min(levels - 3, BRANCH.bit_length() - 1), levels - 3, levels - 1, levels})


def _link_branches(tree: Tree, lowest: int, highest: int, *state: Any) -> None:
    """Branches share no slot and no node, so threads can link each within itself."""

    def branch(first: int, stop: int) -> None:
        resume(_link, tree, scratch(tree), first, stop, lowest, highest, *state)

    in_blocks(branch, len(tree.tiles), 1 << highest)


def _estimate_eps(points: Floats, tree: Tree, k: int) -> float:
    """Tukey's fence on the distances to the k-th neighbour: a point is dense unless that distance is an outlier."""
    asking = np.arange(len(points))
    if len(points) > 4 * _SAMPLE:
        # One from each run of slots, and so from all over the tree.
        step = len(points) // _SAMPLE
        asking = asking[: 1 - step : step] + np.random.default_rng(0).integers(step, size=len(points) // step)
    reaches = np.sort(np.sqrt(core_squares(tree, k, asking)[asking]))
    lower, upper = np.interp((0.25 * (len(asking) - 1), 0.75 * (len(asking) - 1)), np.arange(len(asking)), reaches)
    if lower == 0:
        # Many copies mean rounded values, and then it is the spacing of the distinct points that tells the scale.
        distinct = points[first_equal(points) == np.arange(len(points))]
        if _FEW_VALUES * k < len(distinct) < len(points):
            return _estimate_eps(distinct, build(distinct, screened=True), k)
    return float(upper + 1.5 * (upper - lower))


@lean_kernel
def _find_cores(
    tree: Tree, space: Scratch, start: int, stop: int, asking: Ints, limit: float, min_points: int, crowds: Ints
) -> int:
    """Count each point's neighbours, at least up to `min_points`."""
    counts, reads = space.notes, 0
    while start < stop and reads * tree.tiles.shape[1] < CALL_WORK:
        count, depth = start_walk(tree, space, asking, start, stop)
        for lane in range(count):
            counts[lane, 0], space.limits[lane] = 0, limit
        start, unsure = start + count, (1 << count) - 1
        while depth and unsure:
            depth, node, lanes = pop(space, depth)
            depth, lanes = enter(tree, space, depth, node, in_reach(tree, space, node, lanes & unsure))
            leaf, reads = node - tree.base, reads + 1
            while lanes:
                lane, lanes, reads = first_lane(lanes), lanes & (lanes - 1), reads + 1
                found = near(tree, space, lane, leaf)
                while len(tree.rows) and found and counts[lane, 0] < min_points:
                    slot, found = leaf * WIDTH + first_lane(found), found & (found - 1)
                    counts[lane, 0] += square_to(tree, space, lane, slot) < limit
                counts[lane, 0] += count_lanes(found)
                unsure &= ~((1 if counts[lane, 0] >= min_points else 0) << lane)
        for lane in range(count):
            crowds[space.slots[lane]] = counts[lane, 0]
    return start


@lean_kernel
def _link(
    tree: Tree,
    space: Scratch,
    leaf: int,
    stop: int,
    lowest: int,
    highest: int,
    slots: Ints,
    limit: float,
    cores: Ints,
    parent: Ints,
    fellows: Ints,
    linked: Ints,
) -> int:
    """Link each leaf's core points to those in the subtrees on its left, for a range of the tree's levels.

    `fellows` holds for each slot the lanes that it is linked to inside its own leaf.
    """
    reads = 0
    for lane in range(WIDTH):
        space.limits[lane] = limit
    while leaf < stop and reads * tree.tiles.shape[1] < CALL_WORK:
        own, depth = tree.base + leaf, 0
        if cores[leaf]:
            start_walk(tree, space, slots, leaf * WIDTH, len(slots))  # for the queries alone
        if lowest == 0:
            linked[own] = _link_inside(tree.tiles, leaf, limit, cores[leaf], parent, fellows, space.squares)
        for level in range(highest - 1, lowest - 1, -1):
            if own >> level & 1 and cores[leaf]:
                depth = push(space, depth, (own >> level) - 1, cores[leaf])
        while depth:
            depth, node, lanes = pop(space, depth)
            if linked[node] == _NO_CORE:
                continue
            lanes = in_reach(tree, space, node, lanes)
            if lanes and linked[node] >= 0:
                lanes = _apart(parent, fellows, leaf, lanes, linked[node])
            depth, lanes = enter(tree, space, depth, node, lanes)
            other, reads = node - tree.base, reads + 1
            while lanes:
                lane, lanes, reads = first_lane(lanes), lanes & (lanes - 1), reads + 1
                found = near(tree, space, lane, other) & cores[other]
                while found:
                    slot, found = other * WIDTH + first_lane(found), found & (found - 1)
                    first, second = root(parent, slot), root(parent, leaf * WIDTH + lane)
                    if first == second or square_to(tree, space, lane, slot) < limit:
                        parent[max(first, second)] = min(first, second)
                        found &= ~fellows[slot]
                        lanes &= ~fellows[leaf * WIDTH + lane] if linked[node] >= 0 else ALL
        _summarize(parent, fellows, linked, own, leaf, cores[leaf], highest, leaf == len(tree.tiles) - 1)
        leaf, reads = leaf + 1, reads + WIDTH
    return leaf


@lean_step
def _link_inside(tiles: Floats, leaf: int, limit: float, cores: int, parent: Ints, fellows: Ints, out: Floats) -> int:
    summary, left = _NO_CORE, cores
    while left:
        head = leaf * WIDTH + first_lane(left)
        group = waiting = left & -left
        left ^= group
        while waiting and left:
            found = near_point(tiles, leaf, tiles, leaf, first_lane(waiting), limit, out) & left
            group, left, waiting = group | found, left ^ found, waiting & (waiting - 1) | found
        members = group
        while members:
            slot, members = leaf * WIDTH + first_lane(members), members & (members - 1)
            parent[slot], fellows[slot] = head, group
        summary = head if summary == _NO_CORE else _MIXED
    return summary


@lean_step
def _apart(parent: Ints, fellows: Ints, leaf: int, lanes: int, other: int) -> int:
    """Those of the lanes that are not yet linked to the slot `other`."""
    goal, left = root(parent, other), lanes
    while left:
        slot = leaf * WIDTH + first_lane(left)
        others = ~fellows[slot]
        left &= others
        if root(parent, slot) == goal:
            lanes &= others
    return lanes


@lean_step
def _summarize(
    parent: Ints, fellows: Ints, linked: Ints, node: int, leaf: int, cores: int, levels: int, last: bool
) -> None:
    """Bring `linked` up to date for a leaf, and for the nodes that end with it."""
    if linked[node] == _MIXED:
        head = leaf * WIDTH + first_lane(cores)
        linked[node] = _MIXED if _apart(parent, fellows, leaf, cores, head) else head
    while levels and (node & 1 or last):
        node, levels = node >> 1, levels - 1
        left, right = linked[2 * node], linked[2 * node + 1]
        if left == _NO_CORE or right == _NO_CORE:
            linked[node] = max(left, right)
        else:
            linked[node] = left if min(left, right) >= 0 and root(parent, left) == root(parent, right) else _MIXED


@lean_kernel
def _number(cores: Ints, parent: Ints, clusters: Labels) -> None:
    count = 0
    for slot in range(len(parent)):
        if cores[slot // WIDTH] >> slot % WIDTH & 1:
            clusters[slot] = count if parent[slot] == slot else clusters[parent[slot]]  # a parent comes first
            count += parent[slot] == slot


@lean_kernel
def _attach_borders(
    tree: Tree,
    space: Scratch,
    start: int,
    stop: int,
    asking: Ints,
    limit: float,
    cores: Ints,
    linked: Ints,
    clusters: Labels,
) -> int:
    limits, reads = space.limits, 0
    while start < stop and reads * tree.tiles.shape[1] < CALL_WORK:
        count, depth = start_walk(tree, space, asking, start, stop)
        for lane in range(count):
            limits[lane] = limit
        while depth:
            depth, node, lanes = pop(space, depth)
            lanes = 0 if linked[node] == _NO_CORE else in_reach(tree, space, node, lanes)
            depth, lanes = enter(tree, space, depth, node, lanes)
            leaf, reads = node - tree.base, reads + 1
            while lanes:
                lane, lanes, reads = first_lane(lanes), lanes & (lanes - 1), reads + 1
                found = near(tree, space, lane, leaf) & cores[leaf]
                while found:
                    slot, found = leaf * WIDTH + first_lane(found), found & (found - 1)
                    square = square_to(tree, space, lane, slot)
                    if square < limits[lane]:
                        limits[lane], clusters[space.slots[lane]] = square, clusters[slot]
        start += count
    return start
