"""Soft assignment: each point's share in each cluster, worked out a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel
from clusterql.engine.vectors.nearest import in_blocks
from clusterql.errors import InputError

MAX_MEMBERSHIPS = 300_000_000  # rows x clusters: 2.4 GB
_BLOCK_CELLS = 1 << 16  # shares that stay in the second-level cache
_BLOCK_WORK = 1_000_000_000

Model = TypeVar("Model")


@dataclass(frozen=True)
class Soft:
    labels: Labels  # the cluster with the largest share
    probability: Floats  # that share
    memberships: Floats  # (rows, k); each row sums to 1


@dataclass(frozen=True)
class SoftFit(Soft, Generic[Model]):
    model: Model
    trace: Floats


def check_size(rows: int, k: int) -> None:
    if rows * k > MAX_MEMBERSHIPS:
        raise InputError(
            f"The memberships of {rows:,} rows in {k:,} clusters would take {8e-9 * rows * k:,.1f} GB. "
            "Ask for fewer clusters, use kmeans, or fit with sample := 100000."
        )


def block_rows(k: int, pair_work: int) -> int:
    """How many points to take at once, where one point and one cluster cost `pair_work` multiply-adds."""
    return max(256, min(max(512, _BLOCK_CELLS // k), _BLOCK_WORK // (k * pair_work)))


def sorted_order(centroids: Floats) -> Ints:
    """Working in this order keeps ties and rounding from depending on how the clusters are numbered."""
    return np.lexsort(centroids.T[::-1])


def assign(shares_of: Callable[[int, int], Floats], rows: int, order: Ints, size: int, keep: bool = True) -> Soft:
    """`shares_of(start, stop)` is (clusters in `order`, points). Without `keep`, memberships have no columns."""
    if keep:
        check_size(rows, len(order))
    labels, probability, memberships = np.zeros(rows, np.int32), np.empty(rows), np.empty((rows, len(order) * keep))
    in_blocks(
        lambda start, stop: _record(shares_of(start, stop), order, start, labels, probability, memberships), rows, size
    )
    return Soft(labels, probability, memberships)


def among_winners(
    model: Model, predict: Callable[[Model], Soft], select: Callable[[Model, Ints], Model], trace: Floats
) -> SoftFit[Model]:
    """The fit, once the clusters that win no row are dropped."""
    while True:
        soft = predict(model)
        winners = np.flatnonzero(np.bincount(soft.labels))
        if len(winners) == soft.memberships.shape[1]:
            return SoftFit(soft.labels, soft.probability, soft.memberships, model, trace)
        del soft
        model = select(model, winners)


@lean_kernel
def _record(shares: Floats, order: Ints, start: int, labels: Labels, probability: Floats, memberships: Floats) -> None:
    for point in range(shares.shape[1]):
        winner, best = order[0], shares[0, point]
        for place in range(1, len(order)):
            if shares[place, point] > best:
                winner, best = order[place], shares[place, point]
        labels[start + point], probability[start + point] = winner, best
        for place in range(memberships.shape[1]):
            memberships[start + point, order[place]] = shares[place, point]
