"""k-means under dynamic time warping, with DBA centres (Petitjean, Ketterlin and Gancarski 2011).

DBA has many local optima, so centres rebuilt from labels differ from those that gave the labels, and would relabel the
series near a border on every warm start. A cold fit therefore only searches for labels, and then ends as a warm one
does: it rebuilds the centres from the labels alone, until they keep those labels. A warm start on unchanged data
repeats that last round exactly. Where labels never settle, as on white noise, both kinds of fit return what the cold
search found, so they agree there too.

With `centre='medoid'` each centre is one of the series; see `dtw_medoids`.

Large inputs are fitted on a sample, and the other series go to their nearest centre.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dba import TRIAL_MEMBERS, barycentres, pull
from clusterql.engine.series.dtw import cells, check_cells, check_path_cells, checked
from clusterql.engine.series.dtw_medoids import medoid, medoids
from clusterql.engine.series.dtw_search import cost_table, lloyd, resized, seed_centres, swapped
from clusterql.errors import InputError

FIT_SERIES, FIT_SERIES_PER_CLUSTER = 1024, 128  # the sample that shapes the centres is the larger of the two
MEDOID_SERIES_PER_CLUSTER = 16  # fewer, since every pair of the sample is aligned
SEARCH_SERIES, SEARCH_SERIES_PER_CLUSTER = 96, 24  # the same for restarts
SEARCH_ROUNDS = 5
SEARCH_CELLS = 2**25  # in one round of all restarts; cheap series get more restarts
MIN_RESTARTS, MAX_RESTARTS = 4, 10
MAX_COSTS = 2**27  # in a table of centres by series: 1 GB
SWAP_GAIN = 0.02  # the share of the SSE that a swap must save; less may be DBA's luck
CLEAR_GAP = 0.25  # a series that is this much cheaper elsewhere is misplaced, not near a border
USUAL_SHARE = 0.8
NUDGES = 50
PATIENCE = 20  # rounds without progress after which labels are taken never to settle

Fit = tuple[SeriesSet, Floats]  # centres, and their costs shaped (centres, series)


@dataclass(frozen=True)
class DtwClusters:
    labels: Labels  # each series' nearest centre, the first on a tie
    centres: SeriesSet
    distance: Floats  # from each series to its centre
    sse: float
    trace: Floats  # the SSE after each round, estimated from the sample where there is one; the last is `sse`

    @property
    def model(self) -> "Barycentres":
        return Barycentres(list(self.centres))


@dataclass(frozen=True)
class Barycentres:
    centroids: Sequence[Floats]  # each (steps, channels)


@dataclass(frozen=True)
class NearestCentre:
    labels: Labels
    distance: Floats


def dtw_cluster(
    series: SeriesSet,
    k: int,
    *,
    band: int | None = None,
    centre: str = "barycentre",
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int = 50,
    tolerance: float = 0.005,
    start: Labels | None = None,
) -> DtwClusters:
    """Split the series into k clusters, or fewer if fewer series differ.

    `tolerance` is the share of the SSE that is not worth another round, or moving series for. `max_iterations` bounds
    the rounds of each stage. Only with the same arguments is a warm start on unchanged data sure to change no label.
    """
    (series,) = checked(band, series)
    k = min(int(k), len(series))
    per_cluster = MEDOID_SERIES_PER_CLUSTER if centre == "medoid" else FIT_SERIES_PER_CLUSTER
    chosen = _in_step(series, _shuffled(series, seed), k, band)[: max(FIT_SERIES, per_cluster * k)]
    sample = series.take(chosen)
    start = start[chosen] if start is not None and start[chosen].max() >= 0 else None
    _check_size(series, sample, k, restarts or 1, band, centre)
    if centre == "medoid":
        centres, trace = medoids(sample, k, band, seed, restarts, max_iterations, tolerance, start)
        fit: Fit | None = resized(centres, _every_cost(centres, sample, band), sample, k, band)
    else:
        trace = []
        fit = None if start is None else _settle(sample, start, k, band, max_iterations, tolerance, trace)
    if fit is None:
        fit = _search(sample, k, band, seed, restarts, max_iterations, tolerance)
        fit = _settle(sample, fit[1].argmin(axis=0), k, band, max_iterations, tolerance, trace) or fit
    centres, costs = fit
    if len(sample) < len(series):
        centres, costs = resized(centres, _every_cost(centres, series, band), series, k, band)
    else:
        costs = costs[:, np.argsort(chosen)]
    least = costs.min(axis=0)
    sse = float(least.sum())
    history = np.append(np.multiply(trace[:-1], len(series) / len(sample)), sse)
    return DtwClusters(costs.argmin(axis=0).astype(np.int32), centres, np.sqrt(least), sse, history)


def nearest(series: SeriesSet, centres: SeriesSet, band: int | None = None) -> tuple[Labels, Floats]:
    """Each series' nearest centre, the first on a tie, and the distance to it."""
    if not len(centres):
        raise InputError("The model has no centres. Fit it on at least one series.")
    labels, distance = np.empty(len(series), np.int32), np.empty(len(series))
    if len(series):
        series, centres = checked(band, series, centres)
        size = cells(series.lengths, float(centres.lengths.mean()), band).sum()
        check_cells(size * len(centres) * series.values.shape[1])
    for block in _by_length(series, len(centres)):
        costs = cost_table(centres, series, band, block)
        labels[block], distance[block] = costs.argmin(axis=0), np.sqrt(costs.min(axis=0))
    return labels, distance


def predict(model: Barycentres, series: SeriesSet, *, band: int | None = None) -> NearestCentre:
    return NearestCentre(*nearest(series, SeriesSet.of(list(model.centroids)), band))


def from_labels(
    series: SeriesSet, labels: Labels, *, band: int | None = None, centre: str = "barycentre", seed: int = 0
) -> Barycentres:
    """The centre of each cluster. Series labelled -1 are left out."""
    (series,) = checked(band, series)
    order = _shuffled(series, seed)
    groups = [order[labels[order] == cluster][:FIT_SERIES] for cluster in range(labels.max() + 1)]
    if centre == "medoid":
        return Barycentres([medoid(series.take(group), band) for group in groups])
    _check_size(series, series.take(np.concatenate(groups)), len(groups), 1, band, centre)
    return Barycentres(list(barycentres(series, groups, band)))


def _by_length(series: SeriesSet, centres: int) -> list[Ints]:
    """Blocks of series whose pairs with all centres take little memory, with like lengths side by side."""
    order = np.argsort(series.lengths, kind="stable")
    return [order[start:stop] for start, stop in runtime.blocks(len(order), max(32, 2**20 // centres))]


def _every_cost(centres: SeriesSet, series: SeriesSet, band: int | None) -> Floats:
    costs = np.empty((len(centres), len(series)))
    for block in _by_length(series, len(centres)):
        costs[:, block] = cost_table(centres, series, band, block)
    return costs


def _check_size(series: SeriesSet, sample: SeriesSet, k: int, restarts: int, band: int | None, centre: str) -> None:
    searched = k * restarts * min(len(sample), SEARCH_SERIES_PER_CLUSTER * k + SEARCH_SERIES)
    if max(k * len(series), len(sample) ** 2 if centre == "medoid" else searched) > MAX_COSTS:
        raise InputError(
            f"{len(series):,} series in {k:,} clusters need over {MAX_COSTS:,} distances at once. "
            "Lower k or restarts, or fit a sample and predict the rest."
        )
    lengths = sample.lengths
    longest, shortest = int(lengths.max()), int(lengths.min())
    pairs = k * len(series)  # for medoids, `dtw_pairs` checks the rest
    if centre != "medoid":
        check_path_cells(longest, longest if band is None else min(longest, 2 * (int(band) + longest - shortest) + 1))
        pairs += 20 * (k + 10) * max(len(sample), 32)  # twenty rounds are more than most fits take
    check_cells(float(cells(lengths, lengths, band).mean()) * series.values.shape[1] * pairs)


def _shuffled(series: SeriesSet, seed: int) -> Ints:
    """A random order that comes from the series' values, so that it survives other series coming and going."""
    keys = np.add.reduceat(series.values.reshape(-1).view(np.uint64), series.offsets[:-1] * series.values.shape[1])
    order = np.argsort(keys, kind="stable")
    # Equal series must not all fall in or out of a sample together.
    keys[order] += (np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])).astype(np.uint64)
    keys += np.uint64(int(seed) * 0x9E3779B97F4A7C15 % 2**64)
    for factor in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:  # the mixer of SplitMix64
        keys = (keys ^ keys >> np.uint64(30)) * np.uint64(factor)
    return np.argsort(keys, kind="stable")


def _in_step(series: SeriesSet, order: Ints, k: int, band: int | None) -> Ints:
    """With a band of 0, the series of the usual length if nearly all have it.

    The band widens for the others. A centre made of one would warp freely, and draw in series that are nothing like it.
    """
    lengths = series.lengths[order]
    usual = order[lengths == np.median(lengths)]
    return usual if band == 0 and len(usual) >= max(USUAL_SHARE * len(order), k) else order


def _search(
    series: SeriesSet, k: int, band: int | None, seed: int, restarts: int | None, rounds: int, tolerance: float
) -> Fit:
    """The best of several short runs on a few series, carried on over all of them."""
    few = series.take(np.arange(min(len(series), max(SEARCH_SERIES, SEARCH_SERIES_PER_CLUSTER * k))))
    if restarts is None:
        size = cells(few.lengths, few.lengths, band).sum() * k * series.values.shape[1]
        restarts = int(np.clip(SEARCH_CELLS / size, MIN_RESTARTS, MAX_RESTARTS))
    centres = seed_centres(few, k, restarts, band, np.random.default_rng(int(seed) % 2**64))
    centres, _ = lloyd(centres, few, band, min(rounds, SEARCH_ROUNDS), tolerance, restarts)
    return resized(*lloyd(centres, series, band, rounds, tolerance), series, k, band)


def _settle(
    series: SeriesSet, labels: Ints, k: int, band: int | None, rounds: int, tolerance: float, trace: list[float]
) -> Fit | None:
    """Go on until centres built from the labels keep them and no swap helps. No round knows more than its labels."""
    if labels.min() < 0:  # rough centres place new series as well as good ones do, and save a round
        known, groups = _grouped(labels)
        rough = barycentres(series, [group[:TRIAL_MEMBERS] for group in groups], band)
        known[labels < 0] = cost_table(rough, series, band, np.flatnonzero(labels < 0)).argmin(axis=0)
        labels = known
    lowest, lowest_round = np.inf, 0
    for number in range(rounds):
        runtime.checkpoint(f"round {number + 1}")
        labels, centres, costs = _rebuild(series, labels, band)
        trace.append(sse := float(costs.min(axis=0).sum()))
        if sse < lowest * (1 - tolerance):
            lowest, lowest_round = sse, number
        elif number > lowest_round + PATIENCE:
            break
        if (right_number := resized(centres, costs, series, k, band)[0]) is not centres:
            labels = lloyd(right_number, series, band, SEARCH_ROUNDS, tolerance)[1].argmin(axis=0)
        elif (misplaced := costs.min(axis=0) < (1 - CLEAR_GAP) * _own(costs, labels)).any():
            labels = np.where(misplaced, costs.argmin(axis=0), labels)
        elif (held := _hold(centres, costs, series, labels, band, sse * (1 + tolerance))) is None:
            labels = costs.argmin(axis=0)
        elif (better := _after_swap(centres, costs, series, band, tolerance)) is not None:
            labels = better
        else:
            return held
    return None


def _own(costs: Floats, labels: Ints) -> Floats:
    return costs[labels, np.arange(len(labels))]


def _grouped(labels: Ints) -> tuple[Ints, Sequence[Ints]]:
    """The labels, numbered by first member so that the caller's numbering has no effect, and each one's members."""
    groups = [np.flatnonzero(labels == label) for label in dict.fromkeys(labels.tolist()) if label >= 0]
    numbered = np.full(len(labels), -1)
    for label, group in enumerate(groups):
        numbered[group] = label
    return numbered, groups


def _rebuild(series: SeriesSet, labels: Ints, band: int | None) -> tuple[Ints, SeriesSet, Floats]:
    numbered, groups = _grouped(labels)
    centres = barycentres(series, groups, band)
    return numbered, centres, _every_cost(centres, series, band)


def _after_swap(
    centres: SeriesSet, costs: Floats, series: SeriesSet, band: int | None, tolerance: float
) -> Ints | None:
    """Clearly better labels, by moving a centre elsewhere: this is what finds a split, a merge or a new cluster."""
    sse = costs.min(axis=0).sum()
    if (moved := swapped(centres, costs, series, band, SWAP_GAIN * sse)) is None:
        return None
    costs = lloyd(moved, series, band, 3, tolerance)[1]
    if costs.min(axis=0).sum() > (1 - SWAP_GAIN) * sse:
        return None
    labels, _, costs = _rebuild(series, costs.argmin(axis=0), band)
    return labels if costs.min(axis=0).sum() <= (1 - SWAP_GAIN) * sse else None


def _hold(
    centres: SeriesSet, costs: Floats, series: SeriesSet, labels: Ints, band: int | None, max_sse: float
) -> Fit | None:
    """Nudge the centres until each series is nearest to its own, unless that takes the SSE over `max_sse`."""
    costs, watched = costs.copy(), np.arange(len(series))
    for _ in range(NUDGES):
        if len(watched) < len(series) and np.array_equal(costs.argmin(axis=0), labels):
            costs, watched = _every_cost(centres, series, band), np.arange(len(series))
        rivals, own = costs.argmin(axis=0), _own(costs, labels)
        strays = np.flatnonzero(rivals != labels)
        if own.sum() > max_sse:
            return None
        if not len(strays):
            return centres, costs
        if len(watched) == len(series):
            watched = np.flatnonzero(np.partition(costs, 1, axis=0)[1] * (1 - CLEAR_GAP / 2) <= own)
        # Down the gradient of (own cost - rival's cost), summed over the strays, far enough to close their gaps.
        force = pull(centres, series, labels[strays], strays, band)[0]
        force -= pull(centres, series, rivals[strays], strays, band)[0]
        gap = (own[strays] * 1.003 - costs[rivals[strays], strays]).sum()
        if not (slope := 2 * np.square(force).sum()):
            return None
        centres = SeriesSet(centres.values + min(1.3 * gap / slope, 0.25) * force, centres.offsets)
        costs[:, watched] = cost_table(centres, series, band, watched)
    return None
