"""A hierarchy as its merges, lowest first. Of n points, point i is node i and merge s makes node n + s, as in SciPy."""

from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel
from clusterql.engine.vectors.kd_tree import root


class Edges(NamedTuple):
    """Merges that name each side by any one of its points."""

    a: Ints
    b: Ints
    height: Floats

    @classmethod
    def empty(cls, count: int) -> "Edges":
        return cls(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))


class Merges(NamedTuple):
    left: Ints  # the lower of the two nodes
    right: Ints
    height: Floats
    size: Ints  # by node

    @classmethod
    def of(cls, edges: Edges) -> "Merges":
        """Edges of equal height keep their order."""
        runtime.checkpoint()
        order = np.argsort(edges.height, kind="stable")
        nodes = 2 * len(order) + 1
        merges = cls(edges.a[order], edges.b[order], edges.height[order], np.ones(nodes, np.int64))
        runtime.checkpoint()
        _name_nodes(merges, np.arange(nodes))
        return merges

    def cut(self, k: int) -> Labels:
        """The clusters before the last k - 1 merges."""
        labels = np.full(len(self.size), -1, np.int32)
        _label(self, len(self.height) + 1 - k, labels)
        return labels[: len(self.height) + 1]


@lean_kernel
def _name_nodes(merges: Merges, parent: Ints) -> None:
    for merge in range(len(merges.height)):
        first, second = root(parent, merges.left[merge]), root(parent, merges.right[merge])
        node = parent[first] = parent[second] = len(merges.height) + 1 + merge
        merges.left[merge], merges.right[merge] = min(first, second), max(first, second)
        merges.size[node] = merges.size[first] + merges.size[second]


@lean_kernel
def _label(merges: Merges, made: int, labels: Labels) -> None:
    points, count = len(merges.height) + 1, 0
    for node in range(points + made - 1, -1, -1):
        if labels[node] < 0:
            labels[node], count = count, count + 1
        if node >= points:
            labels[merges.left[node - points]] = labels[merges.right[node - points]] = labels[node]
