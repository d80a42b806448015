"""X-means: k-means that chooses k by BIC (Pelleg and Moore 2000, "X-means: extending k-means with efficient estimation
of the number of clusters").

Splitting only while BIC improves stops at once on evenly spread clusters, whose halves fit no better than the whole. So
a sample is split on to `k_max` and merged back, and the best BIC on the way gives the start. On all rows, a centre is
then split, or two are merged, whenever that improves BIC.
"""

import math

import numpy as np

from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.jit import lean_kernel
from clusterql.engine.vectors.centroids import (
    CentroidFit,
    Centroids,
    checked_labels,
    from_labels,
    predict,
    without_constants,
)
from clusterql.engine.vectors.kmeans import KMeans, kmeans, refuse_overflow
from clusterql.engine.vectors.lloyd import Lloyd
from clusterql.engine.vectors.nearest import nearest
from clusterql.engine.vectors.seeding import sample
from clusterql.engine.vectors.swaps import merge, split
from clusterql.errors import InputError

__all__ = ["bic", "from_labels", "predict", "xmeans"]

MAX_CLUSTERS = 2000
_CALM = 0.005  # the BIC for each row that is not worth moving rows for
_SAMPLE_ROWS = 8192
_ROWS_PER_CLUSTER = 3  # with fewer, a chance pair of near points would pass for a cluster
_PRIOR_POINTS = 4
_TRIAL_ROUNDS = 4
_TRIAL_TOLERANCE = 2e-3


def xmeans(
    points: Floats,
    *,
    k_max: int = 100,
    seed: int = 0,
    max_iterations: int = 300,
    tolerance: float = 2e-4,
    start: Labels | None = None,
) -> CentroidFit:
    """`trace` holds the sum of squared distances in each round of the last run of k-means."""
    k_max = min(k_max, max(1, len(points) // _ROWS_PER_CLUSTER))
    if not 1 <= k_max <= MAX_CLUSTERS:
        raise InputError(f"k_max is {k_max:,}. Give a number from 1 to {MAX_CLUSTERS:,}.")
    varying, restore = without_constants(points)

    def finish(labels: Labels) -> tuple[float, KMeans]:
        k = min(k_max, int(np.count_nonzero(np.bincount(labels + 1)[1:])))
        fit = kmeans(varying, k, start=labels, max_iterations=max_iterations, tolerance=tolerance)
        return bic(np.bincount(fit.labels) * 1.0, np.bincount(fit.labels, fit.distance**2) * 1.0, varying.shape[1]), fit

    rows = sample(varying, max(_SAMPLE_ROWS, 64 * k_max), np.random.default_rng(seed % 2**64))
    score, fit = finish(nearest(varying, _sweep(rows, k_max))[0])
    if start is not None:
        # Single splits and merges cannot leave a start that is far off, so it must hold its own against the search.
        warm = finish(checked_labels(start, len(points)))
        score, fit = warm if warm[0] <= score + _CALM * len(points) else (score, fit)
    while True:
        trial = min(_neighbours(Lloyd(varying, fit.centroids), k_max), key=_score, default=None)
        if trial is None or not _score(trial) < score or not (rival := finish(trial.labels))[0] < score:
            break
        score, fit = rival
    model = Centroids(restore(fit.centroids))
    placed = fit if varying.shape == points.shape else predict(model, points)
    return CentroidFit(placed.labels, placed.distance, model, fit.trace)


@lean_kernel
def bic(sizes: Floats, scatters: Floats, columns: int) -> float:
    """For round Gaussians, each with its own points and variance. Lower is better.

    A variance is drawn toward the pooled one, or a cluster of a few near points would fit without limit.
    """
    rows = k = scatter = deviance = 0.0
    for cluster in range(len(sizes)):
        rows, k, scatter = rows + sizes[cluster], k + (sizes[cluster] > 0), scatter + scatters[cluster]
    pooled = max(scatter / max(rows - k, 1.0), 1e-300)
    for cluster in range(len(sizes)):
        size = sizes[cluster]
        if size > 0:
            variance = (scatters[cluster] + _PRIOR_POINTS * pooled) / (size - 1 + _PRIOR_POINTS) / columns
            deviance += size * (columns * math.log(2 * math.pi * variance) - 2 * math.log(size / rows))
            deviance += scatters[cluster] / variance
    return deviance + (k * (columns + 2) - 1) * math.log(rows)


def _score(run: Lloyd) -> float:
    return bic(run.tally.sizes, run.tally.scatter, run.points.shape[1])


def _clusters(run: Lloyd) -> int:
    return int(np.count_nonzero(run.tally.sizes))


def _relaxed(points: Floats, centroids: Floats) -> Lloyd:
    run = Lloyd(points, centroids)
    run.descend(_TRIAL_ROUNDS, _TRIAL_TOLERANCE)
    return run


def _split(run: Lloyd, count: int) -> Lloyd:
    squares = run.squares()
    refuse_overflow(squares.sum())
    return _relaxed(run.points, split(run, run.splits(squares), count))


def _merged(run: Lloyd, count: int) -> Lloyd:
    return _relaxed(run.points, merge(run.tally.means, run.tally.sizes, _clusters(run) - count))


def _neighbours(run: Lloyd, k_max: int) -> list[Lloyd]:
    k = _clusters(run)
    trials = ([_split(run, 1)] if k < k_max else []) + ([_merged(run, 1)] if k > 1 else [])
    return [trial for trial in trials if _clusters(trial) != k]


def _sweep(points: Floats, k_max: int) -> Floats:
    """The centroids with the least BIC, on the way up past `k_max` and back down."""
    best = run = _relaxed(points, points[:1])
    top = min(k_max + k_max // 4, len(points) // _ROWS_PER_CLUSTER)
    while (k := _clusters(run)) < top:
        run = _split(run, min(k - k // 3, top - k))
        if _clusters(run) <= k:
            break
    while (k := _clusters(run)) > 1:
        if k <= k_max and _score(run) < _score(best):
            best = run
        if k == 2:
            break
        run = _merged(run, min(max(1, k // 6), k - k_max if k > k_max else k))
    return best.tally.means[best.tally.sizes > 0]
