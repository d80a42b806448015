"""Fuzzy c-means (Bezdek 1981, "Pattern recognition with fuzzy objective function algorithms").

It minimizes the sum over points and clusters of membership^m times squared distance, starting from k-means.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.gaussians import LARGEST_VALUE, Densities, Moments, as_columns, to_shares
from clusterql.engine.jit import lean_kernel
from clusterql.engine.vectors import centroids as hard
from clusterql.engine.vectors.centroids import checked_labels, evenly, on_grid, until_steady, without_constants
from clusterql.engine.vectors.kmeans import kmeans
from clusterql.engine.vectors.memberships import (
    Soft,
    SoftFit,
    among_winners,
    assign,
    block_rows,
    check_size,
    sorted_order,
)
from clusterql.engine.vectors.nearest import as_points, in_blocks, nearest
from clusterql.engine.vectors.swaps import merge
from clusterql.engine.vectors.tally import Tally
from clusterql.errors import InputError

MAX_FUZZINESS = 100  # at which all memberships are equal to within a few percent
_SAMPLE_ROWS = 4096
_MARGIN = 3e-3  # the share of the objective that another start must gain
_REFIT_WORK = 2_000_000_000  # a round's multiply-adds, summed over the refits
_TINY = 1e-300


@dataclass(frozen=True)
class FuzzyCentroids:
    centroids: Floats  # (k, d)
    fuzziness: Floats  # (k,): m, repeated

    def select(self, clusters: Ints) -> "FuzzyCentroids":
        return FuzzyCentroids(self.centroids[clusters], self.fuzziness[clusters])


@dataclass(frozen=True)
class _Run:
    centroids: Floats
    labels: Labels
    trace: list[float]


class _Trainer:
    def __init__(self, points: Floats, m: float, rounds: int, tolerance: float) -> None:
        self.points, self.columns = as_points(points), as_columns(points)
        self.m, self.rounds, self.tolerance = m, rounds, tolerance

    def step(self, centroids: Floats) -> tuple[Floats, float]:
        """The next centroids, and the objective at these."""

        def block(start: int, stop: int) -> tuple[Floats, Floats, float]:
            shares = _shares(centroids, self.m, self.columns, start, stop)
            shares **= self.m
            moments = Moments.of(self.columns, start, shares, centroids, full=False)
            return moments.sums, moments.counts, float(moments.products.sum())

        runtime.checkpoint("moving centroids")
        k, channels = centroids.shape
        parts = in_blocks(block, len(self.points), max(block_rows(k, channels), len(self.points) * k * channels >> 25))
        sums, counts, objective = map(sum, zip(*parts, strict=True)) if len(parts) > 1 else parts[0]
        return centroids + sums / np.maximum(counts, _TINY)[:, None], objective

    def run(self, start: tuple[Floats]) -> _Run:
        (centroids,), trace = start, []
        while True:
            following, objective = self.step(centroids)
            trace.append(objective)
            if len(trace) > self.rounds or (len(trace) > 1 and trace[-2] - objective <= self.tolerance * objective):
                return _Run(centroids, nearest(self.points, centroids)[0], trace)
            centroids = following

    def start(self, labels: Labels) -> tuple[Floats]:
        """The means, rounded so that a few points' changing sides leaves them the same."""
        tally = Tally(self.points, labels, np.zeros((labels.max() + 1, len(self.columns))))
        used = tally.sizes > 0
        deviations = np.sqrt(tally.scatter[used] / tally.sizes[used] / len(self.columns))
        means = on_grid(tally.means[used], deviations[:, None])
        return (means[sorted_order(means)],)

    def settle(self, labels: Labels) -> _Run:
        work = len(self.points) * (int(labels.max()) + 1) * (3 * len(self.columns) + 16)
        return until_steady(labels, self.start, self.run, min(100, max(4, _REFIT_WORK // work)))


def fuzzy_cmeans(
    points: Floats,
    k: int,
    *,
    m: float = 2.0,
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int = 300,
    tolerance: float = 1e-6,
    start: Labels | None = None,
) -> SoftFit[FuzzyCentroids]:
    """At most k clusters. A run ends once a round gains less than a share `tolerance` of the objective."""
    _check_fuzziness(m)
    k = min(k, len(points))
    check_size(len(points), k)
    if not max(float(points.max()), -float(points.min())) <= LARGEST_VALUE:
        raise InputError(f"A value lies beyond {LARGEST_VALUE:g}, too large to square. Scale the columns first.")
    varying, restore = without_constants(points)
    trainer = _Trainer(varying, m, max_iterations, tolerance)
    rows = evenly(len(points), max(_SAMPLE_ROWS, 128 * k))
    scout = _Trainer(varying[rows], m, max_iterations, 10 * tolerance)
    if start is None:
        centroids = kmeans(scout.points, k, seed=seed, restarts=restarts).centroids
        labels = nearest(varying, scout.run((centroids,)).centroids)[0]
    else:
        labels = checked_labels(start, len(points))
        if labels.max() >= k:
            means = hard.from_labels(varying, labels).centroids
            labels = nearest(varying, merge(means, np.bincount(labels + 1)[1:].astype(np.float64), k))[0]
    run = trainer.settle(labels)
    while (rival := _rival(trainer, scout, run, k)) is not None:
        run = rival
    model = FuzzyCentroids(restore(run.centroids), np.full(len(run.centroids), float(m)))
    return among_winners(model, lambda kept: predict(kept, points), FuzzyCentroids.select, np.array(run.trace))


def predict(model: FuzzyCentroids, points: Floats) -> Soft:
    k, channels = len(model.fuzziness), points.shape[1]
    if not k or model.centroids.shape != (k, channels) or not np.isfinite(model.centroids).all():
        raise InputError(f"The model needs finite centroids with the points' {channels} columns. Use those of the fit.")
    _check_fuzziness(m := float(model.fuzziness[0]))
    order = sorted_order(model.centroids)
    centroids = np.array(model.centroids[order], np.float64, order="C")

    def shares_of(start: int, stop: int) -> Floats:
        return _shares(centroids, m, as_columns(points[start:stop]), 0, stop - start)

    return assign(shares_of, len(points), order, block_rows(k, channels))


def from_labels(points: Floats, labels: Labels, *, m: float = 2.0, **settings: Any) -> FuzzyCentroids:
    """The mean of each cluster. Points labelled -1 are left out."""
    means = hard.from_labels(points, labels).centroids
    return FuzzyCentroids(means, np.full(len(means), float(m)))


def _rival(trainer: _Trainer, scout: _Trainer, run: _Run, k: int) -> _Run | None:
    """A clearly better fit, if k-means' splits and merges lead to one on the sample."""
    if len(run.centroids) == k < 3:  # a merge and a split take three
        return None
    swapped = kmeans(scout.points, k, start=nearest(scout.points, run.centroids)[0]).centroids
    trial = scout.run((swapped,))
    if np.count_nonzero(np.bincount(trial.labels)) < len(swapped):
        trial = scout.settle(trial.labels)  # centroids that run together are dropped, so what they add must not count
    if trial.trace[-1] < (1 - _MARGIN) * scout.run((run.centroids,)).trace[-1]:
        rival = trainer.settle(nearest(trainer.points, trial.centroids)[0])
        if rival.trace[-1] < (1 - _MARGIN) * run.trace[-1]:
            return rival
    return None


def _shares(centroids: Floats, m: float, columns: Floats, start: int, stop: int) -> Floats:
    """Memberships, (clusters, points). They are in proportion to squared distance^(-1 / (m - 1))."""
    shares = Densities(centroids, np.ones((*centroids.shape, 1)), np.zeros(len(centroids))).log(columns, start, stop)
    _invert(shares, np.empty(stop - start))
    if m != 2:
        shares **= 1 / (m - 1)
    to_shares(shares)
    return shares


@lean_kernel
def _invert(halves: Floats, least: Floats) -> None:
    """From minus half the squared distances to each point's least squared distance over each of them."""
    k, length = halves.shape
    for point in range(length):
        least[point] = -1 / _TINY
    for cluster in range(k):
        for point in range(length):
            half = halves[cluster, point] if halves[cluster, point] > -1 / _TINY else -1 / _TINY
            halves[cluster, point] = half = half if half < -_TINY else -_TINY
            least[point] = half if half > least[point] else least[point]
    for cluster in range(k):
        for point in range(length):
            halves[cluster, point] = least[point] / halves[cluster, point]


def _check_fuzziness(m: float) -> None:
    if not 1 < m <= MAX_FUZZINESS:
        raise InputError(f"m is {m}. Give a number above 1 and up to {MAX_FUZZINESS}; near 1, memberships are crisp.")
