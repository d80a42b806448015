"""What is done to each series of a set before it is compared or segmented."""

import numpy as np

from clusterql.engine.arrays import Floats
from clusterql.engine.series.collection import SeriesSet


def _by_step(series: SeriesSet, by_series: Floats) -> Floats:
    return np.repeat(by_series, series.lengths, axis=0)


def z_normalized(series: SeriesSet) -> SeriesSet:
    """Each channel of each series at mean 0 and deviation 1. A constant one becomes all 0."""
    starts, lengths = series.offsets[:-1], series.lengths[:, None]
    low, high = np.minimum.reduceat(series.values, starts), np.maximum.reduceat(series.values, starts)
    middle, reach = low / 2 + high / 2, high / 2 - low / 2
    reach[reach <= 4 * np.spacing(np.abs(middle))] = np.inf
    values = (series.values - _by_step(series, middle)) / _by_step(series, reach)  # so that no square overflows
    values -= _by_step(series, np.add.reduceat(values, starts) / lengths)
    spread = np.sqrt(np.add.reduceat(values**2, starts) / lengths)
    return SeriesSet(values / _by_step(series, np.where(spread > 0, spread, 1)), series.offsets)


def differenced(series: SeriesSet) -> SeriesSet:
    """Each step less the one before. The first step of a series has none, and takes the second's difference."""
    values = np.diff(series.values, axis=0, prepend=series.values[:1])
    starts, longer = series.offsets[:-1], series.lengths > 1
    values[starts] = 0
    values[starts[longer]] = values[starts[longer] + 1]
    return SeriesSet(values, series.offsets)


def derivative(series: SeriesSet) -> SeriesSet:
    """The slopes that derivative DTW aligns (Keogh and Pazzani 2001). Each end takes its neighbour's slope."""
    steps = differenced(series).values
    values = steps.copy()
    values[:-1] = 0.75 * steps[:-1] + 0.25 * steps[1:]
    first, last, longer = series.offsets[:-1], series.offsets[1:] - 1, series.lengths > 2
    values[first], values[last] = steps[first], steps[last]
    values[first[longer]], values[last[longer]] = values[first[longer] + 1], values[last[longer] - 1]
    return SeriesSet(values, series.offsets)
