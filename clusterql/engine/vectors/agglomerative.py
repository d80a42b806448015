"""Agglomerative clustering: merge the two nearest clusters until one is left, then cut that hierarchy.

Heights are SciPy's. Single linkage is the minimum spanning tree (Gower and Ross 1969).
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.vectors.agglomerative_chain import chain_linkage
from clusterql.engine.vectors.agglomerative_ward import ward
from clusterql.engine.vectors.core_distances import searchable
from clusterql.engine.vectors.equal_rows import first_equal
from clusterql.engine.vectors.kd_tree import square_limit
from clusterql.engine.vectors.merges import Edges, Merges
from clusterql.engine.vectors.spanning_tree import SEARCHES, spanning_tree
from clusterql.errors import InputError

_STRAY_SHARE = 0.0025  # a side of a merge with less of the points is a few strays, not a cluster
_LEAST_REST = 0.05  # of the points, outside the largest cluster of a chosen cut


@dataclass(frozen=True)
class Cut:
    labels: Labels


def agglomerative(
    points: Floats,
    k: int | None = None,
    linkage: str = "ward",
    distance: float | None = None,
    start: Labels | None = None,
) -> Cut:
    """Cut at `k` clusters, or after all merges at `distance` or less. `start` is not needed."""
    if k is not None and distance is not None:
        raise InputError("k and distance both say where to cut the tree. Give only one of them")
    merges = hierarchy(points, linkage)
    if distance is not None:
        k = 1 + int(np.count_nonzero(merges.height**2 >= square_limit(distance, points)))
    distinct = 1 + int(np.count_nonzero(merges.height))
    return Cut(merges.cut(min(k or _choose_k(merges), distinct)))


def hierarchy(points: Floats, linkage: str = "ward") -> Merges:
    """Equal points merge first, at height 0, and go on as one point with a weight."""
    first = first_equal(points)
    repeated = first != np.arange(len(points))
    distinct, repeats = np.flatnonzero(~repeated), np.flatnonzero(repeated)
    weights = np.bincount(first)[distinct].astype(np.float64)
    edges = _link(points[distinct] if len(repeats) else points, weights, linkage)
    return Merges.of(
        Edges(
            np.concatenate([first[repeats], distinct[edges.a]]),
            np.concatenate([repeats, distinct[edges.b]]),
            np.concatenate([np.zeros(len(repeats)), edges.height]),
        )
    )


def _link(points: Floats, weights: Floats, linkage: str) -> Edges:
    if linkage == "ward":
        return ward(points, weights)
    if linkage == "single":
        return spanning_tree(searchable(points, SEARCHES))
    return chain_linkage(points, weights, average=linkage == "average")


def _choose_k(merges: Merges) -> int:
    """Cut under the merge that is the most times higher than the next. Merges that only take in strays do not count."""
    count = len(merges.height) + 1
    heights = merges.height[::-1]
    smaller: Ints = np.minimum(merges.size[merges.left], merges.size[merges.right])[::-1]
    real = np.flatnonzero((smaller >= max(2, _STRAY_SHARE * count)) & (heights > 0))
    if not len(real):
        return 1
    following = heights[np.append(real[1:], min(real[-1] + 1, count - 2))]
    ratios = np.divide(heights[real], following, out=np.ones(len(real)), where=following > 0)
    ratios[np.cumsum(smaller)[real] < _LEAST_REST * count] = 0
    ratios = ratios[: int(count**0.5)]  # among tiny clusters, heights differ by chance
    return int(real[ratios.argmax()]) + 2 if ratios.any() else 1
