"""The search for good starting centroids, on a sample.

It follows Fritzke (2020, "Breathing k-means"): add a few centroids, iterate, take as many away, iterate, and keep the
result if it is better. Here centroids come by splits and go by merges. A tiny input does as well with Hartigan's moves
from many seedings.
"""

import math

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats
from clusterql.engine.vectors.hartigan import best_of, polish
from clusterql.engine.vectors.lloyd import Lloyd
from clusterql.engine.vectors.nearest import BLOCK_WORK, row_work
from clusterql.engine.vectors.seeding import plus_plus, sample
from clusterql.engine.vectors.swaps import merge, split

_SAMPLE_ROWS = 8192
_ROUNDS = 20
_TOLERANCE = 2e-3
_LEAST_WORK = 3_000_000_000  # multiply-adds that a search may always spend; on large inputs, two passes over all rows
_SMALL_WORK = 1_000_000  # up to this cost of a round, Hartigan's moves and restarts are cheap
_TINY_WORK = 30_000  # multiply-adds in one sweep of Hartigan's moves
_TINY_K, _TINY_ROWS = 10, 32  # with more of both, breathing finds optima that the seedings miss
_SEEDING_WORK = 100_000_000
_MOST_RESTARTS = 16
_ROWS_PER_VOTE = 10  # default restarts end once enough agree on the best objective; fewer rows have fewer optima


def good_start(points: Floats, k: int, random: np.random.Generator, restarts: int | None) -> Floats:
    """At most k centroids, near a good optimum."""
    columns = points.shape[1]
    work = row_work(k, columns)
    # In many dimensions the mean of a few rows is mostly noise, which hides that a cluster should be split.
    fewest = k * min(max(32, columns // 4), 128)
    rows = sample(points, max(fewest, min(max(128 * k, _SAMPLE_ROWS), BLOCK_WORK // work)), random)
    budget = max(_LEAST_WORK, 2 * len(points) * work, min(columns // 16, 32) * len(rows) * work)
    tiny = len(rows) * k * (columns + 6) <= _TINY_WORK and (k <= _TINY_K or len(rows) <= _TINY_ROWS)

    def search(generator: np.random.Generator) -> tuple[float, Floats]:
        if tiny:
            return best_of(rows, k, generator, max(4, k) if restarts else max(16, min(6 * k, 2 * len(rows))))
        run = _breathe(_seed(rows, k, generator), k, max(1, k // 8), budget)
        return float(run.tally.scatter.sum()), run.tally.means[run.tally.sizes > 0]

    if restarts == 1 or (tiny and not restarts):
        return search(random)[1]
    if restarts:
        found = list(runtime.spread(search, random.spawn(restarts), threaded=not tiny))
    else:
        found = []
        for _ in range(min(_MOST_RESTARTS, max(1, _SMALL_WORK // (len(rows) * work)))):
            found.append(search(random))
            least = min(objective for objective, _ in found)
            if sum(objective <= least * (1 + 1e-9) for objective, _ in found) >= max(3, len(rows) // _ROWS_PER_VOTE):
                break
    return min(found, key=lambda result: result[0])[1]


def mend_tails(run: Lloyd, squares: Floats, k: int) -> Lloyd:
    """Search again on all rows where the tails are heavy: far points, and clusters too small for the sample."""
    rows, columns = run.points.shape
    if rows <= _SAMPLE_ROWS or run.tally.sizes.min() * 32 * k >= rows or squares.max() <= 4 * squares.mean():
        return run
    return _breathe(run, k, max(k // 8, min(k // 2, 16)), max(_LEAST_WORK, 4 * rows * row_work(k, columns)))


def _seed(points: Floats, k: int, random: np.random.Generator) -> Lloyd:
    rows = sample(points, max(512, 8 * k), random)
    trials = min(2 + int(math.log(k)), max(1, _SEEDING_WORK // (k * len(rows) * (rows.shape[1] + 6))))
    return _relax(Lloyd(points, rows[plus_plus(rows, k, random, trials)]), final=True)


def _relax(run: Lloyd, final: bool) -> Lloyd:
    run.descend(_ROUNDS, _TOLERANCE)
    if final and len(run.points) * row_work(*run.centroids.shape) <= _SMALL_WORK:
        polish(run)
    return run


def _breathe(best: Lloyd, k: int, depth: int, budget: int) -> Lloyd:
    """`depth` centroids come and go at first, and half as many after each breath that gains little."""
    splits = None
    while depth and budget > 0 and (objective := best.tally.scatter.sum()) > 0:
        splits = splits or best.splits(best.squares())
        missing = k - int(np.count_nonzero(best.tally.sizes))
        grown = _relax(best.anew(split(best, splits, missing + depth)), final=False)
        run = _relax(best.anew(merge(grown.tally.means, grown.tally.sizes, k)), final=True)
        budget -= grown.work + run.work + BLOCK_WORK
        gain = objective - run.tally.scatter.sum()
        if gain > 0:
            best, splits = run, None
        if gain <= 0.05 * objective / k:
            depth //= 2
    return best
