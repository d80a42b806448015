"""Greedy k-means++ (Arthur and Vassilvitskii 2007, "k-means++: the advantages of careful seeding").

Each seed is the best of a few points drawn in proportion to their squared distance from the seeds so far.
"""

import math

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.vectors.nearest import BLOCK_WORK, Index, as_points, squared_distance


def plus_plus(points: Floats, k: int, random: np.random.Generator, trials: int | None = None) -> Ints:
    """The rows of k distinct points that are well spread; fewer where there are not that many.

    This reads all points `k * trials` times on one thread, so give it a sample of a large input.
    """
    points = as_points(points)
    k = min(k, len(points))
    trials = trials or 2 + int(math.log(k))
    draws = random.random((k, trials))
    seeds = np.empty(k, np.int64)
    squares = np.full((3, len(points)), np.inf)
    for start, stop in runtime.blocks(k, max(1, BLOCK_WORK // (trials * (points.size + 1)))):
        runtime.checkpoint("choosing seeds")
        found = add_seeds(points, draws, start, stop, seeds, squares[0], squares[1], squares[2])
        if found < stop:
            return seeds[:found]
    return seeds


def sample(points: Floats, size: int, random: np.random.Generator) -> Floats:
    """`size` of the points, one from each stretch of rows; all of them where that would leave out under a third."""
    if 2 * len(points) <= 3 * size:
        return points
    edges = np.arange(size + 1) * len(points) // size
    return as_points(points.take(random.integers(edges[:-1], edges[1:]), axis=0))


@lean_step
def _draw(squares: Floats, threshold: float) -> int:
    chosen = 0
    for row in range(len(squares)):
        if squares[row] > 0:
            chosen = row
            threshold -= squares[row]
            if threshold < 0:
                break
    return chosen


@lean_kernel
def add_seeds(
    points: Floats, draws: Floats, start: Index, stop: int, seeds: Ints, squares: Floats, tried: Floats, kept: Floats
) -> int:
    """`squares` holds each point's squared distance to its nearest seed. `tried` and `kept` are scratch."""
    for seed in range(start, stop):
        total = least = 0.0
        for row in range(len(points)):
            total += squares[row]
        if total == 0:
            return seed
        for trial in range(draws.shape[1] if seed else 1):
            candidate = _draw(squares, draws[seed, trial] * total) if seed else int(draws[0, 0] * len(points))
            potential = 0.0
            for row in range(len(points)):
                square = squared_distance(points, row, points, candidate)
                tried[row] = square if square < squares[row] else squares[row]
                potential += tried[row]
            if trial == 0 or potential < least:
                least, seeds[seed] = potential, candidate
                tried, kept = kept, tried
        for row in range(len(points)):
            squares[row] = kept[row]
    return stop
