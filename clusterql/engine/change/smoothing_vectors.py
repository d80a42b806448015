"""Pull points, or the steps of series, toward those of the period before. See `smoothing`."""

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.change.moments import moments
from clusterql.engine.change.places import SQUARABLE
from clusterql.engine.change.smoothing import (
    MOST_WEIGHT,
    UPHEAVAL,
    Past,
    evenly,
    ordinariness,
    persistence,
    ramp,
    to_borrow,
)
from clusterql.engine.features import Coding, Features
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dba import joined
from clusterql.engine.vectors.nearest import nearest

_FARTHEST = 1e6  # times the present's extent; a past beyond that is in other units, and would swamp it
_SAMPLE = 20_000  # points that estimate a weight


def smooth_points(
    now: Features, keys: Ints | None, past: Past[Floats], then: Features, weight: float | None
) -> Floats | None:
    """The points of `now`, blended and followed by any borrowed ones. `then` is the past before it was smoothed."""
    points, earlier = now.points, _recoded(past.data, then.coding, now)
    if earlier is None:
        return None
    here, there = past.shared(keys)
    lasting = 2 * len(here) >= len(points)
    blended = points
    if len(here):
        own = points.take(here, axis=0)
        gaps = earlier.take(there, axis=0) - own
        # What all items did alike is no reason to lag, and would part them from the new ones.
        gaps -= np.einsum("ij->j", gaps, dtype=np.float64) / len(gaps)
        if weight is None:
            raw = _recoded(then.points.take(there, axis=0), then.coding, now)
            held, shares = _noise_shares(own, gaps, own + gaps if raw is None else raw, past.labels[there] + 1)
            if lasting and held < UPHEAVAL:
                return None
            gaps *= held * shares[:, None]
        else:
            gaps *= weight
        gaps += own
        blended = gaps
        if len(here) < len(points):
            blended = points.copy()
            blended[here] = gaps
    if lasting or _unchanged(now, then):
        return blended
    if weight is None:
        weight = _borrow_weight(points, earlier, past.labels)
    if not weight and not len(here):
        return None
    gone = np.delete(np.arange(len(earlier)), there)
    return np.concatenate([blended, earlier[evenly(gone, to_borrow(weight, len(points) - len(here)))]])


def smooth_steps(
    series: SeriesSet, now: Features, past: Past[SeriesSet], then: Features, weight: float | None
) -> SeriesSet | None:
    """The series, followed by past ones. Steps are never blended: equal times in two periods need not share a state."""
    if _unchanged(now, then):
        return series
    earlier = _recoded(past.data.values, then.coding, now)
    if earlier is None:
        return None
    if weight is None:
        weight = _borrow_weight(series.values, earlier, past.labels)
    count = min(to_borrow(weight, len(series.values)), len(earlier))
    if not count:
        return None
    # The latest period's series come first, so the oldest fall away. The one that is cut keeps its end.
    offsets = past.data.offsets
    last = np.searchsorted(offsets, count)
    whole, end = offsets[last - 1], offsets[last]
    values = np.concatenate([earlier[:whole], earlier[end - (count - whole) : end]], dtype=np.float64)
    return joined(series, SeriesSet(values, np.append(offsets[:last], count)))


def _unchanged(now: Features, then: Features) -> bool:
    """A repeat of the same rows has nothing to add, and would be counted twice."""
    return np.array_equal(now.points, then.points) and np.array_equal(now.coding.center, then.coding.center)


def _recoded(points: Floats, coding: Coding, now: Features) -> Floats | None:
    """Past points in the units of the present, or None if the two cannot be compared."""
    target = now.coding
    with np.errstate(all="ignore"):
        if (coding.names, coding.transforms) == (target.names, target.transforms):
            recoded: Floats = points * (coding.scale / target.scale) + (coding.center - target.center) / target.scale
            # A column that is constant now has no scale, so the past keeps its own.
            unscaled = np.flatnonzero((target.scale == 1) & (coding.scale != 1))
            constant = unscaled[np.ptp(now.points[:, unscaled], axis=0) < 1e-9]
            recoded[:, constant] = points[:, constant]
        else:
            # A category that the past lacks is 0 in all its rows.
            values, places = coding.decode(points), {name: place for place, name in enumerate(coding.names)}
            columns = [places.get(name, -1) for name in target.names]
            recoded = target.encode(np.column_stack([values, np.zeros(len(values))])[:, columns])
        extent = _extent(now.points) or 1.0
        comparable = _extent(recoded) <= _FARTHEST * extent and extent <= SQUARABLE
    return np.ascontiguousarray(recoded, now.points.dtype) if comparable else None


def _extent(points: Floats) -> float:
    return float(np.maximum(points.max(), -points.min()))


def _squares(vectors: Floats) -> Floats:
    return np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)


def _noise_shares(own: Floats, gaps: Floats, raw: Floats, clusters: Labels) -> tuple[float, Floats]:
    """The clusters' `persistence`, and for each item the share of its change that is noise.

    `gaps` lead to the smoothed past, and `raw` is the unsmoothed one.
    """
    counts = np.bincount(clusters)
    centres, raw_centres, shifts = (moments(points, clusters, len(counts))[1] for points in (own, raw, gaps))
    # The part of an item's offset from its cluster that it keeps from one period to the next is not noise.
    before, after = raw - raw_centres.take(clusters, axis=0), own - centres.take(clusters, axis=0)
    noise = np.einsum("ij,ij->i", before, before - after)
    moves = _squares(gaps)
    # One share for all, since weights that vary by chance would themselves move items. Outliers have no say in it.
    ordinary = ordinariness(moves)
    change = (ordinary * moves).sum()
    share = np.clip((ordinary * noise).sum() / change, 0, MOST_WEIGHT) if change > 0 else 0.0

    def spread(means: Floats) -> float:
        return float((counts * _squares(means - np.average(means, axis=0, weights=counts))).sum())

    return persistence(spread(centres), spread(centres + shifts)), share * ordinary


def _borrow_weight(points: Floats, earlier: Floats, labels: Labels) -> float:
    """High if, about each past centre, the two periods' points differ in place and spread no more than samples do."""
    count = labels.max(initial=-1) + 1
    centres = moments(earlier, labels, count)[1] if count else earlier.mean(axis=0, keepdims=True)
    summaries = []
    for period in (points, earlier):
        sample = period[evenly(np.arange(len(period)), _SAMPLE)]
        cells, distances = nearest(sample, centres)
        sizes, means, variances = moments(np.column_stack([sample, distances]), cells, len(centres))
        summaries.append((sizes[:, None], means, variances))
    (size, mean, variance), (past_size, past_mean, past_variance) = summaries
    both = ((size > 0) & (past_size > 0))[:, 0]
    if not both.any():
        return 0.0
    pooled = (size * variance + past_size * past_variance)[both] / (size + past_size)[both]
    noise, change = pooled * (1 / size[both] + 1 / past_size[both]), (mean - past_mean)[both] ** 2
    # Each ratio is 1 on average where nothing changed.
    ratios = np.divide(change, noise, out=np.zeros(noise.shape), where=noise > 0)
    return MOST_WEIGHT * float(ramp(max(ratios[:, :-1].mean(), ratios[:, -1].mean()), 8.0, 3.0))
