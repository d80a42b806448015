"""The eager swaps of FasterPAM (Schubert and Rousseeuw 2021, "Fast and eager k-medoids clustering").

Distances are worked out as they are needed, so memory is linear, and the triangle inequality spares most of them.
"""

import math

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.vectors.nearest import BLOCK_WORK, Index, squared_distance

_NEAREST, _SECOND = range(2)


def swap(points: Floats, medoids: Floats, candidates: Ints, margin: float, passes: int) -> Floats | None:
    """The medoids after all swaps with candidate rows that gain a share `margin` of the loss. None if none does."""
    medoids, total = medoids.copy(), 0
    owners, distances, scratch = np.full((len(points), 2), -1), np.zeros((len(points), 2)), np.empty((3, len(medoids)))
    _rank(points, medoids, -1, owners, distances, scratch[0])
    least = margin * distances[:, _NEAREST].sum()
    cuts = runtime.blocks(len(candidates), max(1, BLOCK_WORK // (len(points) * (points.shape[1] + 6))))
    quiet = 0
    for start, stop in cuts * min(passes, 100):
        runtime.checkpoint("swapping medoids")
        swaps = _try(points, candidates[start:stop], least, medoids, owners, distances, *scratch)
        total, quiet = total + swaps, 0 if swaps else quiet + 1
        if quiet == len(cuts):
            break
    return medoids if total else None


@lean_kernel
def _rank(points: Floats, medoids: Floats, changed: Index, owners: Ints, distances: Floats, removal: Floats) -> None:
    """Update each point's two nearest medoids after one changed, and what the removal of each would cost."""
    for medoid in range(len(medoids)):
        removal[medoid] = 0.0
    for row in range(len(points)):
        first, last = changed, changed + 1
        if owners[row, _NEAREST] == changed or owners[row, _SECOND] == changed:
            first, last = 0, len(medoids)
            owners[row, _NEAREST] = owners[row, _SECOND] = 0
            distances[row, _NEAREST] = distances[row, _SECOND] = np.inf
        for medoid in range(first, last):
            distance = math.sqrt(squared_distance(points, row, medoids, medoid))
            if distance < distances[row, _NEAREST]:
                owners[row, _SECOND], distances[row, _SECOND] = owners[row, _NEAREST], distances[row, _NEAREST]
                owners[row, _NEAREST], distances[row, _NEAREST] = medoid, distance
            elif distance < distances[row, _SECOND]:
                owners[row, _SECOND], distances[row, _SECOND] = medoid, distance
        removal[owners[row, _NEAREST]] += distances[row, _SECOND] - distances[row, _NEAREST]


@lean_step
def _weigh(points: Floats, candidate: Index, owners: Ints, distances: Floats, gaps: Floats, costs: Floats) -> float:
    """What adding the candidate gains. `costs` go from those of removing each medoid before that to those after."""
    gain = 0.0
    for row in range(len(points)):
        owner, near, second = np.uint64(owners[row, _NEAREST]), distances[row, _NEAREST], distances[row, _SECOND]
        if gaps[owner] < near + second:
            square = squared_distance(points, row, points, candidate)
            if square < second * second:
                distance = math.sqrt(square)
                gain += max(near - distance, 0.0)
                costs[owner] += max(distance, near) - second
    return gain


@lean_kernel
def _try(
    points: Floats,
    candidates: Ints,
    least: float,
    medoids: Floats,
    owners: Ints,
    distances: Floats,
    removal: Floats,
    gaps: Floats,
    costs: Floats,
) -> int:
    swaps = 0
    for place in range(len(candidates)):
        candidate = candidates[place]
        for medoid in range(len(medoids)):
            gaps[medoid] = math.sqrt(squared_distance(points, candidate, medoids, medoid))
            costs[medoid] = removal[medoid]
        gain, leaving = _weigh(points, candidate, owners, distances, gaps, costs), np.int64(0)
        for medoid in range(len(medoids)):
            if costs[medoid] < costs[leaving]:
                leaving = np.int64(medoid)
        if gain - costs[leaving] > least:
            for column in range(points.shape[1]):
                medoids[leaving, column] = points[candidate, column]
            _rank(points, medoids, leaving, owners, distances, removal)
            swaps += 1
    return swaps
