"""The moments of clusters, and the nearest of their centres. They stand apart so that `places` loads no Numba."""

import math

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel


def moments(points: Floats, clusters: Ints, count: int) -> tuple[Ints, Floats, Floats]:
    """Each cluster's number of rows, mean and variance, all zero for an empty one. Rows of cluster -1 are left out."""
    shape = count, points.shape[1]
    found = np.zeros(count, np.int64), np.zeros(shape), np.zeros(shape)
    _add_up(points, clusters.astype(np.int32, copy=False), *found)
    return found


@lean_kernel
def _add_up(points: Floats, clusters: Labels, counts: Ints, centres: Floats, variances: Floats) -> None:
    for row in range(len(points)):
        cluster = clusters[row]
        if cluster >= 0:
            counts[cluster] += 1
            for column in range(points.shape[1]):
                centres[cluster, column] += points[row, column]
    _divide(centres, counts)
    for row in range(len(points)):
        cluster = clusters[row]
        if cluster >= 0:
            for column in range(points.shape[1]):
                variances[cluster, column] += (points[row, column] - centres[cluster, column]) ** 2
    _divide(variances, counts)


@lean_kernel
def _divide(sums: Floats, counts: Ints) -> None:
    for cluster in range(len(sums)):
        for column in range(sums.shape[1]):
            sums[cluster, column] /= max(counts[cluster], 1)


@lean_kernel
def scan(points: Floats, centres: Floats, counts: Ints, rank: int, distances: Floats, clusters: Ints) -> None:
    """For each point, the distance to the nearest or the second nearest centre that has rows, and the nearest."""
    for row in range(len(points)):
        first, second, clusters[row] = np.inf, np.inf, -1
        for cluster in range(len(centres)):
            square = 0.0 if counts[cluster] else np.inf
            for column in range(points.shape[1]):
                square += (points[row, column] - centres[cluster, column]) ** 2
            if square < first:
                first, second, clusters[row] = square, first, cluster
            elif square < second:
                second = square
        distances[row] = math.sqrt(first if rank == 1 else second)
