"""k-medoids: k of the points, chosen to minimize the sum of Euclidean distances to the nearest of them (Kaufman and
Rousseeuw 1990, "Finding groups in data").

From k-means, each medoid moves to the middle of its cluster until none does, and then medoids are swapped with other
points as in PAM. A small input tries every point. A larger one tries a sample of candidates, and the largest weigh
them on a sample of rows, so the cost grows linearly.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel
from clusterql.engine.vectors.centroids import (
    CentroidFit,
    Centroids,
    checked_labels,
    evenly,
    predict,
    until_steady,
    without_constants,
)
from clusterql.engine.vectors.kmeans import kmeans, refuse_overflow
from clusterql.engine.vectors.kmedoids_swaps import swap
from clusterql.engine.vectors.memberships import sorted_order
from clusterql.engine.vectors.nearest import BLOCK_WORK, as_points, in_blocks, nearest, squared_distance
from clusterql.engine.vectors.seeding import sample
from clusterql.errors import InputError

__all__ = ["from_labels", "kmedoids", "predict"]

MAX_MEDOIDS = 5000
_SAMPLE_ROWS = 16_384
_SWAP_PAIRS = 8_000_000  # of a candidate and a row, in one pass
_SWAP_WORK = 1_000_000_000  # pairs x columns
_CENTRE_PAIRS = 16_384  # of a candidate and a member, in one cluster, unless that leaves under _LEAST_CANDIDATES
_LEAST_CANDIDATES = 12
_MEDIAN_ROUNDS = 4
_DESCENT_WORK = 400_000_000  # values read, summed over the rounds
_MOST_SWAP_ROUNDS = 20
_STARTS = 3  # beside that from k-means
_SEARCH_ROWS = 1024
_SEARCH_CANDIDATES = 128
_PROMISING = 0.02  # how far behind the medoids of a sample may be, and still overtake on all rows


@dataclass(frozen=True)
class _Run:
    medoids: Floats
    labels: Labels
    distance: Floats
    loss: float


def kmedoids(
    points: Floats,
    k: int,
    *,
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int = 100,
    start: Labels | None = None,
) -> CentroidFit:
    """The model's centroids are the medoids, and `trace` holds the sum of distances as it falls."""
    k = min(k, len(points))
    if k > MAX_MEDOIDS:
        raise InputError(f"k-medoids with k = {k:,} would take too long. Give at most {MAX_MEDOIDS:,}, or use kmeans.")
    varying, restore = without_constants(points)
    rounds = min(max_iterations, max(10, _DESCENT_WORK // varying.size))
    labels = None if start is None else checked_labels(start, len(points))
    if labels is None or labels.max() + 1 != k:
        labels = kmeans(varying, k, seed=seed, restarts=1, start=labels).labels
    run, trace = _descend(varying, labels, rounds)
    if start is None and k > 1 and run.loss > 0:
        other = _search(varying, k, seed, _STARTS if restarts is None else restarts - 1, max_iterations)
        if other is not None and run.loss != _loss(varying, other) < (1 + _PROMISING) * run.loss:
            rival, losses = _descend(varying, nearest(varying, other)[0], rounds)
            run, trace = (rival, losses) if rival.loss < run.loss else (run, trace)
    if len(run.medoids) < k and run.loss > 0:  # earlier clusters of equal points shared a medoid
        run, trace = _descend(varying, kmeans(varying, k, start=run.labels).labels, rounds)
    for _ in range(_MOST_SWAP_ROUNDS):
        if (swapped := _swapped(varying, run, max_iterations)) is None:
            break
        rival, losses = _descend(varying, nearest(varying, swapped)[0], rounds)
        if not rival.loss < run.loss:
            break
        run, trace = rival, trace + losses
    model = Centroids(restore(run.medoids))
    placed = run if varying.shape == points.shape else predict(model, points)
    return CentroidFit(placed.labels, placed.distance, model, np.array(trace))


def from_labels(points: Floats, labels: Labels, **settings: Any) -> Centroids:
    """The medoid of each cluster. Points labelled -1 are left out."""
    return Centroids(_medoids(as_points(points), checked_labels(labels, len(points))))


def _descend(points: Floats, labels: Labels, rounds: int) -> tuple[_Run, list[float]]:
    losses = []

    def describe(labels: Labels) -> tuple[Floats]:
        medoids = _medoids(points, labels)
        medoids = medoids[sorted_order(medoids)]
        return (medoids[np.append(True, (medoids[1:] != medoids[:-1]).any(axis=1))],)

    def place(start: tuple[Floats]) -> _Run:
        labels, distance = nearest(points, start[0])
        losses.append(float(distance.sum()))
        refuse_overflow(losses[-1])
        # Distinct medoids coincide only where their squared distance underflows.
        used = np.bincount(labels, minlength=len(start[0])) > 0
        return _Run(start[0][used], (np.cumsum(used, dtype=np.int32) - 1)[labels], distance, losses[-1])

    return until_steady(labels, describe, place, rounds), losses


def _search(points: Floats, k: int, seed: int, starts: int, passes: int) -> Floats | None:
    """The best medoids that swaps reach from random rows of a small sample.

    Distances favour dense regions more than their squares do, so k-means can be a poor start.
    """
    random = np.random.default_rng(seed % 2**64)
    rows = sample(points, max(_SEARCH_ROWS, 16 * k), random)

    def search(order: Ints) -> Floats:
        medoids = rows[order[:k]].astype(np.float64)
        swapped = swap(rows, medoids, order, 0.01 / k, passes)
        return medoids if swapped is None else swapped

    orders = [random.permutation(len(rows))[: max(_SEARCH_CANDIDATES, 8 * k)].copy() for _ in range(starts)]
    found = runtime.spread(search, orders, threaded=rows.size * k > 1 << 16)
    judges = points[evenly(len(points), _SAMPLE_ROWS)]
    return min(found, key=lambda medoids: _loss(judges, medoids), default=None)


def _loss(points: Floats, medoids: Floats) -> float:
    return float(nearest(points, medoids)[1].sum())


def _swapped(points: Floats, run: _Run, passes: int) -> Floats | None:
    k = len(run.medoids)
    if k == 1 or run.loss == 0:
        return None
    rows = evenly(len(points), max(_SAMPLE_ROWS, 16 * k))
    judges = as_points(points[rows])
    count = max(8 * k, min(_SWAP_PAIRS, _SWAP_WORK // points.shape[1]) // len(judges))
    candidates = np.arange(len(judges))
    if count < len(judges):
        # Most swaps that gain are with a point near a medoid. The others are with any point of a neglected region.
        labels, distance = run.labels[rows], run.distance[rows]
        order = np.lexsort((distance, labels))
        ranks = candidates - np.searchsorted(labels[order], labels[order])
        far = np.searchsorted(np.cumsum(distance), np.linspace(0, distance.sum(), count // 4, endpoint=False))
        candidates = np.union1d(order[ranks < count * 3 // (4 * k)], np.minimum(far, len(judges) - 1))
    # On a sample, a small gain is chance.
    return swap(judges, run.medoids, candidates, 1e-9 if len(judges) == len(points) else 0.02 / k, passes)


def _medoids(points: Floats, labels: Labels) -> Floats:
    """Of each label in use, in order."""
    order = np.argsort(labels.astype(np.int16) if labels.max() < 2**15 else labels, kind="stable")
    edges = np.cumsum(np.bincount(labels + 1))
    groups = [order[edges[label] : edges[label + 1]] for label in np.flatnonzero(np.diff(edges))]

    def medoid(rows: Ints) -> Floats:
        return _medoid(as_points(points.take(rows, axis=0)))

    return np.array(runtime.parallel(medoid, groups) if points.size > 1 << 17 else list(map(medoid, groups)))


def _medoid(members: Floats) -> Floats:
    """The member with the least sum of distances: of all, or in a large cluster of those near the geometric median."""
    count = max(_LEAST_CANDIDATES, _CENTRE_PAIRS // len(members))
    candidates = members
    if count < len(members):
        median, distances = np.zeros((2, members.shape[1])), np.empty(len(members))
        _approach_median(members, median, distances)
        candidates = members[np.sort(np.argpartition(distances, count)[:count])]
    candidates = np.array(candidates, np.float64, order="C")
    sums = np.empty(len(candidates))
    size = max(1, BLOCK_WORK // members.size)
    in_blocks(lambda start, stop: _sum_distances(members, candidates, start, stop, sums), len(candidates), size)
    return candidates[sums.argmin()]


@lean_kernel
def _approach_median(members: Floats, median: Floats, distances: Floats) -> None:
    """Weiszfeld's iteration from the mean, in row 0 of `median`. Row 1 holds sums, and `distances` end as to row 0."""
    for row in range(len(members)):
        distances[row] = 1.0
    for _ in range(_MEDIAN_ROUNDS + 1):
        total = 0.0
        for row in range(len(members)):
            weight = 1 / distances[row] if distances[row] > 1e-150 else 0.0
            total += weight
            for column in range(members.shape[1]):
                median[1, column] += weight * (members[row, column] - median[0, column])
        for column in range(members.shape[1]):
            median[0, column] += median[1, column] / total if total else 0.0
            median[1, column] = 0.0
        for row in range(len(members)):
            distances[row] = np.sqrt(squared_distance(members, row, median, np.int64(0)))


@lean_kernel
def _sum_distances(members: Floats, candidates: Floats, start: int, stop: int, sums: Floats) -> None:
    for candidate in range(start, stop):
        total = 0.0
        for row in range(len(members)):
            total += np.sqrt(squared_distance(members, row, candidates, candidate))
        sums[candidate] = total
