"""Micro-clusters: a weight, a mean and a scatter for each, and the steps on them that both algorithms take.

They are kept in the columns' own units, and only distances are scaled, by the spread of all rows so far. So the scale
can follow the stream, and owes nothing to where a batch ends. Means and scatters, unlike the papers' sums of squares,
lose nothing to a large offset (Welford 1962).
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.lanes import LANES, add_squared_gap, below, broadcast, load, store
from clusterql.engine.vectors.nearest import as_points, nearest

COUNT, ROWS, POTENTIAL, MERGES = range(4)  # of `counts`
MEAN, SCATTER, FACTOR = range(3)  # of `columns`
MERGED, HEIR, MERGED_WEIGHT, MERGED_AT = range(4)  # of a row of `merges`
_SLACK = 1.1  # by what factor a column's variance may change before distances are scaled anew
_ROUNDING = 2.0**-50  # relative to a column's mean: a spread below this is no feature
_CALL_WORK = 1 << 26


class Micro(NamedTuple):
    """The first six are by slot. A micro-cluster's id is the number of the row that founded it."""

    ids: Ints
    weights: Floats  # as of `seen`
    seen: Floats  # the clock at its last row
    means: Floats  # (slots, dimensions)
    scatters: Floats  # (slots, dimensions): summed squares about the mean
    axes: Floats  # DenStream's: the longest axis, whose squared length is the scatter along it. Else no columns
    columns: Floats  # (3, dimensions): of all rows so far, and the factor that scales each dimension
    counts: Ints  # slots in use, rows so far, DenStream's potential micro-clusters, and rows of `merges`
    merges: Ints  # (entries, 4): CluStream's id lists

    @classmethod
    def empty(cls, scaled: Bools) -> "Micro":
        none, columns = np.empty((0, len(scaled))), np.zeros((3, len(scaled)))
        columns[FACTOR] = ~scaled
        ids, counts = np.empty(0, np.int64), np.zeros(4, np.int64)
        return cls(ids, np.empty(0), np.empty(0), none, none, none[:, :0], columns, counts, ids.reshape(0, 4))

    @property
    def rows(self) -> int:
        return int(self.counts[ROWS])

    def resized(self, slots: int, merges: int) -> "Micro":
        """A copy."""
        ids, weights, seen, means, scatters, axes = (_resized(values, slots) for values in self[:6])
        log = _resized(self.merges, merges)
        return Micro(ids, weights, seen, means, scatters, axes, self.columns.copy(), self.counts.copy(), log)

    def only(self, slots: Bools, scaled: Bools) -> "Micro":
        """Some of them to search among, in the scale that is up to date."""
        some = self.resized(0, 0)._replace(**{name: getattr(self, name)[slots] for name in self._fields[:6]})
        some.columns[FACTOR], some.counts[COUNT] = self.factors(scaled), len(some.ids)
        return some

    def factors(self, scaled: Bools) -> Floats:
        """For each dimension, up to date."""
        factors = self.columns[FACTOR].copy()
        _exact_factors(self.columns, self.rows, np.array(scaled), factors)
        return factors

    def placed(self, points: Floats, scaled: Bools) -> Floats:
        """`points` centred and scaled."""
        return (points - self.columns[MEAN]) * self.factors(scaled)


def _resized(values: np.ndarray, length: int) -> np.ndarray:
    copy = np.zeros((length, *values.shape[1:]), values.dtype)
    copy[: len(values)] = values[:length]
    return copy


class Anchors(NamedTuple):
    """A row is in the cluster of the nearest anchor within reach, or else it is noise."""

    points: Floats  # placed
    labels: Ints
    reach: float

    def assign(self, placed: Floats) -> Labels:
        if not len(self.points) or not len(placed):
            return np.full(len(placed), -1, np.int32)
        found, distances = nearest(placed, self.points)
        return np.where(distances <= self.reach, self.labels[found], -1).astype(np.int32)


class Algorithm(Protocol):
    """A dataclass of settings."""

    @property
    def counts_rows(self) -> bool:
        """Whether its clock is the number of rows, and not the time since the first."""

    @property
    def stage(self) -> float:
        """For how long, by its clock, the micro-clusters are sure to remember a row."""

    def absorb(self, micro: Micro, points: Floats, clock: Floats, scaled: Bools) -> Micro:
        """The online phase."""

    def weights(self, micro: Micro) -> Floats:
        """As of the last row."""

    def group(self, micro: Micro, scaled: Bools) -> Labels:
        """The offline phase: each micro-cluster's cluster."""

    def anchors(self, micro: Micro, labels: Ints, scaled: Bools) -> Anchors:
        """What labels rows, given the micro-clusters' labels."""


class Index(NamedTuple):
    """For finding the nearest micro-cluster. It follows from a `Micro`, so it is not stored."""

    tiles: Floats  # (slots / LANES, dimensions, LANES): the scaled means
    point: Floats  # the scaled point that is sought
    squares: Floats  # (LANES,)

    @classmethod
    def of(cls, micro: Micro) -> "Index":
        slots, width = micro.means.shape
        index = cls(np.zeros((-(-slots // LANES), width, LANES)), np.empty(width), np.empty(LANES))
        _show_all(micro, index)
        return index


def scans(count: int, micro: Micro) -> list[tuple[int, int]]:
    """Blocks of so many searches of all slots, each short enough for one call of a kernel."""
    return runtime.blocks(count, max(1, _CALL_WORK // (micro.means.size + 8 * len(micro.ids))))


def online(
    micro: Micro, points: Floats, clock: Floats, slots: int, merges: int, run: Callable[..., None], *settings: object
) -> Micro:
    """`run(micro, index, points, clock, *settings)` on a copy with room, a block of rows at a time."""
    micro = micro.resized(slots, merges)
    index = Index.of(micro)
    points, clock = as_points(points), as_points(clock)
    for start, stop in scans(len(points), micro):
        runtime.checkpoint(f"row {micro.rows:,}")
        run(micro, index, points[start:stop], clock[start:stop], *settings)
    return micro.resized(micro.counts[COUNT], micro.counts[MERGES])


@lean_step
def _factor(columns: Floats, column: int, rows: int) -> float:
    spread = math.sqrt(columns[SCATTER, column] / rows)
    return 1 / spread if spread > _ROUNDING * abs(columns[MEAN, column]) else 0.0


@lean_kernel
def _exact_factors(columns: Floats, rows: int, scaled: Bools, factors: Floats) -> None:
    for column in range(len(scaled)):
        if scaled[column]:
            factors[column] = _factor(columns, column, rows)


@lean_step
def observe(micro: Micro, index: Index, points: Floats, row: int, scaled: Bools) -> bool:
    """Count a row and make it the point that is sought. True if it changed the scale."""
    columns, rescaled = micro.columns, False
    micro.counts[ROWS] += 1
    rows = micro.counts[ROWS]
    for column in range(points.shape[1]):
        gap = points[row, column] - columns[MEAN, column]
        columns[MEAN, column] += gap * (1 / rows)
        columns[SCATTER, column] += gap * (points[row, column] - columns[MEAN, column])
        if (
            scaled[column]
            and not rows / _SLACK < columns[SCATTER, column] * columns[FACTOR, column] ** 2 < rows * _SLACK
        ):
            factor = _factor(columns, column, rows)
            rescaled |= factor != columns[FACTOR, column]
            columns[FACTOR, column] = factor
        index.point[column] = points[row, column] * columns[FACTOR, column]
    if rescaled:
        _show_all(micro, index)
    return rescaled


@lean_step
def show(micro: Micro, index: Index, slot: int) -> None:
    for column in range(len(index.point)):
        index.tiles[slot // LANES, column, slot % LANES] = micro.means[slot, column] * micro.columns[FACTOR, column]


@lean_kernel
def _show_all(micro: Micro, index: Index) -> None:
    for slot in range(micro.counts[COUNT]):
        show(micro, index, slot)


@lean_step
def seek(index: Index, slot: int) -> None:
    """Make a micro-cluster's mean the point that is sought."""
    for column in range(len(index.point)):
        index.point[column] = index.tiles[slot // LANES, column, slot % LANES]


@lean_step
def measure(index: Index, tile: int, limit: float) -> bool:
    """Put the squared distances to a tile's means in `squares`. False if none is below `limit`."""
    total = broadcast(0.0)
    for column in range(len(index.point)):
        total = add_squared_gap(
            total, load(index.tiles, tile * len(index.point) + column), broadcast(index.point[column])
        )
    store(index.squares, 0, total)
    return below(total, broadcast(limit)) != 0


@lean_step
def nearest_slot(index: Index, first: int, stop: int, limit: float) -> tuple[int, float]:
    """Of the slots in a range, the nearest and its squared distance, if that is below `limit`. Else -1."""
    found = -1
    for tile in range(first // LANES, (stop + LANES - 1) // LANES):
        if measure(index, tile, limit):
            for slot in range(max(first, tile * LANES), min(stop, tile * LANES + LANES)):
                if index.squares[slot % LANES] < limit:
                    found, limit = slot, index.squares[slot % LANES]
    return found, limit


@lean_step
def add_slot(micro: Micro) -> int:
    """An empty micro-cluster, for the row that was observed last."""
    slot = micro.counts[COUNT]
    micro.counts[COUNT] += 1
    micro.ids[slot], micro.weights[slot] = micro.counts[ROWS] - 1, 0.0
    for column in range(micro.means.shape[1]):
        micro.means[slot, column] = micro.scatters[slot, column] = 0.0
    for column in range(micro.axes.shape[1]):
        micro.axes[slot, column] = 0.0
    return slot


@lean_step
def add_row(micro: Micro, index: Index, slot: int, points: Floats, row: int, now: float, fading: float) -> None:
    """`fading` is the share of the micro-cluster's weight that is left by `now`."""
    micro.weights[slot], micro.seen[slot] = micro.weights[slot] * fading + 1, now
    share = 1 / micro.weights[slot]
    for column in range(points.shape[1]):
        gap = points[row, column] - micro.means[slot, column]
        micro.means[slot, column] += gap * share
        micro.scatters[slot, column] = micro.scatters[slot, column] * fading + gap * gap * (1 - share)
    show(micro, index, slot)


@lean_kernel
def swap(micro: Micro, index: Index, a: int, b: int) -> None:
    ids, weights, seen, means, scatters = micro.ids, micro.weights, micro.seen, micro.means, micro.scatters
    ids[a], ids[b] = ids[b], ids[a]
    weights[a], weights[b] = weights[b], weights[a]
    seen[a], seen[b] = seen[b], seen[a]
    for column in range(means.shape[1]):
        means[a, column], means[b, column] = means[b, column], means[a, column]
        scatters[a, column], scatters[b, column] = scatters[b, column], scatters[a, column]
    for column in range(micro.axes.shape[1]):
        micro.axes[a, column], micro.axes[b, column] = micro.axes[b, column], micro.axes[a, column]
    show(micro, index, a)
    show(micro, index, b)


@lean_step
def remove(micro: Micro, index: Index, slot: int) -> None:
    """The last micro-cluster takes its slot."""
    micro.counts[COUNT] -= 1
    swap(micro, index, slot, micro.counts[COUNT])
