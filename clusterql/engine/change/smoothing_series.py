"""Blend each series with its past self, warped to the present's timing so that no shape blurs. See `smoothing`."""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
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
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dba import joined
from clusterql.engine.series.dtw import MAX_PATH_CELLS, checked, pair_costs
from clusterql.engine.series.dtw_search import cost_table

_WIDEST_BAND = 64
_OUTLINE_SHARE = 16  # an outline averages over this part of a series, to each side
_PASSENGER = 2.0**-40  # a channel scaled by this is carried along a path without steering it
_STEPS_PER_TASK = 1 << 15
_SAMPLE, _LANDMARKS = 128, 16


def smooth_series(series: SeriesSet, keys: Ints, past: Past[SeriesSet], weight: float | None) -> SeriesSet | None:
    """The series, blended and followed by any borrowed ones."""
    series, earlier = checked(None, series, past.data)
    band = min(int(np.median(series.lengths)) // 4 + 1, _WIDEST_BAND)
    here, there = past.shared(keys)
    gone, new = np.delete(np.arange(len(earlier)), there), len(series) - len(here)
    lasting = 2 * new <= len(series)
    heights, widths = series.lengths[here], earlier.lengths[there]
    affordable = heights * (np.abs(heights - widths) + 2 * band + 1) <= MAX_PATH_CELLS // 8
    here, there = here[affordable], there[affordable]
    blended = series
    if len(here):
        own, before = series.take(here), earlier.take(there)
        gaps, costs = _gaps(own, before, band)
        weights = np.full(len(here), weight or 0.0)
        if weight is None:
            held = _persistence(own, before, past.labels[there], costs, band)
            if lasting and held < UPHEAVAL:
                return None
            weights = MOST_WEIGHT * held * ordinariness(costs)
        blended = SeriesSet(series.values.copy(), series.offsets)
        steps = np.repeat(np.isin(np.arange(len(series)), here), series.lengths)
        blended.values[steps] += gaps * np.repeat(weights * (costs > 0), own.lengths)[:, None]
    if lasting or not len(gone):
        return blended
    if weight is None:
        weight = _borrow_weight(series, earlier, band)
    return joined(blended, earlier.take(evenly(gone, to_borrow(weight, new))))


def _outlines(series: SeriesSet) -> SeriesSet:
    """Moving averages. Paths between the series themselves would match noise with noise, and so preserve it."""
    lengths, steps = series.lengths, np.arange(len(series.values))
    reach = np.repeat(lengths // _OUTLINE_SHARE, lengths)
    low = np.maximum(steps - reach, np.repeat(series.offsets[:-1], lengths))
    high = np.minimum(steps + reach + 1, np.repeat(series.offsets[1:], lengths))
    sums = np.cumsum(np.pad(series.values, ((1, 0), (0, 0))), axis=0)
    return SeriesSet((sums[high] - sums[low]) / (high - low)[:, None], series.offsets)


def _gaps(own: SeriesSet, before: SeriesSet, band: int) -> tuple[Floats, Floats]:
    """From each step to the mean of the past steps that align with it; and each pair's cost for a step."""
    channels = own.values.shape[1]

    def align(block: tuple[int, int]) -> tuple[Floats, Floats]:
        now, then = (series.take(np.arange(*block)) for series in (own, before))
        first, second = (
            SeriesSet(np.hstack([_outlines(series).values, series.values * _PASSENGER]), series.offsets)
            for series in (now, then)
        )
        pairs, sums = np.argsort(now.lengths, kind="stable"), np.zeros((len(now.values), 2 * channels + 1))
        costs = np.empty(len(now))
        costs[pairs] = pair_costs(first, second, pairs, pairs, band, sums=sums)
        return sums[:, channels:-1] / sums[:, -1:] / _PASSENGER - now.values, costs / now.lengths

    size = max(32, _STEPS_PER_TASK * len(own) // len(own.values) // 32 * 32)
    gaps, costs = zip(*runtime.parallel(align, runtime.blocks(len(own), size)), strict=True)
    return np.concatenate(gaps), np.concatenate(costs)


def _persistence(own: SeriesSet, before: SeriesSet, labels: Labels, costs: Floats, band: int) -> float:
    """Whether a series is still as much nearer to its past than to a stranger's, as it was to others of its cluster."""
    chosen = evenly(np.argsort(labels, kind="stable"), _SAMPLE)
    now, then = _outlines(own.take(chosen)), _outlines(before.take(chosen))
    each = np.arange(len(chosen))
    strangers, mates = np.random.default_rng(0).permutation(each), np.roll(each, 1)

    def cost(series: SeriesSet, partners: Ints) -> float:
        return float(np.mean(pair_costs(series, then, each, partners, band) / series.lengths))

    return persistence(cost(now, strangers) - costs[chosen].mean(), cost(then, strangers) - cost(then, mates))


def _borrow_weight(series: SeriesSet, earlier: SeriesSet, band: int) -> float:
    """High if the new series lie as near to some of the past ones as the other past ones do."""
    shuffled = np.random.default_rng(0).permutation(len(earlier))
    marks, others = np.split(shuffled, [min(_LANDMARKS, len(earlier) // 2)])
    if not len(marks):
        return 0.0
    landmarks = _outlines(earlier.take(marks))
    now, then = (
        float(np.mean(cost_table(landmarks, _outlines(sample), band).min(axis=0) / sample.lengths))
        for sample in (series.take(evenly(np.arange(len(series)), _SAMPLE)), earlier.take(others[:_SAMPLE]))
    )
    return MOST_WEIGHT * float(ramp(now / then, 1.6, 1.2)) if then > 0 else 0.0
