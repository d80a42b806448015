"""The mean and variance of each cluster."""

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import kernel


def moments(points: Floats, clusters: Ints, counts: Ints) -> tuple[Floats, Floats]:
    """Both are (clusters, dimensions), and zero for an empty cluster. Rows of cluster -1 are left out."""
    clusters = clusters.astype(np.int64)
    divisor = np.maximum(counts, 1)[:, None]
    zero = np.zeros((len(counts), points.shape[1]))
    centres = _sum_deviations(points, clusters, zero, False) / divisor
    return centres, _sum_deviations(points, clusters, centres, True) / divisor


@kernel
def _sum_deviations(points: Floats, clusters: Ints, origins: Floats, squared: bool) -> Floats:
    sums = np.zeros(origins.shape)
    for row in range(len(points)):
        cluster = clusters[row]
        if cluster >= 0:
            for column in range(points.shape[1]):
                deviation = points[row, column] - origins[cluster, column]
                sums[cluster, column] += deviation * deviation if squared else deviation
    return sums
