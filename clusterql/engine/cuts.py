"""Where to split a cluster in two: across its principal axis."""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Bools, Floats
from clusterql.engine.gaussians_kernels import vectorized

_POWER_ITERATIONS = 5


@dataclass(frozen=True)
class Cut:
    axis: Floats
    threshold: float

    def beyond(self, columns: Floats) -> Bools:
        return np.einsum("c,cp->p", self.axis, columns) > self.threshold


def principal_cut(columns: Floats) -> Cut | None:
    """The plane across the principal axis that leaves the least scatter along it, unless all points are equal.

    The points come as (channels, points), in units near their spread.
    """
    deviations = np.subtract(columns, columns[:, :1], order="C")
    axis, along = np.empty(len(columns)), np.empty(columns.shape[1])
    if not _principal_axis(deviations, axis, along):
        return None
    along = np.einsum("c,cp->p", axis, columns)
    along.sort()
    return Cut(axis, _threshold(along))


@vectorized
def _principal_axis(deviations: Floats, axis: Floats, along: Floats) -> bool:
    """Power iteration from the farthest point. The deviations are centred first."""
    channels, count = deviations.shape
    for point in range(count):
        along[point] = 0.0
    for channel in range(channels):
        total = 0.0
        for point in range(count):
            total += deviations[channel, point]
        for point in range(count):
            deviations[channel, point] -= total / count
            along[point] += deviations[channel, point] * deviations[channel, point]
    farthest, most = 0, 0.0
    for point in range(count):
        if along[point] > most:
            farthest, most = point, along[point]
    if most < 1e-24:
        return False
    for point in range(count):
        along[point] = point == farthest
    for _ in range(_POWER_ITERATIONS + 1):
        largest = 0.0
        for channel in range(channels):
            total = 0.0
            for point in range(count):
                total += deviations[channel, point] * along[point]
            axis[channel], largest = total, max(largest, abs(total))
        for point in range(count):
            along[point] = 0.0
        for channel in range(channels):
            axis[channel] = weight = axis[channel] / largest
            for point in range(count):
                along[point] += weight * deviations[channel, point]
    return True


@vectorized
def _threshold(ordered: Floats) -> float:
    count, total = len(ordered), 0.0
    for point in range(count):
        total += ordered[point]
    best, threshold, excess = -1.0, 0.0, 0.0
    for below in range(1, count):
        excess += ordered[below - 1] - total / count
        between = excess * excess / (below * (count - below))
        if between > best:
            best, threshold = between, (ordered[below - 1] + ordered[below]) / 2
    return threshold
