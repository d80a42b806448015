"""The graph that ties each point to its k nearest, weighted by local scaling.

Zelnik-Manor and Perona (2004), "Self-tuning spectral clustering": an edge of length d weighs exp(-d^2 / (s t)), where s
and t are its ends' distances to a close neighbour. So weights have no unit, and dense and sparse regions fare alike.
"""

import math
from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel
from clusterql.engine.vectors.equal_rows import first_equal
from clusterql.engine.vectors.nearest import as_points, in_blocks
from clusterql.engine.vectors.neighbours import neighbours

SCALE_NEIGHBOUR = 3  # the paper's 7th reaches across the gap between thin shapes
LIGHTEST = 1e-4  # keeps outliers and tight knots attached, so that they do not each use up a cluster


@dataclass(frozen=True)
class NeighbourGraph:
    """Each edge once, between rows of the points, in either direction."""

    source: Ints
    target: Ints
    weight: Floats


def knn_graph(points: Floats, k: int, *, exact: bool = False, seed: int = 0) -> NeighbourGraph:
    """An edge that only one of its ends chose has half the weight.

    Equal points count as one: the first takes part in the search, and each of the
    others hangs on it by one edge of weight 1. Otherwise k copies would have only each other for neighbours.
    """
    points = as_points(points)
    first = first_equal(points)
    is_copy = first != np.arange(len(points))
    distinct, copies = np.flatnonzero(~is_copy), np.flatnonzero(is_copy)
    found = neighbours(points[distinct] if len(copies) else points, k, exact=exact, seed=seed)
    k = found.rows.shape[1]

    def tie(start: int, stop: int) -> tuple[Ints, Ints, Floats]:
        room = (stop - start) * k
        source, target, weight = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
        made = _tie(found.rows, found.distances, scales, reaches, distinct, start, stop, source, target, weight)
        return source[:made], target[:made], weight[:made]

    parts: list[tuple[Ints, Ints, Floats]] = [(first[copies], copies, np.ones(len(copies)))]
    if k:
        scales, reaches = found.distances[:, min(SCALE_NEIGHBOUR, k) - 1].copy(), found.distances[:, -1].copy()
        parts += in_blocks(tie, len(distinct), 1 + (1 << 17) // k)
    return NeighbourGraph(*map(np.concatenate, zip(*parts, strict=True)))


@lean_kernel
def _tie(
    rows: Ints, distances: Floats, scales: Floats, reaches: Floats, names: Ints, start: int, stop: int,
    source: Ints, target: Ints, weight: Floats,
) -> int:  # fmt: skip
    """`reaches` are the distances to the last neighbour. Of two points that chose each other, the lower ties them."""
    made = 0
    for point in range(start, stop):
        for place in range(rows.shape[1]):
            other, distance, mutual = rows[point, place], distances[point, place], False
            if distance <= reaches[other] * (1 + 1e-9):
                for back in range(rows.shape[1]):
                    mutual |= rows[other, back] == point
            if point < other or not mutual:
                closeness = math.exp(-(distance / scales[point]) * (distance / scales[other])) if distance else 1.0
                source[made], target[made] = names[point], names[other]
                weight[made] = max(closeness, LIGHTEST) * (1.0 if mutual else 0.5)
                made += 1
    return made
