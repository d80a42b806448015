"""k-means: k centroids that minimize the sum of squared distances (MacQueen 1967, Lloyd 1982).

A search on a sample, or the earlier labels, give the start. Lloyd's iteration then runs on all rows, and centroids are
swapped from where they do little to where they clearly gain, such as a small far cluster that the sample missed.
"""

import math
from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.vectors.breathing import good_start, mend_tails
from clusterql.engine.vectors.centroids import Centroids
from clusterql.engine.vectors.lloyd import Lloyd
from clusterql.engine.vectors.nearest import as_points
from clusterql.engine.vectors.resume import resume
from clusterql.engine.vectors.seeding import sample
from clusterql.engine.vectors.swaps import split, swap
from clusterql.errors import InputError

MAX_WORK = 5 * 10**12  # rows x k x columns: minutes for each round
MAX_RESTARTS = 10_000
MAX_ITERATIONS, TOLERANCE = 300, 2e-4
_MOST_SWAP_ROUNDS = 30
_STAGE_ROWS_PER_CLUSTER = 1024


@dataclass(frozen=True)
class KMeans:
    labels: Labels  # the nearest of `centroids`; no cluster is empty
    centroids: Floats  # (clusters, d) float64: fewer than k only if there are fewer distinct points
    distance: Floats  # Euclidean, from each point to its centroid
    sse: float
    trace: Floats  # the objective after each round of the last run over all rows; it ends with `sse`

    @property
    def model(self) -> Centroids:
        return Centroids(self.centroids)


def kmeans(
    points: Floats,
    k: int,
    *,
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int = MAX_ITERATIONS,
    tolerance: float = TOLERANCE,
    start: Labels | None = None,
) -> KMeans:
    """Cluster finite (n, d) points.

    A large input stops once a round gains less than a share `tolerance` of the objective, and its centroids are then
    within a few hundredths of a standard deviation of the means. A small one, or any with `tolerance=0`, runs until
    they are the means. `restarts` counts the searches for a start; by default a small input gets several.
    """
    points = as_points(points)
    k = min(k, len(points))
    check(len(points), points.shape[1], k, restarts, max_iterations, tolerance)
    if start is None:
        run = Lloyd(points, cold_start(points, k, seed, restarts, tolerance))
        run, squares = converge(run, k, max_iterations, tolerance)
    else:
        run, squares = _fill_and_swap(resume(points, k, start, max_iterations, tolerance), k, max_iterations, tolerance)

    sse, occupied = float(squares.sum()), run.tally.sizes > 0
    labels = run.labels if occupied.all() else (np.cumsum(occupied, dtype=np.int32) - 1)[run.labels]
    return KMeans(
        labels, run.centroids[occupied], np.sqrt(squares, out=squares), sse, np.array([*run.trace[1:-1], sse])
    )


def check(rows: int, columns: int, k: int, restarts: int | None, max_iterations: int, tolerance: float) -> None:
    if k < 1:
        raise InputError(f"k is {k}. Ask for at least 1 cluster.")
    if restarts is not None and not 1 <= restarts <= MAX_RESTARTS:
        raise InputError(f"restarts is {restarts}. Give a number from 1 to {MAX_RESTARTS:,}, or leave it out.")
    if max_iterations < 1:
        raise InputError(f"max_iterations is {max_iterations}. Give at least 1.")
    if not tolerance >= 0:
        raise InputError(f"tolerance is {tolerance}. Give 0 or more.")
    if k * rows * (columns + 6) > MAX_WORK:
        raise InputError(
            f"k-means with k = {k:,} on {rows:,} rows of {columns:,} columns would take hours. "
            "Lower k, or fit on fewer rows with sample := ..."
        )


def refuse_overflow(squares: float) -> None:
    if not math.isfinite(squares):
        raise InputError("The squared distances overflow. Scale the columns, or remove values beyond 1e150.")


def cold_start(points: Floats, k: int, seed: int, restarts: int | None, tolerance: float) -> Floats:
    if k == 1:
        return points[:1]
    if k == len(points):
        return np.unique(points, axis=0)
    random = np.random.default_rng(seed % 2**64)
    centroids = good_start(points, k, random, restarts)
    if len(points) >= 6 * _STAGE_ROWS_PER_CLUSTER * k:
        # The long first stretch of the descent needs more rows than the search has, but far from all.
        stage = Lloyd(sample(points, _STAGE_ROWS_PER_CLUSTER * k, random), centroids)
        stage.descend(50, tolerance / 2)
        centroids = stage.tally.means
    return centroids


def converge(run: Lloyd, k: int, max_iterations: int, tolerance: float) -> tuple[Lloyd, Floats]:
    """From a cold start to the last run, and its points' squared distances."""
    run.finish(max_iterations, tolerance)
    run, squares = _fill_and_swap(run, k, max_iterations, tolerance)
    if (mended := mend_tails(run, squares, k)) is run:
        return run, squares
    mended.finish(max_iterations, tolerance)
    return _fill_and_swap(mended, k, max_iterations, tolerance)


def _fill_and_swap(run: Lloyd, k: int, max_iterations: int, tolerance: float) -> tuple[Lloyd, Floats]:
    """The run once it has k clusters and no clear swap, and its points' squared distances."""
    swap_rounds = 0
    while True:
        squares = run.squares()
        sse = squares.sum()
        refuse_overflow(sse)
        missing = k - int(np.count_nonzero(run.tally.sizes))
        if sse == 0 or (not missing and (k < 3 or swap_rounds == _MOST_SWAP_ROUNDS)):
            return run, squares
        splits = run.splits(squares)
        if missing:
            centroids: Floats | None = _fill(run, split(run, splits, missing), squares)
        else:
            centroids = swap(run, splits, sse * min(1e-3, 0.1 / k))
            swap_rounds += 1
        if centroids is None:
            return run, squares
        trial = run.anew(centroids)
        trial.finish(max_iterations, tolerance)
        if not trial.trace[-1] < run.trace[-1] and np.count_nonzero(trial.tally.sizes) <= k - missing:
            return run, squares
        run = trial


def _fill(run: Lloyd, centroids: Floats, squares: Floats) -> Floats:
    """Where no split added a centroid, as when the odd points are too few to be sampled, add the farthest point."""
    if len(centroids) > np.count_nonzero(run.tally.sizes):
        return centroids
    return np.vstack([centroids, run.points[squares.argmax()]])
