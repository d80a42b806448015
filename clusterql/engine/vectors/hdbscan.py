"""HDBSCAN (Campello, Moulavi and Sander 2013): of DBSCAN's clusters at every eps, those that last longest.

Merges of one height happen together, as in the paper. So no tie is decided by the order of the points, and equal points
stay together.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel
from clusterql.engine.vectors.core_distances import core_squares, searchable
from clusterql.engine.vectors.merges import Merges
from clusterql.engine.vectors.spanning_tree import SEARCHES, spanning_tree

_LEAST_SIZE = 5


@dataclass(frozen=True)
class StableClusters:
    labels: Labels


class _Condensed(NamedTuple):
    """By cluster. Cluster 0 holds all points, and a parent comes before its children."""

    parent: Ints
    birth: Floats  # a density: one over a distance
    stability: Floats


def hdbscan(
    points: Floats, min_cluster_size: int | None = None, min_points: int | None = None, start: Labels | None = None
) -> StableClusters:
    """`min_points` counts the point itself. All the points together are never a cluster. `start` is not needed."""
    count = len(points)
    if min_cluster_size is None:
        min_cluster_size = max(_LEAST_SIZE, round(count**0.5 / 2))
        min_points = min_points or _LEAST_SIZE
    min_points = min_points or min_cluster_size
    if count < max(2 * min_cluster_size, min_points):
        return StableClusters(np.full(count, -1, np.int32))
    tree = searchable(points, SEARCHES + 1)
    runtime.checkpoint("core distances")
    merges = Merges.of(spanning_tree(tree, core_squares(tree, min_points)))
    runtime.checkpoint("condensing")
    # Equal points would be infinitely dense. They count as half as far apart as the nearest unequal ones.
    least = np.min(merges.height, where=merges.height > 0, initial=merges.height[-1] or 1.0)
    density = 1 / np.maximum(merges.height, least / 2)
    nodes, most = 2 * count - 1, 2 * (count // min_cluster_size) + 1
    above, branches = np.empty(nodes, np.int64), np.zeros(count - 1, np.int64)
    _flatten_ties(merges, min_cluster_size, above, branches)
    condensed, home = _Condensed(np.zeros(most, np.int64), np.zeros(most), np.zeros(most)), np.zeros(nodes, np.int64)
    clusters = _condense(merges, density, min_cluster_size, above, branches, home, condensed)
    labels = np.full(clusters, -1, np.int32)
    _select(condensed, np.zeros(clusters), np.zeros(clusters, np.bool_), labels)
    return StableClusters(labels[home[:count]])


@lean_kernel
def _flatten_ties(merges: Merges, least_size: int, above: Ints, branches: Ints) -> None:
    """For each node, the last merge of the run of equal heights above it. For such a merge, its large branches."""
    count = len(merges.height) + 1
    for merge in range(count - 2, -1, -1):
        tied = merge < count - 2 and merges.height[above[count + merge]] == merges.height[merge]
        top = above[count + merge] if tied else merge
        for node in (merges.left[merge], merges.right[merge]):
            above[node] = top
            if merges.size[node] >= least_size and merges.height[node - count] < merges.height[top]:
                branches[top] += 1


@lean_kernel
def _condense(
    merges: Merges, density: Floats, least_size: int, above: Ints, branches: Ints, home: Ints, clusters: _Condensed
) -> int:
    """Give each node the last cluster that it is in, from the top down. Counts the clusters."""
    count, found = len(merges.height) + 1, 1
    for node in range(2 * count - 3, -1, -1):
        top = above[node]
        cluster = home[node] = home[count + top]
        tied = node >= count and merges.height[node - count] == merges.height[top]
        large = merges.size[node] >= least_size
        if tied or merges.size[count + top] < least_size or (large and branches[top] == 1):
            continue
        clusters.stability[cluster] += merges.size[node] * (density[top] - clusters.birth[cluster])
        if large:
            home[node], clusters.parent[found], clusters.birth[found] = found, cluster, density[top]
            found += 1
    return found


@lean_kernel
def _select(clusters: _Condensed, below: Floats, chosen: Bools, labels: Labels) -> None:
    """Excess of mass: keep a cluster unless its descendants together are more stable."""
    for cluster in range(len(labels) - 1, 0, -1):
        chosen[cluster] = clusters.stability[cluster] >= below[cluster]
        below[clusters.parent[cluster]] += max(clusters.stability[cluster], below[cluster])
    count = 0
    for cluster in range(1, len(labels)):
        labels[cluster] = labels[clusters.parent[cluster]]
        if labels[cluster] < 0 and chosen[cluster]:
            labels[cluster], count = count, count + 1
