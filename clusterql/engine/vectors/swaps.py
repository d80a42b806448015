"""Splits and merges: the moves that carry a centroid farther than Lloyd's iteration can.

A split is 2-means inside one cluster. A merge costs what it does in Ward (1963, "Hierarchical grouping to optimize an
objective function"). Neither draws random numbers, so a run that has no swap left has none on a warm start either.
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.vectors.lloyd import Lloyd
from clusterql.engine.vectors.nearest import BLOCK_WORK, in_blocks, squared_distance

_ROWS_PER_CLUSTER = 64
_LEAST_ROWS = 2048
_SPLIT_ROUNDS = 3


@dataclass(frozen=True)
class Splits:
    gains: Floats  # (k,): the estimated fall of the objective
    halves: Floats  # (k, 2, d)


def sample_size(k: int) -> int:
    return max(_LEAST_ROWS, _ROWS_PER_CLUSTER * k)


def find_splits(run: Lloyd, squares: Floats) -> Splits:
    """The best split of each cluster. `squares` are the points' squared distances to their centroids."""
    rows, weights = _weighted_sample(squares, sample_size(len(run.centroids)))
    return splits_of(run.points, run.labels, squares, rows, weights, run.centroids)


def splits_of(points: Floats, labels: Ints, squares: Floats, rows: Ints, weights: Floats, centroids: Floats) -> Splits:
    """From a sample: some `rows` of the points, and the weight of each."""
    k, columns = centroids.shape
    order = labels[rows].argsort(kind="stable")
    rows, weights = rows[order], weights[order]
    edges = labels[rows].searchsorted(np.arange(k + 1))
    gains, halves = np.zeros(k), centroids.repeat(2, axis=0)

    def block(start: int, stop: int) -> None:
        scratch = np.empty((4, columns))
        _split(points, squares, rows, weights, edges, centroids, start, stop, scratch, gains, halves)

    in_blocks(block, k, max(1, BLOCK_WORK * k // (100 * (len(rows) + 1) * (columns + 6))))
    return Splits(gains, halves.reshape(k, 2, columns))


def split(run: Lloyd, splits: Splits, count: int) -> Floats:
    """The means of the occupied clusters, after at most `count` of the splits that gain most."""
    chosen = (-splits.gains).argsort(kind="stable")[:count]
    chosen = chosen[splits.gains[chosen] > 0]
    means = run.tally.means.copy()
    means[chosen] = splits.halves[chosen, 0]
    return np.concatenate([means[run.tally.sizes > 0], splits.halves[chosen, 1]])


def merge(means: Floats, sizes: Floats, k: int) -> Floats:
    """The means of at most k occupied clusters, after the cheapest merges."""
    while True:
        kept = sizes.nonzero()[0]
        means, sizes = means.take(kept, axis=0), sizes[kept]
        if len(means) <= k:
            return means
        pairs = _cheapest_pairs(means, sizes)
        # Merging changes the costs, so only the cheaper pairs are taken before they are worked out again.
        for _, one, other in pairs[: min(len(means) - k, max(1, len(pairs) // 2))]:
            _absorb(means, sizes, one, other)


def swap(run: Lloyd, splits: Splits, margin: float) -> Floats | None:
    """The means after each split that gains `margin` more than a merge elsewhere costs. None if there is none."""
    if len(splits.gains) < 3 or not splits.gains.max() > margin:
        return None
    means, sizes = run.tally.means.copy(), run.tally.sizes.copy()
    pairs = _cheapest_pairs(means, sizes)
    used: set[int] = set()
    for cluster in (-splits.gains).argsort(kind="stable").tolist():
        if cluster in used:
            continue
        free = (pair for pair in pairs if cluster not in pair[1:] and used.isdisjoint(pair[1:]))
        cost, one, other = next(free, (np.inf, 0, 0))
        if not splits.gains[cluster] > cost + margin:
            break
        _absorb(means, sizes, one, other)
        means[cluster], means[other] = splits.halves[cluster]
        used |= {cluster, one, other}
    return means if used else None


def _absorb(means: Floats, sizes: Floats, one: int, other: int) -> None:
    sizes[one] += sizes[other]
    means[one] += (means[other] - means[one]) * (sizes[other] / sizes[one])
    sizes[other] = 0


def _cheapest_pairs(means: Floats, sizes: Floats) -> list[tuple[float, int, int]]:
    """(cost, one, other) for pairs that share no cluster, cheapest first."""
    k = len(means)
    costs, partners = np.empty(k), np.empty(k, np.int32)
    size = max(1, BLOCK_WORK // (8 * (means.size + k)))
    in_blocks(lambda start, stop: _find_partners(means, sizes, start, stop, costs, partners), k, size)
    pairs, taken = [], set()
    for cost, one, other in sorted(zip(costs.tolist(), range(k), partners.tolist(), strict=True)):
        if one not in taken and other not in taken:
            pairs.append((cost, one, other))
            taken |= {one, other}
    return pairs


@lean_kernel
def _find_partners(means: Floats, sizes: Floats, start: int, stop: int, costs: Floats, partners: Labels) -> None:
    for one in range(start, stop):
        costs[one], partners[one] = np.inf, (one + 1) % len(means)
        for other in range(len(means)):
            cost = squared_distance(means, one, means, other) * (sizes[one] * sizes[other])
            if cost < costs[one] * (sizes[one] + sizes[other]) and other != one:
                costs[one], partners[one] = cost / (sizes[one] + sizes[other]), other


def _weighted_sample(squares: Floats, size: int) -> tuple[Ints, Floats]:
    """Rows, and how many each stands for. Half are drawn by squared distance, so no small far cluster is missed."""
    total = squares.sum()
    if len(squares) <= size or total == 0:
        return np.arange(len(squares)), np.ones(len(squares))
    rows, weights = np.empty(size + 2, np.int64), np.empty(size + 2)
    count = _take_evenly(squares, total, size, rows, weights)
    return rows[:count], weights[:count]


@lean_kernel
def _take_evenly(squares: Floats, total: float, size: int, rows: Ints, weights: Floats) -> int:
    count, due = 0, 0.5
    for row in range(len(squares)):
        chance = 0.5 * size * (1.0 / len(squares) + squares[row] / total)
        chance = chance if chance < 1 else 1.0
        due += chance
        if due >= 1 and count < len(rows):
            rows[count], weights[count] = row, 1.0 / chance
            due -= 1
            count += 1
    return count


@lean_step
def _two_means_round(points: Floats, rows: Ints, weights: Floats, first: int, last: int, scratch: Floats) -> float:
    """Update the two centres in rows 0 and 1 of `scratch`, and return the gain of the split. Rows 2 and 3 are sums."""
    columns = points.shape[1]
    for column in range(columns):
        scratch[2, column] = scratch[3, column] = 0.0
    near = far = 0.0
    zero, one = np.int64(0), np.int64(1)
    for member in range(first, last):
        row, weight = rows[member], weights[member]
        side = np.int64(squared_distance(points, row, scratch, one) < squared_distance(points, row, scratch, zero))
        near += weight * (1 - side)
        far += weight * side
        for column in range(columns):
            scratch[2 + side, column] += weight * (points[row, column] - scratch[side, column])
    if near == 0 or far == 0:
        return 0.0
    for column in range(columns):
        scratch[0, column] += scratch[2, column] / near
        scratch[1, column] += scratch[3, column] / far
    return squared_distance(scratch, zero, scratch, one) * near * far / (near + far)


@lean_kernel
def _split(
    points: Floats,
    squares: Floats,
    rows: Ints,
    weights: Floats,
    edges: Ints,
    centroids: Floats,
    start: int,
    stop: int,
    scratch: Floats,
    gains: Floats,
    halves: Floats,
) -> None:
    for cluster in range(start, stop):
        first, last = edges[cluster], edges[cluster + 1]
        if first == last:
            continue
        farthest = rows[first]
        for member in range(first, last):
            if squares[rows[member]] > squares[farthest]:
                farthest = rows[member]
        # One start cuts through the centroid, which parts two equal groups. The other cuts off a far group.
        for mirror in range(2):
            for column in range(points.shape[1]):
                centre, far = centroids[cluster, column], points[farthest, column]
                scratch[0, column], scratch[1, column] = centre - mirror * (far - centre), far
            gain = 0.0
            for _ in range(_SPLIT_ROUNDS):
                gain = _two_means_round(points, rows, weights, first, last, scratch)
            if gain > gains[cluster]:
                gains[cluster] = gain
                for column in range(points.shape[1]):
                    halves[2 * cluster, column], halves[2 * cluster + 1, column] = (
                        scratch[0, column],
                        scratch[1, column],
                    )
