"""Lloyd's iteration (Lloyd 1982, "Least squares quantization in PCM").

It skips points by the bounds of Hamerly (2010, "Making k-means even faster"), folded into one number for each point,
and overshoots the means while progress is slow, which lowers the objective for any factor under 2.

A large input without clear clusters needs thousands of rounds to stand still. Merely stopping early would leave labels
from which the centroids cannot be rebuilt, and a warm start would move points although nothing had changed. So such a
run ends on a fine grid, where it does stand still: the centroids are the rounded means of the points nearest to them.
"""

import math
from typing import TYPE_CHECKING, Self

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.jit import lean_kernel
from clusterql.engine.vectors.nearest import reassign, row_work, squared_distance, squared_distances
from clusterql.engine.vectors.tally import Tally, Totals

if TYPE_CHECKING:
    from clusterql.engine.vectors.swaps import Splits

_OVERSHOOT = 1.8
_GRID = 1 / 12  # the widest grid step, in standard deviations
_GRID_ERRORS = 7  # and in standard errors of the mean, which is less for a large cluster
_GRID_POINTS = 32  # the fewest for each coordinate of each centroid
_FEW_MOVES = 32
_FREE_WORK = 1_000_000_000  # multiply-adds within which a run heads for the exact means, whatever the tolerance


class Lloyd:
    """A run in progress. `labels` are always the nearest of `centroids`, and `tally` describes them.

    Only `_begin`, `_follow`, `_recount`, `squares` and `splits` touch every point. A subclass may do those elsewhere.
    """

    def __init__(self, points: Floats, centroids: Floats, tally: Tally | None = None) -> None:
        """`tally` is a fresh one of nearly the right labels. It is taken over, which spares a pass."""
        self.points, self.centroids = points, np.array(centroids, np.float64, order="C")
        self.work, self._round_work = 0, len(points) * row_work(*centroids.shape)
        self._erosion = np.zeros(len(centroids))
        self._column_steps: Floats | None = None
        self._begin(tally)
        self.trace = [self._objective()]

    def anew(self, centroids: Floats) -> Self:
        """Another run on the same points."""
        return type(self)(self.points, centroids)

    def squares(self) -> Floats:
        """Each point's squared distance to its centroid."""
        return squared_distances(self.points, self.centroids, self.labels)

    def splits(self, squares: Floats) -> "Splits":
        from clusterql.engine.vectors.swaps import find_splits

        return find_splits(self, squares)

    @property
    def is_large(self) -> bool:
        """Whether this input can use up the free work before it stands still."""
        return 200 * self._round_work > _FREE_WORK

    @property
    def suits_grid(self) -> bool:
        """With few points for each coordinate, one that moves tips the rounding of many, and the grid never stills."""
        return len(self.points) >= _GRID_POINTS * self.centroids.size

    def pull(self) -> float:
        """The share of the objective that moving to the means would gain, beyond what the grid gives away."""
        grid = _objective(self.on_grid(self.tally), self.tally.means, self.tally.sizes, self.tally.scatter)
        return 1 - grid / self.trace[-1] if self.trace[-1] else 0.0

    def descend(self, rounds: int, tolerance: float, patient: bool = False) -> bool:
        """Iterate until no point moves (True), or a round gains less than a share `tolerance` of the objective.

        A patient run goes on while that is cheap, or while so few points move that the end is near.
        """
        moved, slow = len(self.points), False
        for _ in range(rounds):
            if not slow and (self.centroids == self.tally.means).all():
                return True
            before = moved
            moved = self.move_to(self.tally.means, _OVERSHOOT if slow else 1.0)
            if not moved and not slow:
                return True
            cheap = not self.is_large or self.work < _FREE_WORK or moved < _FEW_MOVES
            if tolerance and not (patient and cheap) and self.trace[-2] - self.trace[-1] <= tolerance * self.trace[-1]:
                break
            slow = 2 * moved > before and moved > 4 * len(self.centroids)
        return False

    def finish(self, rounds: int, tolerance: float) -> None:
        """Iterate until the labels alone determine the centroids, as far as that can be had."""
        last = len(self.trace) + rounds
        tolerance /= min(8, max(1, self.points.shape[1] / 16))  # in many dimensions any gain is a small share
        while self.descend(last - len(self.trace), tolerance, patient=True):
            # Running sums differ in their last bits from those that a warm start will take.
            if not self._fresh:
                self._recount()
            if (self.centroids == self.tally.means).all():
                return
        if self.suits_grid:
            self.settle(last - len(self.trace))

    def settle(self, rounds: int) -> None:
        """Iterate on the grid until the centroids stand still."""
        budget, visited = self.work + max(8 * _FREE_WORK, 16 * self._round_work), set()
        for _ in range(rounds):
            target = self.on_grid(self.tally)
            if np.array_equal(target, self.centroids) or self.work > budget:
                return
            # A cluster's step depends on its members, which can close a cycle.
            mark = hash(target.tobytes())
            self.move_to(self.tally.means if mark in visited else target)
            visited.add(mark)

    def move_to(self, target: Floats, factor: float = 1.0) -> int:
        """One round: move the centroids, and count the points that change cluster."""
        _move(self.centroids, target, factor, self._erosion)
        moved = self._follow()
        self.trace.append(self._objective())
        return moved

    def on_grid(self, tally: Tally | Totals) -> Floats:
        """The means, rounded by a small share of their cluster's spread and of their column's."""
        if self._column_steps is None:
            self._column_steps = _GRID * self.points[:: 1 + len(self.points) // 2048].std(axis=0, dtype=np.float64)
        sizes = np.maximum(tally.sizes, 1)
        spread = np.sqrt(tally.scatter / sizes / self.points.shape[1])
        steps = np.minimum((spread * np.minimum(_GRID, _GRID_ERRORS / np.sqrt(sizes)))[:, None], self._column_steps)
        powers = np.ldexp(0.5, np.frexp(steps)[1])
        return np.where(steps > 0, np.rint(tally.means / powers) * powers, tally.means)

    def _begin(self, tally: Tally | None) -> None:
        self.labels: Labels = np.zeros(len(self.points), np.int32)
        self._slack = np.zeros(len(self.points))
        if tally:
            self.tally, self._fresh = tally, True
            self._follow()
        else:
            self._assign()
            self._recount()

    def _follow(self) -> int:
        self._assign()
        moved = self.tally.update(self.labels)
        self._fresh &= not moved
        if not self.tally.reliable and not self._fresh:
            self._recount()
        return moved

    def _assign(self) -> None:
        runtime.checkpoint("moving centroids")
        self._spend(reassign(self.points, self.centroids, self._erosion, self.labels, self._slack))

    def _spend(self, screened: int) -> None:
        self.work += screened * row_work(*self.centroids.shape) + 64 * len(self.points)

    def _recount(self) -> None:
        self.tally, self._fresh = Tally(self.points, self.labels, self.centroids), True

    def _objective(self) -> float:
        return _objective(self.centroids, self.tally.means, self.tally.sizes, self.tally.scatter)


@lean_kernel
def _move(centroids: Floats, target: Floats, factor: float, erosion: Floats) -> None:
    """A point's slack shrinks by at most its own centroid's drift plus the largest drift of another."""
    fastest, largest, second = 0, 0.0, 0.0
    for cluster in range(len(centroids)):
        square = 0.0
        for column in range(centroids.shape[1]):
            old = centroids[cluster, column]
            centroids[cluster, column] = target[cluster, column] + (factor - 1.0) * (target[cluster, column] - old)
            square += (centroids[cluster, column] - old) ** 2
        drift = erosion[cluster] = math.sqrt(square)
        if drift > largest:
            fastest, largest, second = cluster, drift, largest
        elif drift > second:
            second = drift
    for cluster in range(len(centroids)):
        erosion[cluster] += second if cluster == fastest else largest


@lean_kernel
def _objective(centroids: Floats, means: Floats, sizes: Floats, scatter: Floats) -> float:
    total = 0.0
    for cluster in range(len(centroids)):
        total += scatter[cluster] + sizes[cluster] * squared_distance(centroids, cluster, means, cluster)
    return total
