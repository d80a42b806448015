"""k-means on points that stay on the workers, after Dhillon and Modha (2000, "A data-clustering algorithm on
distributed memory multiprocessors").

It takes every step of `kmeans`, on the same samples. Only the passes over all points go to the workers, which answer
with each cluster's size, mean and scatter.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.parts import Parts, PartsFit, collect, derive
from clusterql.engine.runtime import Held
from clusterql.engine.vectors import kmeans, swaps
from clusterql.engine.vectors.centroids import Centroids
from clusterql.engine.vectors.lloyd import Lloyd
from clusterql.engine.vectors.nearest import as_points, nearest, reassign, squared_distances
from clusterql.engine.vectors.tally import Tally, Totals

# Up to these, the search for a start may take all the rows for its sample.
_FEW_ROWS, _FEW_ROWS_PER_CLUSTER = 12_288, 192


def fit(
    points: Parts,
    k: int,
    *,
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int = kmeans.MAX_ITERATIONS,
    tolerance: float = kmeans.TOLERANCE,
) -> PartsFit:
    """As `kmeans`, whose limit holds for each part."""
    kmeans.check(points.longest, points.width, min(k, len(points)), restarts, max_iterations, tolerance)
    if len(points) <= max(_FEW_ROWS, _FEW_ROWS_PER_CLUSTER * k):
        few = kmeans.kmeans(
            points[:], k, seed=seed, restarts=restarts, max_iterations=max_iterations, tolerance=tolerance
        )
        centroids, trace = few.centroids, few.trace
    else:
        rows = cast(Floats, points)
        begun = _Lloyd(rows, kmeans.cold_start(rows, k, seed, restarts, tolerance))
        run, squares = kmeans.converge(begun, k, max_iterations, tolerance)
        centroids, trace = run.centroids[run.tally.sizes > 0], np.array([*run.trace[1:-1], squares.sum()])
    return PartsFit(Centroids(centroids), trace, *points.census(partial(_labels, centroids), len(centroids)))


@dataclass(frozen=True)
class _Squares:
    """What is read of an array of squared distances."""

    held: list[Held]
    total: float
    rows: int
    largest: float
    farthest: int

    def sum(self) -> float:
        return self.total

    def mean(self) -> float:
        return self.total / self.rows

    def max(self) -> float:
        return self.largest

    def argmax(self) -> int:
        return self.farthest


# Of one part: its labels, its slack, and its report of the points looked at, those moved, and the totals.
_Round = tuple[Labels, Floats, tuple[int, int, Totals]]


class _Lloyd(Lloyd):
    """Each round is derived from the one before and changes nothing, so that a lost one can be worked out again."""

    points: Any
    tally: Any

    def _begin(self, tally: Tally | None) -> None:
        self._rounds: list[Held] = []
        self._follow()

    def _follow(self) -> int:
        runtime.checkpoint("moving centroids")
        earlier = [self._rounds] if self._rounds else []
        self._rounds = derive(partial(_round, self.centroids, self._erosion), self.points.held, *earlier)
        screened, moved, totals = zip(*collect(_report, self._rounds), strict=True)
        self._spend(sum(screened))
        self.tally, self._fresh = _pooled(*map(np.array, zip(*totals, strict=True))), True
        return sum(moved)

    def squares(self) -> Any:
        held = derive(partial(_squares, self.centroids), self.points.held, self._rounds)
        totals, largest, farthest = np.array(collect(_summary, held)).T
        part = largest.argmax()
        row = int(self.points.edges[part] + farthest[part])
        return _Squares(held, totals.sum(), len(self.points), largest[part], row)

    def splits(self, squares: Any) -> swaps.Splits:
        """On the sample that `find_splits` draws."""
        size = swaps.sample_size(len(self.centroids))
        chances = derive(partial(_chances, size, squares.rows, squares.total), squares.held)
        tasks = [partial(_draw, due) for due in np.cumsum([0.5, *collect(np.sum, chances)[:-1]])]
        drawn = collect(tasks, self.points.held, self._rounds, squares.held, chances)
        points, labels, own, weights = map(np.concatenate, zip(*drawn, strict=True))
        return swaps.splits_of(as_points(points), labels, own, np.arange(len(own)), weights, self.centroids)


def _round(centroids: Floats, erosion: Floats, points: Floats, earlier: _Round | None = None) -> _Round:
    points = as_points(points)
    before, slack = earlier[:2] if earlier else (np.zeros(len(points), np.int32), np.zeros(len(points)))
    labels, slack = before.copy(), slack.copy()
    screened = reassign(points, centroids, erosion, labels, slack)
    tally = Tally(points, labels, centroids)
    moved = int(np.count_nonzero(labels != before))
    return labels, slack, (screened, moved, tally.totals())


def _report(state: _Round) -> tuple[int, int, Totals]:
    return state[2]


def _pooled(sizes: Floats, means: Floats, scatter: Floats) -> Totals:
    """The first axis is the part. Summing about a cluster's mean in its largest part keeps the digits."""
    total, anchors = sizes.sum(axis=0), means[sizes.argmax(axis=0), np.arange(sizes.shape[1])]
    pooled = anchors + (sizes[:, :, None] * (means - anchors)).sum(axis=0) / np.maximum(total, 1)[:, None]
    with np.errstate(all="ignore"):  # an overflow is reported with the squared distances
        return Totals(total, pooled, (scatter + sizes * ((means - pooled) ** 2).sum(axis=2)).sum(axis=0))


def _squares(centroids: Floats, points: Floats, state: _Round) -> Floats:
    return squared_distances(as_points(points), centroids, np.require(state[0], requirements="W"))


def _summary(squares: Floats) -> tuple[float, float, int]:
    return squares.sum(), squares.max(), int(squares.argmax())


def _chances(size: int, rows: int, total: float, squares: Floats) -> Floats:
    return np.minimum(0.5 * size * (1 / rows + squares / total), 1)


def _draw(due: float, points: Floats, state: _Round, squares: Floats, chances: Floats) -> tuple[Any, ...]:
    """The rows at which the running sum of chances, from `due`, passes a whole number."""
    rows = np.flatnonzero(np.diff(np.floor(np.append(due % 1, chances).cumsum())))
    return points[rows], state[0][rows], squares[rows], 1 / chances[rows]


def _labels(centroids: Floats, points: Floats) -> Labels:
    return nearest(points, centroids)[0]
