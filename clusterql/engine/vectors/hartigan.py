"""Hartigan's single moves (Hartigan 1975, "Clustering Algorithms").

A point moves whenever that lowers the objective once both means have followed it. This leaves many of the local
optima in which Lloyd's iteration stops on small inputs.
"""

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.vectors.lloyd import Lloyd
from clusterql.engine.vectors.nearest import squared_distance
from clusterql.engine.vectors.seeding import add_seeds

_SWEEPS = 20


def polish(run: Lloyd) -> None:
    """Improve a small run in place. All sweeps are one kernel call."""
    means = run.tally.means.copy()
    if _sweep(run.points, run.labels.copy(), means, run.tally.sizes.copy()):
        run.move_to(means)


def best_of(points: Floats, k: int, random: np.random.Generator, tries: int) -> tuple[float, Floats]:
    """The least objective that the moves reach from several seedings, and its means. All are one kernel call."""
    rows, columns = points.shape
    draws, best = random.random((tries, k, 2)), np.empty((k, columns))
    scratch = np.empty(k, np.int64), np.empty((3, rows)), np.empty(rows, np.int32), np.empty((k, columns)), np.empty(k)
    least, found = _restart(points, draws, best, *scratch)
    return least, best[:found]


@lean_kernel
def _restart(
    points: Floats,
    draws: Floats,
    best: Floats,
    seeds: Ints,
    squares: Floats,
    labels: Labels,
    means: Floats,
    sizes: Floats,
) -> tuple[float, int]:
    least, kept = np.inf, 0
    for attempt in range(len(draws)):
        for row in range(len(points)):
            squares[0, row] = np.inf
        found = add_seeds(points, draws[attempt], np.int64(0), len(seeds), seeds, squares[0], squares[1], squares[2])
        _gather(points, seeds, found, labels, means, sizes)
        if found == len(seeds):  # or else each distinct point is a seed
            _sweep(points, labels, means, sizes)
        objective = 0.0
        for row in range(len(points)):
            objective += squared_distance(points, row, means, np.int64(labels[row]))
        if objective < least or not attempt:
            least, kept = objective, found
            for cluster in range(found):
                for column in range(points.shape[1]):
                    best[cluster, column] = means[cluster, column]
    return least, kept


@lean_step
def _gather(points: Floats, seeds: Ints, count: int, labels: Labels, means: Floats, sizes: Floats) -> None:
    """The clusters around the first `count` seeds."""
    for cluster in range(count):
        sizes[cluster] = 0.0
        for column in range(points.shape[1]):
            means[cluster, column] = 0.0
    for row in range(len(points)):
        home, least = 0, np.inf
        for cluster in range(count):
            square = squared_distance(points, row, points, seeds[cluster])
            if square < least:
                home, least = cluster, square
        labels[row] = home
        sizes[home] += 1
        share = 1 / sizes[home]
        for column in range(points.shape[1]):
            means[home, column] += (points[row, column] - means[home, column]) * share


@lean_kernel
def _sweep(points: Floats, labels: Labels, means: Floats, sizes: Floats) -> int:
    moves = 0
    for _ in range(_SWEEPS):
        before = moves
        for row in range(len(points)):
            home = best = int(labels[row])
            if sizes[home] < 2:
                continue
            least = squared_distance(points, row, means, home) * sizes[home] / (sizes[home] - 1) * (1 - 1e-9)
            for cluster in range(len(means)):
                cost = squared_distance(points, row, means, cluster) * sizes[cluster]
                if cost < least * (sizes[cluster] + 1) and cluster != home:
                    best, least = cluster, cost / (sizes[cluster] + 1)
            if best != home:
                sizes[home] -= 1
                sizes[best] += 1
                for column in range(points.shape[1]):
                    means[home, column] -= (points[row, column] - means[home, column]) / sizes[home]
                    means[best, column] += (points[row, column] - means[best, column]) / sizes[best]
                labels[row] = best
                moves += 1
        if moves == before:
            break
    return moves
