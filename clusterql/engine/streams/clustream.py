"""CluStream (Aggarwal, Han, Wang and Yu 2003, "A framework for clustering evolving data streams").

A row joins the nearest of a fixed number of micro-clusters if it lies within that one's boundary. Otherwise it founds
one, and the closest two merge to make room. Weighted k-means on the micro-clusters gives the clusters.

Unlike in the paper, the first rows are the first micro-clusters, with no k-means before; one that has had no row for
the horizon goes at once; and a lone row has no boundary, since one as wide as the gap to its neighbour swallows new
clusters whole.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.lanes import LANES
from clusterql.engine.streams.labelling import Labelled, label
from clusterql.engine.streams.macro import pooled, weighted_kmeans
from clusterql.engine.streams.micro import (
    COUNT,
    FACTOR,
    HEIR,
    MERGED,
    MERGED_AT,
    MERGED_WEIGHT,
    MERGES,
    ROWS,
    Anchors,
    Index,
    Micro,
    add_row,
    add_slot,
    measure,
    nearest_slot,
    observe,
    online,
    remove,
    seek,
    show,
)
from clusterql.engine.streams.stream import Stream
from clusterql.errors import InputError

MOST_MICRO_CLUSTERS = 5_000
MERGES_KEPT = 4  # for each micro-cluster
_BOUNDARY = 2  # times a micro-cluster's root mean square radius
# Merging costs what Ward's rule says, with weights capped at this. By distance alone, outliers would take all the room
# in the end. With no cap, a long stream would leave none for a new cluster.
_FULL_WEIGHT = 128.0


@dataclass(frozen=True)
class CluStream:
    k: int | None = None
    horizon: float | None = None
    micro_clusters: int | None = None
    seed: int = 0

    counts_rows = False

    def __post_init__(self) -> None:
        if self.micro_clusters is None:
            object.__setattr__(self, "micro_clusters", min(max(100, 10 * (self.k or 0)), MOST_MICRO_CLUSTERS))
        if (self.k or 0) > self.room:
            raise InputError(
                f"k is {self.k:,}, and there are only {self.room:,} micro-clusters. "
                f"Lower k, or raise micro_clusters, which may be up to {MOST_MICRO_CLUSTERS:,}"
            )

    @property
    def room(self) -> int:
        return self.micro_clusters or 0

    @property
    def stage(self) -> float:
        return (self.horizon or math.inf) / 2

    def absorb(self, micro: Micro, points: Floats, clock: Floats, scaled: Bools) -> Micro:
        slots = min(self.room, len(micro.ids) + len(points)) + 1
        pairs = _Pairs(np.zeros(slots, np.int64), np.zeros(slots), np.ones(slots, np.bool_), np.empty(slots))
        settings = np.array(scaled), pairs, self.room, float(self.horizon or math.inf)
        return online(micro, points, clock, slots, MERGES_KEPT * self.room, _feed, *settings)

    def weights(self, micro: Micro) -> Floats:
        return micro.weights

    def group(self, micro: Micro, scaled: Bools) -> Labels:
        return weighted_kmeans(micro.placed(micro.means, scaled), micro.weights, self.k, self.seed)

    def anchors(self, micro: Micro, labels: Ints, scaled: Bools) -> Anchors:
        placed = labels >= 0
        ids, _, centres = pooled(labels[placed], micro.weights[placed], micro.placed(micro.means[placed], scaled))
        return Anchors(centres, ids, math.inf)


def clustream(
    stream: Stream,
    k: int | None = None,
    *,
    horizon: float | None = None,
    micro_clusters: int | None = None,
    seed: int = 0,
    start: Labels | None = None,
) -> Labelled:
    """`start` is not needed: one pass costs the same from any labels."""
    return label(CluStream(k, horizon, micro_clusters, seed), stream)


class _Pairs(NamedTuple):
    """Each slot's cheapest merge when it was last looked for. The cheapest of all is always among them."""

    partners: Ints
    costs: Floats
    moved: Bools
    lightness: Floats  # one over each capped weight


@lean_kernel
def _feed(
    micro: Micro, index: Index, points: Floats, clock: Floats, scaled: Bools, pairs: _Pairs, room: int, horizon: float
) -> None:
    stalest = -math.inf
    for row in range(len(points)):
        now = clock[row]
        if now - stalest > horizon:
            stalest = _forget(micro, index, pairs, now, horizon)
        if observe(micro, index, points, row, scaled):
            for slot in range(len(pairs.moved)):
                pairs.moved[slot] = True
        slot, square = nearest_slot(index, 0, micro.counts[COUNT], math.inf)
        # While there is room, only a copy of a micro-cluster's centre joins it.
        if slot < 0 or square > (_boundary(micro, slot) if micro.counts[COUNT] == room else 0.0):
            slot = add_slot(micro)
        add_row(micro, index, slot, points, row, now, 1.0)
        pairs.moved[slot] = True
        if micro.counts[COUNT] > room:
            _merge_cheapest(micro, index, pairs)


@lean_step
def _boundary(micro: Micro, slot: int) -> float:
    """Squared."""
    scatter = 0.0
    for column in range(micro.means.shape[1]):
        scatter += micro.scatters[slot, column] * micro.columns[FACTOR, column] ** 2
    return _BOUNDARY**2 * scatter / micro.weights[slot]


@lean_step
def _forget(micro: Micro, index: Index, pairs: _Pairs, now: float, horizon: float) -> float:
    """Returns the earliest time at which one of those that are left was seen."""
    stalest = now
    for slot in range(micro.counts[COUNT] - 1, -1, -1):
        if now - micro.seen[slot] > horizon:
            _vacate(micro, index, pairs, slot)
        else:
            stalest = min(stalest, micro.seen[slot])
    return stalest


@lean_step
def _vacate(micro: Micro, index: Index, pairs: _Pairs, slot: int) -> None:
    remove(micro, index, slot)
    pairs.moved[slot] = pairs.moved[micro.counts[COUNT]] = True


@lean_step
def _merge_cheapest(micro: Micro, index: Index, pairs: _Pairs) -> None:
    count = micro.counts[COUNT]
    for slot in range(count):
        pairs.lightness[slot] = 1 / min(micro.weights[slot], _FULL_WEIGHT)
    # Ties go to the lowest slots, so that the choice does not depend on when each partner was looked for.
    cheapest, a, b = math.inf, 0, 1
    for slot in range(count):
        if pairs.moved[slot] or pairs.moved[pairs.partners[slot]]:
            _find_partner(index, pairs, slot, count)
        low, high = min(slot, pairs.partners[slot]), max(slot, pairs.partners[slot])
        if pairs.costs[slot] < cheapest or (pairs.costs[slot] == cheapest and low * count + high < a * count + b):
            cheapest, a, b = pairs.costs[slot], low, high
    for slot in range(count):
        pairs.moved[slot] = False
    weights, ids = micro.weights, micro.ids
    if weights[b] > weights[a] or (weights[b] == weights[a] and ids[b] < ids[a]):
        a, b = b, a
    if ids[b] != micro.counts[ROWS] - 1:
        _record_merge(micro, a, b)
    _pool(micro, a, b)
    show(micro, index, a)
    pairs.moved[a] = True
    _vacate(micro, index, pairs, b)


@lean_step
def _find_partner(index: Index, pairs: _Pairs, slot: int, count: int) -> None:
    seek(index, slot)
    cheapest, partner, own = math.inf, int(slot == 0), pairs.lightness[slot]
    for tile in range((count + LANES - 1) // LANES):
        if measure(index, tile, 2 * cheapest * (own + 1)):
            for other in range(tile * LANES, min(count, tile * LANES + LANES)):
                cost = index.squares[other % LANES] / (own + pairs.lightness[other])
                if cost < cheapest and other != slot:
                    cheapest, partner = cost, other
    pairs.costs[slot], pairs.partners[slot] = cheapest, partner


@lean_step
def _pool(micro: Micro, heir: int, merged: int) -> None:
    share = micro.weights[merged] / (micro.weights[heir] + micro.weights[merged])
    for column in range(micro.means.shape[1]):
        gap = micro.means[merged, column] - micro.means[heir, column]
        micro.means[heir, column] += gap * share
        micro.scatters[heir, column] += micro.scatters[merged, column] + gap * gap * share * micro.weights[heir]
    micro.weights[heir] += micro.weights[merged]
    micro.seen[heir] = max(micro.seen[heir], micro.seen[merged])


@lean_step
def _record_merge(micro: Micro, heir: int, merged: int) -> None:
    """The paper's id lists grow without end. Here the entry goes that weighs least against the rows since."""
    log, rows = micro.merges, micro.counts[ROWS]
    place, least = 0, math.inf
    for entry in range(micro.counts[MERGES]):
        if log[entry, HEIR] == micro.ids[merged]:
            log[entry, HEIR] = micro.ids[heir]
        age = rows - log[entry, MERGED_AT]
        if log[entry, MERGED_WEIGHT] < least * age:
            place, least = entry, log[entry, MERGED_WEIGHT] / age
    if micro.counts[MERGES] < len(log):
        place = micro.counts[MERGES]
        micro.counts[MERGES] += 1
    log[place, MERGED], log[place, HEIR] = micro.ids[merged], micro.ids[heir]
    log[place, MERGED_WEIGHT], log[place, MERGED_AT] = micro.weights[merged], rows
