"""DTW barycentre averaging (Petitjean, Ketterlin and Gancarski 2011).

Each pass aligns a centre with its members and moves each of its steps towards the mean of the values aligned with it.
All centres go through the kernel together. The sets are `checked` ones.
"""

from collections.abc import Sequence

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dtw import pair_costs

# For fixed paths the cost is a parabola, so any stride under 2 lowers it. A long one saves half the passes.
STRIDE = 1.8
PASSES = 10
TRIAL_MEMBERS, TRIAL_PASSES = 32, 4  # to choose between the two starts
MEDOID_CANDIDATES = 6
MEDOID_MARGIN = 0.9  # the mean starts slower but ends better, and depends less on any one member


def joined(first: SeriesSet, second: SeriesSet) -> SeriesSet:
    offsets = np.concatenate([first.offsets, second.offsets[1:] + first.offsets[-1]])
    return SeriesSet(np.concatenate([first.values, second.values]), offsets)


def pull(centres: SeriesSet, series: SeriesSet, a: Ints, b: Ints, band: int | None) -> tuple[Floats, Floats, Floats]:
    """Align each `centres[a[i]]` with `series[b[i]]`.

    Returns, for each centre step, the sum of (aligned value - step) and the number of terms; and each pair's cost.
    """
    sums = np.zeros((len(centres.values), centres.values.shape[1] + 1))
    costs = pair_costs(centres, series, a, b, band, sums=sums)
    return sums[:, :-1] - sums[:, -1:] * centres.values, sums[:, -1:], costs


def improve(
    centres: SeriesSet, series: SeriesSet, a: Ints, b: Ints, band: int | None, passes: int
) -> tuple[SeriesSet, Floats]:
    """Centre a[i] has member b[i]. Returns better centres, and each one's total cost before the last pass."""
    earlier = np.full(len(centres), np.inf)
    for number in range(passes):
        force, weight, costs = pull(centres, series, a, b, band)
        totals = np.bincount(a, costs, len(centres)).astype(float)
        # A long stride overshoots, so the last is exact. So is the first, which may have far to go.
        stride = STRIDE if 0 < number < passes - 1 else 1.0
        moving = (totals > 0).repeat(centres.lengths)[:, None]  # a perfect fit stays free of rounding
        centres = SeriesSet(centres.values + stride * moving * force / np.maximum(weight, 1), centres.offsets)
        if (totals >= earlier * (1 - 1e-12)).all():
            break
        earlier = totals
    return centres, totals


def barycentres(series: SeriesSet, groups: Sequence[Ints], band: int | None) -> SeriesSet:
    """A centre for each group of positions, from its members alone. Nothing is random, and no group is empty."""
    count = len(groups)
    trial = [group[:TRIAL_MEMBERS] for group in groups]
    means = SeriesSet.of([_stretched_mean(series, group) for group in groups])
    starts = joined(means, series.take(_medoids(series, trial, band)))
    _, totals = improve(starts, series, *memberships(trial + trial), band, TRIAL_PASSES)
    chosen = np.arange(count) + count * (totals[count:] <= MEDOID_MARGIN * totals[:count])
    return improve(starts.take(chosen), series, *memberships(groups), band, PASSES)[0]


def memberships(groups: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Each member's group, and the member."""
    return np.repeat(np.arange(len(groups)), [len(group) for group in groups]), np.concatenate(groups)


def _stretched_mean(series: SeriesSet, group: Ints) -> Floats:
    """The plain mean of the members, each stretched to their median length."""
    starts = series.offsets[group]
    lengths = series.offsets[group + 1] - starts
    length = np.sort(lengths)[len(group) // 2]
    return series.values[starts[:, None] + (2 * np.arange(length) + 1) * lengths[:, None] // (2 * length)].mean(axis=0)


def _medoids(series: SeriesSet, groups: Sequence[Ints], band: int | None) -> Ints:
    candidates = np.array([group[np.arange(MEDOID_CANDIDATES) % len(group)] for group in groups])
    candidate, member = memberships([group for group in groups for _ in range(MEDOID_CANDIDATES)])
    totals = np.bincount(candidate, pair_costs(series, series, candidates.ravel()[candidate], member, band))
    return candidates[np.arange(len(groups)), totals.reshape(candidates.shape).argmin(axis=1)]
