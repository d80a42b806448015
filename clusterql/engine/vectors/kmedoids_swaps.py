"""The eager swaps of FasterPAM (Schubert and Rousseeuw 2021, "Fast and eager k-medoids clustering").

Distances are worked out as they are needed, so memory is linear. Candidates are weighed side by side in SIMD lanes, and
the best of them is swapped in.
"""

import math

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.aligned import aligned_zeros
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.lanes import LANES, add_squared_gap, below, broadcast, load, store
from clusterql.engine.vectors.nearest import Index, squared_distance

_NEAREST, _SECOND = range(2)


def swap(points: Floats, medoids: Floats, candidates: Ints, margin: float, passes: int) -> Floats | None:
    """The medoids after all swaps with candidate rows that gain a share `margin` of the loss. None if none does."""
    medoids, total = medoids.copy(), 0
    owners, distances, removal = np.full((len(points), 2), -1), np.zeros((len(points), 2)), np.empty(len(medoids))
    _rank(points, medoids, -1, owners, distances, removal)
    least = margin * distances[:, _NEAREST].sum()
    tile, costs = aligned_zeros((points.shape[1] + 2, LANES)), aligned_zeros((len(medoids) + 1, LANES))
    cuts, quiet = runtime.blocks(len(candidates), LANES), 0
    for start, stop in cuts * min(passes, 100):
        quiet += 1
        for _ in range(stop - start):
            runtime.checkpoint("swapping medoids")
            gain, leaving, row = _best_swap(points, candidates[start:stop], owners, distances, removal, tile, costs)
            if not gain > least:
                break
            medoids[leaving], total, quiet = points[row], total + 1, 1
            _rank(points, medoids, leaving, owners, distances, removal)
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


@lean_kernel
def _best_swap(
    points: Floats, candidates: Ints, owners: Ints, distances: Floats, removal: Floats, tile: Floats, costs: Floats
) -> tuple[float, int, int]:
    """The gain, the medoid that leaves and the row that comes, of at most LANES candidates.

    `tile` gets the candidates' columns and two rows of squared distances. `costs` gets what the removal of each medoid
    costs once a candidate is added, and last what adding it gains.
    """
    k, columns, last = len(removal), points.shape[1], len(points) - 1
    for lane in range(LANES):
        for column in range(columns):
            tile[column, lane] = points[candidates[lane % len(candidates)], column]
    for medoid in range(k + 1):
        store(costs, medoid, broadcast(removal[medoid] if medoid < k else 0.0))
    for row in range(0, len(points), 2):
        one = other = broadcast(0.0)
        for column in range(columns):
            values = load(tile, column)
            one = add_squared_gap(one, values, broadcast(points[row, column]))
            other = add_squared_gap(other, values, broadcast(points[min(row + 1, last), column]))
        store(tile, columns, one)
        store(tile, columns + 1, other)
        for step in range(min(2, len(points) - row)):
            near, second = distances[row + step, _NEAREST], distances[row + step, _SECOND]
            if below(load(tile, columns + step), broadcast(second * second)):
                _weigh(tile[columns + step], near, second, costs[owners[row + step, _NEAREST]], costs[k])
    gain, leaving, coming = 0.0, 0, 0
    for medoid in range(k):
        for lane in range(len(candidates)):
            if costs[k, lane] - costs[medoid, lane] > gain:
                gain, leaving, coming = costs[k, lane] - costs[medoid, lane], medoid, candidates[lane]
    return gain, leaving, coming


@lean_step
def _weigh(squares: Floats, near: float, second: float, costs: Floats, gains: Floats) -> None:
    """One point's part in each lane."""
    for lane in range(len(squares)):
        distance = math.sqrt(squares[lane])
        nearer = distance if distance < near else near
        gains[lane] += near - nearer
        costs[lane] += (distance if distance < second else second) - second + (near - nearer)
